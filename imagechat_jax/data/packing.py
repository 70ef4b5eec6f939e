"""Sequence packing: several short texts share a row, told apart by segment ids.

`Packing` gives each text a place, from the lengths alone. The resulting `Layout` lists the tokens
of the rows that a host owns, and `PackedTokens` gathers them on the device.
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

_FEW_EXAMPLES = 128  # Up to here, a loop over examples is quicker than NumPy's calls.
_SLICE_BATCH, _EXAMPLES_PER_DEVICE = 512, 32


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns runs of consecutive numbers, end to end: [7, 3] and [2, 3] give [7, 8, 3, 4, 5]."""
    starts, lengths = starts.ravel(), lengths.ravel()
    offsets = (starts - lengths.cumsum() + lengths).repeat(lengths)
    return offsets + np.arange(len(offsets))


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """Where a batch's texts lie. It is the same for any number of hosts and devices."""

    widths: Mapping[str, int]  # Of the C padded columns.
    lengths: np.ndarray  # [B, C]
    rows: np.ndarray  # [B]
    starts: np.ndarray  # [B, C]
    count: int  # Of rows.
    capacity: np.ndarray  # [C] places in a row.

    def gather_indices(self, rows: slice) -> dict[str, np.ndarray]:
        """Returns `<column>_indices` [R, T] for these rows. Those from `count` on are empty.

        Each entry is a token's flat index in the padded column [B, T], or -1.
        """
        texts = np.flatnonzero((self.rows >= rows.start) & (self.rows < rows.stop))
        indices = {}
        for column, (name, width) in enumerate(self.widths.items()):
            lengths, capacity = self.lengths[texts, column], self.capacity[column]
            starts = (self.rows[texts] - rows.start) * capacity + self.starts[texts, column]
            packed = np.full((rows.stop - rows.start) * capacity, -1, np.int32)
            packed[ranges(starts, lengths)] = ranges(texts * width, lengths)
            indices[f"{name}_indices"] = packed.reshape(-1, capacity)
        return indices


@dataclasses.dataclass(frozen=True, eq=False)
class Packing:
    """Plans where the texts of one or more columns go. An example's texts share a row number.

    `lengths` holds each column's token counts for all examples, and `widths` its padded width.
    """

    lengths: Mapping[str, np.ndarray]
    widths: Mapping[str, int]
    # If set, rows have the padded width and hold about this many texts, whatever their lengths.
    texts_per_row: int = 0

    def layout(self, examples: np.ndarray, batch_size: int) -> Layout:
        """Places the texts of a batch of at most `batch_size` examples."""
        lengths = self._table[examples]
        count, capacity = self._usual_shape(batch_size)
        fit = _fit_singly if len(examples) <= _FEW_EXAMPLES else _fit_in_rounds
        while (places := fit(lengths, capacity, count)) is None:
            count = math.ceil(count * (2 if self.texts_per_row else 1.15))  # Each compiles once.
        return Layout(self.widths, lengths, *places, count, capacity)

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

    def _usual_shape(self, examples: int) -> tuple[int, np.ndarray]:
        """A row count and lengths that most random batches fit, so that shapes seldom change."""
        if self.texts_per_row:
            return math.ceil(examples / self.texts_per_row), self._capacity
        mean, deviation = self._moments
        # Small batches vary so much that a second shape is cheaper than room for them all.
        tokens = examples * mean + np.minimum(3 * examples**0.5 * deviation, 0.13 * examples * mean)
        if examples >= _SLICE_BATCH and len(self.widths) > 1:
            # Such batches vary little, but their rows seldom fill up in all columns at once.
            tokens = np.maximum(tokens, 1.1 * examples * mean)
        count = max(1, math.ceil((tokens / self._capacity).max() * 1.03))
        # A large batch takes fewer and longer rows, so that a slice needs no empty ones to divide
        # them. The slice is guessed, since a layout that followed the mesh would move the dropout.
        devices = 1 << ((examples // _EXAMPLES_PER_DEVICE) >> 1).bit_length()
        even = count // devices * devices if examples >= _SLICE_BATCH and count > devices else count
        return even, np.ceil(self._capacity * count / even).astype(int)


def _fit_singly(
    lengths: np.ndarray, capacity: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Puts the longest examples first, each in the emptiest row that has room."""
    shares = (lengths / capacity).sum(axis=1)
    # Lists, since NumPy is slow at single numbers.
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


def _fit_in_rounds(
    lengths: np.ndarray, capacity: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Like `_fit_singly`, but deals to many rows at once. For one column the result is the same.

    With more, the examples that lean most to the first column go to the rows that lean least to
    it, so that no row runs out of one column while it has room in another.
    """
    fractions = lengths / capacity
    shares, leans = fractions.sum(axis=1), fractions[:, 0] - fractions[:, -1]
    rows, starts = np.zeros(len(lengths), int), np.zeros(lengths.shape, int)
    used, loads, row_leans = np.zeros((count, len(capacity)), int), np.zeros(count), np.zeros(count)

    def put(examples: np.ndarray, homes: np.ndarray) -> None:
        rows[examples], starts[examples] = homes, used[homes]
        used[homes] += lengths[examples]
        loads[homes] += shares[examples]
        row_leans[homes] += leans[examples]

    waiting = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    while len(waiting):
        homes = loads.argsort(kind="stable")[: len(waiting)]
        before = loads[homes]
        # A round ends where a row that was just dealt to would be the emptiest again.
        lowest = np.minimum.accumulate(before + shares[waiting[:count]])
        size = 1 + np.count_nonzero(before[1:] < lowest[:-1])
        dealt, waiting, homes = waiting[:size], waiting[size:], homes[:size]
        if len(capacity) > 1:
            dealt = dealt[np.argsort(-leans[dealt], kind="stable")]
            homes = homes[np.argsort(row_leans[homes], kind="stable")]
        fits = (used[homes] + lengths[dealt] <= capacity).all(axis=1)
        put(dealt[fits], homes[fits])
        for example in dealt[~fits]:
            (roomy,) = (used + lengths[example] <= capacity).all(axis=1).nonzero()
            if not len(roomy):
                return None
            put(example, roomy[loads[roomy].argmin()])
    return rows, starts


@struct.dataclass
class PackedTokens:
    """All fields are int [R, T]. `segments` is 1 + the text's place in the batch, or 0 for none."""

    ids: jax.Array
    segments: jax.Array
    positions: jax.Array

    @classmethod
    def pack(cls, ids: jax.Array, gather_indices: jax.Array | None = None) -> "PackedTokens":
        """Arranges padded texts [B, T]: one a row, or as `Layout.gather_indices` says.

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
