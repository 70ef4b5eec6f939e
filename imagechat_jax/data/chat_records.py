"""A conversation about photos: the one record that a vision-language model reads."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from imagechat_jax.data.dialogue_formats import Dialogue

Role = Literal["system", "user", "assistant"]


class Photo(NamedTuple):
    name: str  # As the data gives it.
    path: Path | None = None  # None if it is missing or damaged.
    digest: str = ""  # Of the file's content.


class Turn(NamedTuple):
    role: Role
    parts: tuple[str | int, ...]  # Texts, and places in `Chat.photos`, in the order shown.

    @property
    def text(self) -> str:
        return " ".join(part.strip() for part in self.parts if isinstance(part, str))


@dataclasses.dataclass(frozen=True)
class Chat:
    """What people wrote, with no prompt wording: `kind` says what was asked of them.

    Only user turns show photos. One that shows a photo may have no text. The last turn is the
    assistant's, except for a test question whose answer is withheld.

    Attributes:
        kind: "messages" (complete as it stands), "dialogue" (a turn of Image-Chat, after its
            history), "visdial" (rounds of questions), "vqa", "okvqa" or "aokvqa" (a brief
            answer), "captions", or "vqg" (a question about the photo).
        style: Of the assistant's turns, or empty.
        first_target: The assistant's turns before this place are context only.
        references: Right answers to the last turn. For a question, every person's answer,
            with repeats; otherwise those besides the turn itself.
        candidates: Replies to rank for the last turn, or a question's multiple choices.
        rationales: People's reasons for the answer.
        caption: What Visual Dialog's two speakers were told of the photo.
        id: A question's id in VQA or A-OKVQA, by which their servers know it.
    """

    kind: str
    photos: tuple[Photo, ...]
    turns: tuple[Turn, ...]
    style: str = ""
    first_target: int = 0
    references: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()
    rationales: tuple[str, ...] = ()
    caption: str = ""
    id: int | str = ""

    @property
    def is_answered(self) -> bool:
        return self.turns[-1].role == "assistant"


def exchange(kind: str, photo: str, question: str, answer: str) -> Chat:
    """Returns a photo, perhaps with a question, and the reply if it is known."""
    asked = Turn("user", (0, question) if question else (0,))
    turns = (asked, Turn("assistant", (answer,))) if answer else (asked,)
    return Chat(kind, (Photo(photo),), turns)


def from_dialogue(dialogue: Dialogue) -> Iterator[Chat]:
    """Yields a chat for each turn to be predicted, in which that speaker is the assistant."""
    photos = (Photo(dialogue.photo),) if dialogue.photo else ()
    for last in range(dialogue.first_target, len(dialogue.texts)):
        turns = [
            Turn("user" if (last - n) % 2 else "assistant", (text,))
            for n, text in enumerate(dialogue.texts[: last + 1])
        ]
        opening = turns.pop(0).parts if turns[0].role == "user" else ()
        turns.insert(0, Turn("user", (*range(len(photos)), *opening)))
        yield Chat(
            "dialogue",
            photos,
            tuple(turns),
            dialogue.styles[last],
            first_target=len(turns) - 1,
            references=dialogue.references if last == len(dialogue.texts) - 1 else (),
            candidates=dialogue.candidates[last] if dialogue.candidates else (),
        )
