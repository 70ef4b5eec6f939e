"""A person's choices, kept so that later narratives can follow their interest."""

import base64
import collections
import dataclasses
import json
from typing import Any, ClassVar

import filelock
import numpy as np

from imagechat_jax.core import outputs, storage
from imagechat_jax.errors import UserError

MAX_BYTES = 50_000_000  # Thousands of choices.

_FORMAT, _VERSION = "imagechat profile", 1


@dataclasses.dataclass(frozen=True)
class Choice:
    """One answer. The photo itself is not kept, only its pooled features."""

    question: str
    answer: str
    backbone: str  # A digest of the network that made the features.
    features: str = dataclasses.field(repr=False)  # Little-endian float16, in base 64.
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
    """Immutable: `Narrator.remember` returns a new one. It works with any narrative model."""

    choices: tuple[Choice, ...] = ()  # Oldest first.

    def __len__(self) -> int:
        return len(self.choices)

    @classmethod
    def load(cls, path: storage.PathLike) -> "Profile":
        try:
            with storage.user_path(path).open("rb") as file:
                return cls.from_json(file.read(MAX_BYTES + 1), str(path))
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None

    def save(self, path: storage.PathLike, *, overwrite: bool = False) -> None:
        """Writes the profile, and keeps the choices that others have added to the file.

        With `overwrite`, the file holds this profile alone, whatever it held before.
        """
        path = outputs.check_file(path, "profile", overwrite=overwrite)
        with storage.writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(path.with_name(f".{path.name}.lock")):
                stored = () if overwrite or not path.exists() else Profile.load(path).choices
                storage.write_bytes(path, self._merged(stored).to_json().encode())
        _mark_as_kept(self.choices)

    def _merged(self, stored: tuple[Choice, ...]) -> "Profile":
        """Adds the stored choices that others saved. Those that this profile dropped stay out."""
        old = [choice for choice in self.choices if choice.kept_with]
        seen = collections.Counter(old)
        for earlier in {id(choice.kept_with): choice.kept_with for choice in old}.values():
            seen |= collections.Counter(earlier)
        others = (collections.Counter(stored) - seen).elements()
        return Profile((*old, *others, *(c for c in self.choices if not c.kept_with)))

    @classmethod
    def from_json(cls, text: str | bytes, where: str = "The profile") -> "Profile":
        """Reads what `to_json` wrote. Messages name it as `where`."""
        if len(text) > MAX_BYTES:
            raise UserError(f"{where} has over {MAX_BYTES:,} bytes, so it is no profile. Check it.")
        try:
            stored = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{where} is not valid JSON ({error}). Mend or restore it.") from None
        storage.check_format(stored, _FORMAT, _VERSION, where)
        if not isinstance(stored.get("choices"), list):
            raise UserError(f"{where} has no list of choices. Restore it, or start a new profile.")
        choices = tuple(_choice(c, where, n) for n, c in enumerate(stored["choices"], 1))
        _mark_as_kept(choices)
        return cls(choices)

    def to_json(self) -> str:
        header = {"format": _FORMAT, "format_version": _VERSION}
        return json.dumps(header | dataclasses.asdict(self), indent=1) + "\n"


def _mark_as_kept(choices: tuple[Choice, ...]) -> None:
    for choice in choices:
        if not choice.kept_with:
            object.__setattr__(choice, "kept_with", choices)


def _choice(stored: Any, where: str, number: int) -> Choice:
    try:
        choice = Choice(**stored)
        if all(isinstance(v, str) for v in stored.values()) and np.isfinite(choice.vector).all():
            return choice
    except (TypeError, ValueError):
        pass
    raise UserError(f"{where}: choice {number} is damaged. Remove it, or start a new profile.")
