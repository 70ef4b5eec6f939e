"""Columns that are assembled as each batch is read."""

import dataclasses
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from imagechat_jax.data.photos import View, open_photo
from imagechat_jax.text.vocabulary import END, NEWLINE, PAD


@dataclasses.dataclass(frozen=True, eq=False)
class Joined:
    """Several texts' tokens in one row, with newlines between them.

    A row that is too long loses its oldest tokens, except those of the first `pinned` texts.
    """

    tokens: np.ndarray  # [U, T] ids of the distinct texts.
    parts: np.ndarray  # [N, P] rows of `tokens`, or -1.
    width: int
    pinned: int = 0
    spare: int = 0  # Places left free at the end of every row.
    last: np.ndarray | None = None  # [N] ids, each of which takes its row's first spare place.

    def __len__(self) -> int:
        return len(self.parts)

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """The places that each row takes, the spare ones included."""
        sizes = np.count_nonzero(self.tokens, axis=1)[self.parts] * (self.parts >= 0)
        newlines = np.maximum(np.count_nonzero(sizes, axis=1) - 1, 0)
        return np.minimum(sizes.sum(axis=1) + newlines + self.spare, self.width)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        parts = self.parts[rows]
        ids = np.pad(self.tokens[parts] * (parts >= 0)[..., None], ((0, 0), (0, 0), (1, 0)))
        has_text = ids[..., 1] != PAD
        ids[..., 0] = np.where(has_text & (has_text.cumsum(axis=1) > 1), NEWLINE, PAD)
        pinned_end = self.pinned * ids.shape[2]
        ids = ids.reshape(len(rows), -1)
        keep = ids != PAD
        excess = keep.sum(axis=1, keepdims=True) - (self.width - self.spare)
        keep[:, pinned_end:] &= keep[:, pinned_end:].cumsum(axis=1) > excess
        places = keep.cumsum(axis=1) - 1
        keep &= places < self.width - self.spare
        joined = np.full((len(rows), self.width), PAD, np.int32)
        joined[np.nonzero(keep)[0], places[keep]] = ids[keep]
        if self.last is not None:
            joined[np.arange(len(rows)), keep.sum(axis=1)] = self.last[rows]
        return joined


@dataclasses.dataclass(frozen=True, eq=False)
class Terminated:
    """Texts' tokens, each followed by the end token."""

    tokens: np.ndarray  # [U, T] ids of the distinct texts.
    index: np.ndarray  # [N] rows of `tokens`.

    def __len__(self) -> int:
        return len(self.index)

    @property
    def width(self) -> int:
        return self.tokens.shape[1] + 1

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.count_nonzero(self.tokens, axis=1)[self.index] + 1

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        ids = np.pad(self.tokens[self.index[rows]], ((0, 0), (0, 1)))
        ids[np.arange(len(rows)), self.lengths[rows] - 1] = END
        return ids


@dataclasses.dataclass(frozen=True, eq=False)
class Pixels:
    """Photos decoded as they are needed, for a backbone that trains. None gives black."""

    paths: Sequence[Path | None]
    view: View

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        with ThreadPoolExecutor() as pool:
            return np.stack(list(pool.map(self._decode, rows)))

    def _decode(self, row: int) -> np.ndarray:
        if path := self.paths[row]:
            return self.view.pixels(open_photo(path))
        return np.zeros((self.view.size, self.view.size, 3), np.uint8)
