"""What interests a person, kept so that later narratives can follow it."""

import base64
import collections
import dataclasses
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import filelock
import numpy as np

from imagechat_jax.core import outputs, storage
from imagechat_jax.errors import UserError

MAX_BYTES = 50_000_000  # Thousands of choices.
MAX_INTEREST_CHARACTERS = 300

_FORMAT, _VERSION = "imagechat profile", 2
_PLURAL = re.compile(r"(?:(?<=ss|sh|ch)|(?<=x|z)|(?<=bus))es\b|(?<=\w[^\Ws])(?<!bu)s\b")


@dataclasses.dataclass(frozen=True)
class Choice:
    """One answer. The photo itself is not kept, at most its pooled features."""

    question: str
    answer: str
    backbone: str = ""  # A digest of the network that made the features.
    features: str = dataclasses.field(default="", repr=False)  # Little-endian float16, in base 64.
    # All the choices of the file that this one was read from or saved in. It is not a field.
    kept_with: ClassVar[tuple["Choice", ...]] = ()

    @classmethod
    def of(cls, question: str, answer: str, backbone: str, features: np.ndarray) -> "Choice":
        packed = base64.b64encode(features.astype("<f2").tobytes()).decode()
        return cls(question, answer, backbone, packed)

    @property
    def vector(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.features), "<f2").astype(np.float32)


@dataclasses.dataclass(frozen=True)
class Profile:
    """A person's interests. It is immutable, and works with any model that follows a profile.

    Example:
      Profile().add("old cars").add("birds").forget("bird").save("me.json")

    Attributes:
      choices: Their answers to questions about photos, oldest first.
      interests: What they have said that they like, in words, oldest first.
    """

    choices: tuple[Choice, ...] = ()
    interests: tuple[str, ...] = ()
    # What it held when it was last read or saved, and where. `save` merges against that.
    _base: "Profile | None" = dataclasses.field(default=None, repr=False, compare=False)
    _path: Path | None = dataclasses.field(default=None, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.choices) + len(self.interests)

    @property
    def topics(self) -> tuple[str, ...]:
        """The interests and then the choices' answers, each newest first, without repeats."""
        answers = (choice.answer for choice in reversed(self.choices))
        return _distinct((*reversed(self.interests), *answers))

    def add(self, interest: str) -> "Profile":
        """Returns the profile with this as its newest interest."""
        if not (words := _words(interest)):
            raise UserError(
                f"Give an interest in words, of 1 to {MAX_INTEREST_CHARACTERS} letters."
            )
        interests = (*_without(self.interests, [words]), words)
        base = self._base or Profile()
        # It now counts as new, so it is saved even if it has left the file meanwhile.
        base = Profile(base.choices, _without(base.interests, [words]))
        return dataclasses.replace(self, interests=interests, _base=base)

    def forget(self, topic: str) -> "Profile":
        """Returns the profile without this interest, and without the choices that name it."""
        choices = tuple(c for c in self.choices if topic_key(c.answer) != topic_key(topic))
        interests = _without(self.interests, [topic])
        return dataclasses.replace(self, choices=choices, interests=interests)

    @classmethod
    def load(cls, path: storage.PathLike) -> "Profile":
        try:
            with storage.user_path(path).open("rb") as file:
                profile = cls.from_json(file.read(MAX_BYTES + 1), str(path))
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        return profile._kept_in(storage.user_path(path).resolve())

    def save(self, path: storage.PathLike, *, overwrite: bool = False) -> None:
        """Writes the profile, and keeps the changes that others have made to the file.

        With `overwrite`, the file holds this profile alone, whatever it held before.
        """
        path = outputs.check_file(path, "profile", overwrite=overwrite)
        with storage.writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(path.with_name(f".{path.name}.lock")):
                merged = self if overwrite or not path.exists() else self._merged(path)
                storage.write_bytes(path, merged.to_json().encode())
        self._kept_in(path)

    def _merged(self, path: Path) -> "Profile":
        """A three-way merge: what either side added is kept, and what either dropped stays out."""
        stored, base = Profile.load(path), self._base or Profile()
        shared = base if path == self._path else Profile()
        old = [choice for choice in self.choices if choice.kept_with]
        seen = collections.Counter(old) | collections.Counter(base.choices)
        for earlier in {id(choice.kept_with): choice.kept_with for choice in old}.values():
            seen |= collections.Counter(earlier)
        gone = set(shared.choices) - set(stored.choices)
        choices = (
            *(choice for choice in old if choice not in gone),
            *(collections.Counter(stored.choices) - seen).elements(),
            *(choice for choice in self.choices if not choice.kept_with),
        )
        new = _without(self.interests, shared.interests)
        dropped = _without(base.interests, self.interests)
        return Profile(choices, (*_without(stored.interests, (*dropped, *new)), *new))

    def _kept_in(self, path: Path | None) -> "Profile":
        object.__setattr__(self, "_base", Profile(self.choices, self.interests))
        object.__setattr__(self, "_path", path)
        for choice in self.choices:
            if not choice.kept_with:
                object.__setattr__(choice, "kept_with", self.choices)
        return self

    @classmethod
    def from_json(cls, text: str | bytes, where: str = "The profile") -> "Profile":
        """Reads what `to_json` wrote. Messages name it as `where`."""
        if len(text) > MAX_BYTES:
            raise UserError(f"{where} has over {MAX_BYTES:,} bytes, so it is no profile. Check it.")
        try:
            stored = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{where} is not valid JSON ({error}). Mend or restore it.") from None
        return cls.from_dict(stored, where)

    @classmethod
    def from_dict(cls, stored: Any, where: str = "The profile") -> "Profile":
        """Checks and reads what `to_dict` returned, which its owner may have edited."""
        storage.check_format(stored, _FORMAT, _VERSION, where)
        listed = stored.get("interests", []), stored.get("choices", [])
        for name, values in zip(("interests", "choices"), listed, strict=True):
            if not isinstance(values, list):
                raise UserError(f"{where} has no list of {name}. Write one, as [...].")
        # Saving would lose a misspelt field.
        if stored["format_version"] > 1 and (unknown := stored.keys() - cls().to_dict().keys()):
            raise UserError(f'{where} has the field {min(unknown)!r}. Use "interests", "choices".')
        interests = [_interest(text, where, n) for n, text in enumerate(listed[0], 1) if text != ""]
        choices = tuple(_choice(choice, where, n) for n, choice in enumerate(listed[1], 1))
        return cls(choices, _distinct(reversed(interests))[::-1])._kept_in(None)

    def to_dict(self) -> dict[str, Any]:
        choices = [
            {name: value for name, value in dataclasses.asdict(choice).items() if value}
            | {"question": choice.question, "answer": choice.answer}
            for choice in self.choices
        ]
        header = {"format": _FORMAT, "format_version": _VERSION}
        return header | {"interests": list(self.interests), "choices": choices}

    def to_json(self) -> str:
        text = json.dumps(self.to_dict(), indent=1, ensure_ascii=False)
        return text.encode(errors="backslashreplace").decode() + "\n"  # Escapes lone surrogates.


