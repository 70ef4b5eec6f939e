"""A screen: one photo and what a rater is asked about it. The study file stores it as shown."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any, Self

from imagechat_jax.errors import UserError

MAX_CHARACTERS = 2_000

Value = int | str


@dataclasses.dataclass(frozen=True)
class Field:
    """One thing to answer: by picking an option, by writing, or by either."""

    measure: str
    prompt: str
    options: Sequence[str] = ()
    values: Sequence[Value] = ()  # What each option is recorded as.
    hint: str = ""
    lines: int = 0  # The height of the box to write in. Zero is no box.
    min_words: int = 1

    def check(self, given: Value) -> Value:
        """Returns an option's place as it is, and text as typed, but for blank ends."""
        if isinstance(given, int) and 0 <= given < len(self.options):
            return given
        if isinstance(given, int) or not self.lines:
            raise UserError("Please answer every question." if self.options else "Please write.")
        if len(given) > MAX_CHARACTERS:
            raise UserError(f"Please shorten your text to {MAX_CHARACTERS:,} characters.")
        text = given.replace("\0", "").strip()
        if len(text.split()) < self.min_words:
            wanted = f"at least {self.min_words} words" if self.min_words > 1 else "an answer"
            raise UserError(f"Please write {wanted}.")
        return text

    def value(self, given: Value) -> Value:
        return self.values[given] if isinstance(given, int) else given


@dataclasses.dataclass(frozen=True)
class Card:
    """A text and the fields about it. Systems that gave the same text share a card."""

    text: str
    fields: Sequence[Field]
    systems: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Screen:
    photo: str
    cards: Sequence[Card]
    history: Sequence[Sequence[str]] = ()  # Pairs of a speaker and what they said.
    style: str = ""
    turn: int = 0
    earlier_photo: str = ""

    @property
    def fields(self) -> list[Field]:
        return [field for card in self.cards for field in card.fields]

    def check(self, answer: Sequence[Value]) -> list[Value]:
        if len(answer) != len(self.fields):
            raise UserError("Please answer every question.")
        return [field.check(given) for field, given in zip(self.fields, answer, strict=True)]

    def blinded(self) -> dict[str, Any]:
        """Returns what a browser may see, by an allow-list, so no system's name leaks."""
        kept = ("prompt", "hint", "options", "lines")
        cards = [
            {"text": card.text, "fields": [{k: getattr(f, k) for k in kept} for f in card.fields]}
            for card in self.cards
        ]
        return {"history": self.history, "style": self.style, "cards": cards}

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        cards = [
            Card(card["text"], [Field(**field) for field in card["fields"]], card["systems"])
            for card in stored["cards"]
        ]
        return cls(**stored | {"cards": cards})
