"""What a narrator returns."""

import dataclasses

Box = tuple[int, int, int, int]  # x0, y0, x1, y1 in the upright photo's pixels.


@dataclasses.dataclass(frozen=True)
class Answer:
    answer: str
    probability: float  # From 0 to 1. Only a narrative model's is calibrated.


@dataclasses.dataclass(frozen=True)
class Question:
    """A question to put to a person, who may also answer in words of their own."""

    text: str
    choices: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Sentence:
    """A baseline that writes whole sentences leaves `question` and `answer` empty."""

    text: str
    question: str
    answer: str
    box: Box


@dataclasses.dataclass(frozen=True)
class Narrative:
    sentences: tuple[Sentence, ...]
    focus: Box | None = None  # The region that an answer or a profile led to.

    @property
    def text(self) -> str:
        return " ".join(sentence.text for sentence in self.sentences)