def topic_key(topic: str) -> str:
    """Ignores case, articles and regular plurals: "The Cats" and "a cat" are one topic."""
    words = " ".join(re.findall(r"[^\s.,!?\"'’-]+", topic.casefold()))
    words = re.sub(r"^(?:an?|the) ", "", words)
    return _PLURAL.sub("", re.sub(r"(?<=\w\w)ies?\b", "y", words))


def _distinct(topics: Iterable[str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for topic in topics:
        first.setdefault(topic_key(topic), topic)
    return tuple(first.values())


def _without(topics: Iterable[str], unwanted: Iterable[str]) -> tuple[str, ...]:
    keys = set(map(topic_key, unwanted))
    return tuple(topic for topic in topics if topic_key(topic) not in keys)


def _words(text: Any) -> str:
    """Returns an interest on one line, or "" if it is none."""
    if not isinstance(text, str) or len(text) > MAX_INTEREST_CHARACTERS:
        return ""
    words = " ".join(text.encode(errors="replace").decode().split())
    return words if any(map(str.isalnum, words)) else ""


def _interest(stored: Any, where: str, number: int) -> str:
    if words := _words(stored):
        return words
    raise UserError(
        f"{where}: interest {number} is not a few words. "
        f"Write it in quotes, in {MAX_INTEREST_CHARACTERS} characters at most."
    )


def _choice(stored: Any, where: str, number: int) -> Choice:
    try:
        choice = Choice(**stored)
        if all(isinstance(v, str) for v in stored.values()) and np.isfinite(choice.vector).all():
            return choice
    except (TypeError, ValueError):
        pass
    raise UserError(f"{where}: choice {number} is damaged. Remove it, or start a new profile.")
