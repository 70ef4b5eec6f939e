"""Rows of any lengths, stored end to end, so that one long row does not widen the others."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Self

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Ragged:
    values: np.ndarray  # int32
    spans: np.ndarray  # [N, 2]: where each row starts and stops in `values`.

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> Self:
        ends = np.cumsum([0, *map(len, rows)])
        values = np.fromiter(itertools.chain.from_iterable(rows), np.int32, ends[-1])
        return cls(values, np.column_stack([ends[:-1], ends[1:]]))

    def row(self, number: int) -> np.ndarray:
        return self.values[slice(*self.spans[number])]

    def __getitem__(self, rows: np.ndarray) -> Self:
        """Selects rows as NumPy does, and shares the values."""
        return dataclasses.replace(self, spans=self.spans[rows])
