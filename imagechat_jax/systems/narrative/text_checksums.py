"""Which texts occurred in training, kept without the texts themselves."""

import base64
import dataclasses
import re
import zlib
from collections.abc import Iterable

import numpy as np


@dataclasses.dataclass(frozen=True)
class TextChecksums:
    """A set of checksums, which ignore case and punctuation."""

    checksums: frozenset[int]

    @classmethod
    def of(cls, texts: Iterable[str]) -> "TextChecksums":
        return cls(frozenset(map(_checksum, texts)))

    @classmethod
    def from_json(cls, stored: str) -> "TextChecksums":
        return cls(frozenset(np.frombuffer(base64.b64decode(stored), "<u4").tolist()))

    def to_json(self) -> str:
        return base64.b64encode(np.array(sorted(self.checksums), "<u4").tobytes()).decode()

    def __contains__(self, text: str) -> bool:
        return _checksum(text) in self.checksums


def _checksum(text: str) -> int:
    return zlib.crc32(" ".join(re.findall(r"\w+", text.lower())).encode())
