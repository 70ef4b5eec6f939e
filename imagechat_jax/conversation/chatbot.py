"""A conversation about a photo."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from PIL.Image import Image

from imagechat_jax.conversation import abilities
from imagechat_jax.core.manifest import DEFAULT_CHAT
from imagechat_jax.core.storage import PathLike
from imagechat_jax.data.dialogue_formats import MAX_TEXT_CHARACTERS
from imagechat_jax.data.photos import Photo, open_photo
from imagechat_jax.errors import RefusalError, UserError
from imagechat_jax.text import safety
from imagechat_jax.training.model_folder import ModelFolder, load_model

_ALTERNATIVES, _RESAMPLINGS = 4, 7

_Turn = tuple[Image | None, str, list[str]]  # A photo, a style and a history.


@dataclasses.dataclass(frozen=True)
class Reply:
    """One turn of the model's."""

    text: str
    alternatives: tuple[str, ...]  # The runners-up, best first.


class Chatbot:
    """Replies about photos with any model that can. It keeps no conversation.

    Example:
      bot = Chatbot()
      first = bot.reply("dog.jpg", "Witty")
      second = bot.reply("dog.jpg", "Witty", history=[first.text, "Do you think so?"])

    Args:
      model: A model folder, hf:// name or loaded model. The default is the companion.
      ranker: A model that scores candidates, to pick among a generative model's samples.
      decoding: Changes to a generative model's `config.decoding`.
      filter_offensive: Whether to pass over replies that hold an offensive word.
    """

    def __init__(
        self,
        model: PathLike | ModelFolder | None = None,
        *,
        ranker: PathLike | ModelFolder | None = None,
        decoding: Mapping[str, Any] | None = None,
        filter_offensive: bool = True,
    ) -> None:
        loaded, scorer = load_model(model or DEFAULT_CHAT), None
        if ranker:
            ranking = load_model(ranker)
            scorer = abilities.require(ranking.serve(), abilities.ScoresCandidates, ranking.name)
        served = loaded.serve(ranker=scorer, decoding=decoding)
        self._served = abilities.require(served, abilities.Replies, loaded.name)
        self._filter_offensive = filter_offensive

    @property
    def styles(self) -> tuple[str, ...]:
        """The styles that the model was trained in."""
        return tuple(getattr(self._served, "styles", ()))

    def reply(
        self,
        photo: Photo | None,
        style: str | None = None,
        history: Sequence[str] = (),
        *,
        unlike: Sequence[str] = (),
    ) -> Reply:
        """Returns the next turn, which repeats nothing in `history` and is none of `unlike`.

        `photo` is a path, a file's bytes, an open file, a PIL image or a NumPy array. `history`
        holds all that both speakers have said, oldest first.
        """
        turn = _checked(photo, style, history)
        if unlike and isinstance(self._served, abilities.Resamples):
            return self._choose((), turn, unlike)  # Its best has been tried.
        return self._choose(self._served.replies(*turn), turn, unlike)

    def stream(
        self, photo: Photo | None, style: str | None = None, history: Sequence[str] = ()
    ) -> Iterator[str]:
        """Yields `reply`'s text as it is made, in whole words, or at once if the model cannot.

        Words that were shown cannot be taken back. So a reply that turns offensive after its
        first word ends there, with "...", where `reply` would have chosen another.
        """
        turn = _checked(photo, style, history)
        if not isinstance(self._served, abilities.Streams):
            yield self._choose(self._served.replies(*turn), turn).text
            return
        said, text, shown = list(map(_gist, turn[2])), "", ""
        for piece in self._served.stream(*turn):
            text += piece
            whole_words = re.sub(r"\s*\S*\Z", "", text)
            if not self._allows(whole_words):
                break
            may_repeat = any(gist.startswith(_letters(whole_words)) for gist in said)
            if whole_words != shown and not may_repeat:
                yield whole_words[len(shown) :]
                shown = whole_words
        if not shown:
            yield self._choose([text], turn).text
        else:
            yield text[len(shown) :] if self._allows(text) else "..."

    def _choose(self, candidates: Iterable[str], turn: _Turn, unlike: Sequence[str] = ()) -> Reply:
        history = [*turn[2], *unlike]
        kept = self._fit(candidates, history)
        if isinstance(self._served, abilities.Resamples):
            for attempt in range(1, _RESAMPLINGS + 1):
                kept = kept or self._fit(self._served.resample(*turn, attempt), history)
        if not kept:
            raise RefusalError(
                "The model has no reply left that is new and passes the filter. "
                "Start a new conversation, or index more replies."
            )
        return Reply(kept[0], tuple(kept[1:]))

    def _fit(self, candidates: Iterable[str], history: Sequence[str]) -> list[str]:
        """Returns the first few candidates that are new and allowed."""
        said, kept = set(map(_gist, history)), []
        for text in filter(None, candidates):
            if _gist(text) not in said and self._allows(text):
                said.add(_gist(text))
                kept.append(text)
            if len(kept) > _ALTERNATIVES:
                break
        return kept

    def _allows(self, text: str) -> bool:
        return not self._filter_offensive or safety.allows_reply(text)


def _checked(photo: Photo | None, style: str | None, history: Sequence[str]) -> _Turn:
    history = [history] if isinstance(history, str) else list(history)
    if any(len(text) > MAX_TEXT_CHARACTERS for text in (*history, style or "")):
        raise UserError(f"A turn has over {MAX_TEXT_CHARACTERS:,} characters. Shorten it.")
    history = [text.strip() for text in history if text.strip()]
    return None if photo is None else open_photo(photo), (style or "").strip(), history


def _gist(text: str) -> str:
    """Ignores case, spacing and punctuation, which do not make a reply new."""
    return _letters(text) or text


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text.casefold())
