"""A conversation's turns, and what follows from them: the model's history and the open question."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from imagechat_jax.data.dialogue_formats import MAX_TEXT_CHARACTERS, MAX_TURNS
from imagechat_jax.errors import UserError

# What the person is taken to have said, where the model speaks without a message to reply to.
_CUES = {
    "reply": "Go on.",  # Not a request, whose answer may repeat an earlier turn.
    "question": "Ask me something about this photo.",
    "story": "Tell me the story of this photo.",
}
_USER_KINDS = ("message", "photo")


@dataclasses.dataclass(frozen=True)
class Turn:
    """One entry of `Conversation.history`.

    Attributes:
      kind: The person's "message", or their change of "photo", which has no text. Or the model's
        "reply", "question" or "story".
      text: What was said.
      style: The style that the model spoke in.
      choices: The answers that a question offers.
      answer: What a message gave in answer to the latest question, if anything.
      rejected: The replies that this one has replaced, through `retry`.
    """

    kind: str
    text: str = ""
    style: str = ""
    choices: tuple[str, ...] = ()
    answer: str = ""
    rejected: tuple[str, ...] = ()

    @property
    def speaker(self) -> str:
        """Either "user" or "model"."""
        return "user" if self.kind in _USER_KINDS else "model"

    def to_dict(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self).items()
        return {name: v if isinstance(v, str) else list(v) for name, v in fields if v}

    @classmethod
    def from_dict(cls, stored: Any, where: str) -> "Turn":
        """Reads what `to_dict` returned, from a source that is not trusted."""
        try:
            lists: dict[str, Any] = {
                n: tuple(map(_text, _list(stored.get(n, [])))) for n in ("choices", "rejected")
            }
            texts: dict[str, Any] = {n: _text(v) for n, v in stored.items() if n not in lists}
            turn = cls(**texts, **lists)
            if turn.kind in (*_CUES, *_USER_KINDS) and (turn.kind == "photo" or turn.text.strip()):
                return turn
        except (AttributeError, TypeError, ValueError):
            pass
        raise UserError(f"{where} is damaged or too long. Remove it, or start a new conversation.")


def about_this_photo(turns: Sequence[Turn]) -> Sequence[Turn]:
    start = max((n + 1 for n, turn in enumerate(turns) if turn.kind == "photo"), default=0)
    return turns[start:]


def model_history(turns: Sequence[Turn]) -> list[str]:
    """Returns the history that the abilities take: alternating, and ending with the person's turn.

    It starts at the current photo, since a model takes all of it to be about the photo it sees.
    """
    texts: list[str] = []
    last = ""
    for turn in (*about_this_photo(turns), Turn("reply")):
        if turn.speaker == last == "user":
            texts[-1] = f"{texts[-1]}\n{turn.text}"[-MAX_TEXT_CHARACTERS:]
            continue
        is_opener = not texts and turn.kind == "reply"
        if turn.speaker == "model" and last != "user" and not is_opener:
            texts.append(_CUES[turn.kind])
        texts.append(turn.text)
        last = turn.speaker
    # Whole blocks go at once, so that a model's cache of the rest stays valid for long.
    block = MAX_TURNS // 2
    return texts[max(len(texts) // block - 1, 0) * block : -1]


def latest_question(turns: Sequence[Turn]) -> tuple[Turn | None, Sequence[Turn]]:
    """Returns the model's latest question about this photo, and the turns since."""
    turns = about_this_photo(turns)
    asked = [n for n, turn in enumerate(turns) if turn.kind == "question"]
    return (turns[asked[-1]], turns[asked[-1] + 1 :]) if asked else (None, ())


def untold_answer(turns: Sequence[Turn]) -> tuple[str, str] | tuple[None, None]:
    """Returns the latest question and answer about this photo that no story has followed yet."""
    question, chosen = "", None
    for turn in about_this_photo(turns):
        if turn.kind == "question":
            question = turn.text
        elif turn.kind == "story":
            chosen = None
        elif turn.answer and question:
            chosen = question, turn.answer
    return chosen or (None, None)


def _text(value: Any) -> str:
    if not isinstance(value, str) or len(value) > MAX_TEXT_CHARACTERS:
        raise ValueError
    return value.encode(errors="replace").decode()


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list) or len(value) > MAX_TURNS:
        raise ValueError
    return value
