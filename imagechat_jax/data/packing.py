"""Sequence packing: several short texts share a row, told apart by segment ids.

`Packing` chooses the places on the host, and `PackedTokens` puts the texts there on the device.
"""

import dataclasses
import functools
import heapq
import math
import operator
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct


@dataclasses.dataclass(frozen=True, eq=False)
class Packing:
    """Plans where the texts of one or more columns go. An example's texts share a row number.

    `lengths` holds each column's token counts for all examples, and `widths` its padded width.
    """

    lengths: Mapping[str, np.ndarray]
    widths: Mapping[str, int]
    # If set, rows have the padded width and hold about this many texts, whatever their lengths.
    texts_per_row: int = 0

    def gather_indices(self, examples: np.ndarray, batch_size: int) -> dict[str, np.ndarray]:
        """Returns `<column>_indices` [R, T] for a batch of at most `batch_size` examples.

        Each entry is a token's flat index in the padded column [B, T], or -1.
        """
        lengths = self._table[examples]
        count = self._usual_rows(batch_size)
        while (plan := _fit(lengths, self._capacity, count)) is None:
            count = math.ceil(count * (2 if self.texts_per_row else 1.15))  # Each compiles once.
        rows, starts = plan
        indices = {}
        for column, (name, width) in enumerate(self.widths.items()):
            text, position = np.nonzero(np.arange(width) < lengths[:, column, None])
            packed = np.full((count, self._capacity[column]), -1, np.int32)
            packed[rows[text], starts[text, column] + position] = text * width + position
            indices[f"{name}_indices"] = packed
        return indices

    @functools.cached_property
    def _table(self) -> np.ndarray:
        return np.stack([self.lengths[name] for name in self.widths], axis=1)

    @functools.cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._table.mean(axis=0) + 1e-6, self._table.std(axis=0)

    @functools.cached_property
    def _capacity(self) -> np.ndarray:
        """Row lengths that hold the longest text and that the columns fill at the same pace."""
        if self.texts_per_row:
            return np.array(list(self.widths.values()))
        mean, _ = self._moments
        per_row = max(4.0, (self._table.max(axis=0) / mean).max())
        return np.ceil(np.clip(per_row * mean, 1, 2 * max(self.widths.values()))).astype(int)

    def _usual_rows(self, examples: int) -> int:
        """A row count that most random batches fit, so that shapes seldom change."""
        if self.texts_per_row:
            return math.ceil(examples / self.texts_per_row)
        mean, deviation = self._moments
        # Small batches vary so much that a second shape is cheaper than room for them all.
        tokens = examples * mean + np.minimum(3 * examples**0.5 * deviation, 0.13 * examples * mean)
        return max(1, math.ceil((tokens / self._capacity).max() * 1.03))


def _fit(
    lengths: np.ndarray, capacity: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Puts the longest examples first, each in the emptiest row that has room."""
    shares = (lengths / capacity).sum(axis=1)
    # Lists, since this loop sets the loader's pace and NumPy is slow at single numbers.
    limits, needs, loads = capacity.tolist(), lengths.tolist(), shares.tolist()
    rows, starts = [0] * len(needs), [[0] * len(limits)] * len(needs)
    heap = [(0.0, row, [0] * len(limits)) for row in range(count)]
    for example in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist():
        too_full = []
        while heap:
            load, row, used = entry = heapq.heappop(heap)
            after = list(map(operator.add, used, needs[example]))
            if all(map(operator.le, after, limits)):
                break
            too_full.append(entry)
        else:
            return None
        rows[example], starts[example] = row, used
        for entry in (*too_full, (load + loads[example], row, after)):
            heapq.heappush(heap, entry)
    return np.array(rows, int), np.array(starts, int).reshape(lengths.shape)


@struct.dataclass
class PackedTokens:
    """All fields are int [R, T]. `segments` is 1 + the text's place in the batch, or 0 for none."""

    ids: jax.Array
    segments: jax.Array
    positions: jax.Array

    @classmethod
    def pack(cls, ids: jax.Array, gather_indices: jax.Array | None = None) -> "PackedTokens":
        """Arranges padded texts [B, T]: one a row, or as `Packing.gather_indices` says.

        A text's padding keeps its segment, so callers mask by `ids` too.
        """
        if gather_indices is None:
            gather_indices = jnp.arange(ids.size).reshape(ids.shape)
        is_used = gather_indices >= 0
        text, position = jnp.divmod(jnp.maximum(gather_indices, 0), ids.shape[1])
        return cls(ids[text, position] * is_used, (text + 1) * is_used, position)

    @property
    def is_real(self) -> jax.Array:
        return self.ids != 0

    def segment_mask(self, other: "PackedTokens", is_readable: jax.Array) -> jax.Array:
        """Returns [R, T, S]: which of the other's tokens belong to the same text."""
        return (self.segments[:, :, None] == other.segments[:, None, :]) & is_readable[:, None, :]

    def sum_by_text(self, values: jax.Array, texts: int) -> jax.Array:
        """Sums values [R, T, ...] into [texts, ...]."""
        flat = values.reshape(-1, *values.shape[2:])
        return jax.ops.segment_sum(flat, self.segments.reshape(-1) - 1, texts)

    def broadcast_to_tokens(self, per_text: jax.Array) -> jax.Array:
        """Gives each token its text's value: [B, ...] to [R, T, ...]."""
        return per_text[jnp.maximum(self.segments - 1, 0)]

    def mean_by_text(self, x: jax.Array, weights: jax.Array, texts: int) -> jax.Array:
        """Returns the weighted mean of x [R, T, D] for each text, and zeros for an empty one."""
        weights = weights.astype(jnp.float32)[..., None]
        total = self.sum_by_text(weights, texts)
        return self.sum_by_text(x * weights, texts) / jnp.where(total > 0, total, 1)
