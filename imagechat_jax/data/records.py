"""Checked records, cached as TFDS data sets.

A reader describes its records with a `Schema` and hands `prepare` a generator of them.
TFDS takes seconds to import, so `builders` is loaded only when records are written or read.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from imagechat_jax import caches, storage

Record = dict[str, Any]
# A plural is a list of any length.
Kind = Literal["text", "texts", "int", "ints", "floats"]


@dataclasses.dataclass(frozen=True)
class Schema:
    name: str  # The TFDS data set's name, in snake case.
    version: int  # Raise it when the same file would give other records.
    description: str
    fields: Mapping[str, Kind]


def prepare(schema: Schema, split: str, key: str, generate: Callable[[], Iterable[Record]]) -> Path:
    """Returns the folder of a one-split TFDS data set, which is written if it is not cached.

    `key` is a digest of whatever `generate` reads. It must yield at least one record.
    If it raises, nothing is left behind.
    """

    def write(folder: Path) -> None:
        from imagechat_jax.data import builders

        builders.write(schema, split, generate, folder)

    name = f"{schema.name}-{schema.version}-{split}-{key}"
    return caches.folder(storage.cache_dir("records") / name, write)


def read(folder: Path) -> Iterator[Record]:
    """Yields a prepared folder's records in the order written, as plain Python values."""
    from imagechat_jax.data import builders

    return builders.read(folder)
