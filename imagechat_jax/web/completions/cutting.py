"""Ending a reply at a stop sequence or a token limit, while it arrives in pieces."""

import re
from collections.abc import Callable, Generator, Iterable, Sequence

from imagechat_jax.web.completions.schema import FinishReason

Tokenize = Callable[[str], Sequence[str]]


def words(text: str) -> list[str]:
    """Stands in for the tokens of a model that counts none."""
    return re.findall(r"\s*\S+", text)


def cut(
    pieces: Iterable[str], stops: Sequence[str], limit: int | None, tokenize: Tokenize
) -> Generator[str, None, FinishReason]:
    """Yields the text up to whichever end comes first, and reads no further piece after it.

    The result is the same wherever pieces of whole words end.
    """
    text, sent = "", 0
    for piece in pieces:
        text += piece
        end: FinishReason | None = None
        if limit and len(tokens := tokenize(text)) > limit:
            text, end = "".join(tokens[:limit]), "length"
        if found := [(text.index(s) + len(s), text.index(s)) for s in stops if s in text]:
            text, end = text[: min(found)[1]], "stop"  # The first to be whole.
        ready = len(text) if end else _before_a_possible_stop(text, stops)
        if ready > sent:
            yield text[sent:ready]
            sent = ready
        if end:
            return end
    if text[sent:]:
        yield text[sent:]
    return "stop"


def _before_a_possible_stop(text: str, stops: Sequence[str]) -> int:
    starts = range(max(len(text) - max(map(len, stops), default=0), 0), len(text))
    return next((n for n in starts if any(stop.startswith(text[n:]) for stop in stops)), len(text))
