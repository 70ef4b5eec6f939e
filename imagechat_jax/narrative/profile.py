"""A person's choices, kept so that later narratives can follow their interest."""

import base64
import dataclasses
import json
from typing import Any

import numpy as np

from imagechat_jax import storage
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

    def save(self, path: storage.PathLike) -> None:
        with storage.atomic(storage.user_path(path).resolve()) as scratch:
            scratch.write_text(self.to_json(), encoding="utf-8")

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
        return cls(tuple(_choice(c, where, n) for n, c in enumerate(stored["choices"], 1)))

    def to_json(self) -> str:
        header = {"format": _FORMAT, "format_version": _VERSION}
        return json.dumps(header | dataclasses.asdict(self), indent=1) + "\n"


def _choice(stored: Any, where: str, number: int) -> Choice:
    try:
        choice = Choice(**stored)
        if all(isinstance(v, str) for v in stored.values()) and np.isfinite(choice.vector).all():
            return choice
    except (TypeError, ValueError):
        pass
    raise UserError(f"{where}: choice {number} is damaged. Remove it, or start a new profile.")
