"""Examples as columns, and the batches that are read from them."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict

from imagechat_jax.core import sharding
from imagechat_jax.data.packing import Packing, ranges
from imagechat_jax.data.photos import View, open_photo
from imagechat_jax.text.vocabulary import END, NEWLINE, PAD

Mixture = tuple[tuple[int, int], ...]

_ALIGNMENT = 64  # Bytes, as XLA wants its buffers.


class Column(Protocol):
    """A NumPy array, or anything else that gives an array for row numbers."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> Any: ...


@dataclasses.dataclass(frozen=True, eq=False)
class Lookup:
    """A column of rows of a shared table, such as photo features. Index -1 gives zeros."""

    table: Column
    index: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        index, table = self.index[rows], self.table
        # `take` would first copy all of a table that is not in one piece.
        if isinstance(table, np.ndarray) and table.flags.c_contiguous and table.flags.aligned:
            if index.max(initial=-1) >= len(table):
                raise IndexError(f"A table of {len(table)} rows has no row {index.max()}.")
            values = _aligned((*index.shape, *table.shape[1:]), table.dtype)
            table.take(index, axis=0, out=values, mode="clip")  # "raise" copies twice.
        else:
            values = table[np.maximum(index, 0)]
        values[index < 0] = 0
        return values


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Returns an empty array that JAX can put on a CPU device without a copy."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _ALIGNMENT)


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """What a task trains or is scored on. Batches hold its columns and a row `mask`.

    Example:
      Examples({"photo": features, "label": labels})  # Arrays with a row for each example.
    """

    columns: Mapping[str, Column]
    packings: Sequence[Packing] = ()
    key: str = ""  # A digest of the data. The default is one of the columns.
    photo_ids: Sequence[str] = ()  # The photos they are about, whether on disk or not.
    photo_contents: Sequence[str] = ()  # Each one's digest, or "" if it has no sound file.
    sees_photos: bool = True  # If not, a run may resume although the photos have changed.
    info: Any = None  # The task's own, such as source records. Only its scoring reads it.
    # For sources that lie end to end: each one's count of rows, and how many an epoch draws.
    mixture: Mixture = ()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def with_columns(self, other: "Examples") -> "Examples":
        """Returns the same examples with the other's columns too."""
        return Examples({**self.columns, **other.columns}, [*self.packings, *other.packings])

    def select_rows(self, rows: np.ndarray) -> "Examples":
        """Returns these rows alone, unpacked and without their `info`."""
        return Examples(
            {
                name: Lookup(c.table, c.index[rows]) if isinstance(c, Lookup) else c[rows]
                for name, c in self.columns.items()
            }
        )

    def data_digest(self) -> str:
        """Returns what a run notes of its data, so that it never resumes on other data."""
        if self.key:
            return self.key
        digest = hashlib.sha256()
        for rows in np.array_split(np.arange(len(self)), len(self) // 256 + 1):
            for name in sorted(self.columns):
                digest.update(np.asarray(self.columns[name][rows]).tobytes())
        return digest.hexdigest()

    def host_batch(self, rows: np.ndarray, size: int, mesh: Mesh) -> dict[str, np.ndarray]:
        """Returns this host's share of a global batch of `rows`, padded to fit the mesh."""
        padded = _pad(rows, sharding.round_up(size, mesh.size))
        mine = padded[sharding.host_rows(len(padded))]
        batch = {name: column[np.maximum(mine, 0)] for name, column in self.columns.items()}
        (indices,) = _host_indices(self.packings, [rows], size, mesh)
        return {**batch, **indices, "mask": mine >= 0}


def _host_indices(
    packings: Sequence[Packing], slices: Sequence[np.ndarray], size: int, mesh: Mesh
) -> list[dict[str, np.ndarray]]:
    """Packs this host's rows of each slice of a batch. All slices get the same shapes.

    Every host works out the whole layouts, so that they agree on the shapes without talking.
    """
    found: list[dict[str, np.ndarray]] = [{} for _ in slices]
    for packing in packings:
        layouts = [packing.layout(rows, size) for rows in slices]
        count = sharding.round_up(max(layout.count for layout in layouts), mesh.size)
        for indices, layout in zip(found, layouts, strict=True):
            indices.update(layout.gather_indices(sharding.host_rows(count)))
    return found


def stacked(slices: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Returns a batch's slices on a second axis, after the rows. A lone slice stays as it is."""
    if len(slices) == 1:
        return slices[0]
    return {name: np.stack([part[name] for part in slices], axis=1) for name in slices[0]}


def _pad(array: np.ndarray, rows: int) -> np.ndarray:
    padded = np.full((rows, *array.shape[1:]), -1, array.dtype)
    padded[: len(array)] = array
    return padded


@dataclasses.dataclass(frozen=True, eq=False)
class ConcatenatedTokens:
    """Several texts' tokens in one row, with newlines between them.

    A row that is too long loses its oldest tokens, except those of the first `pinned` texts.
    """

    tokens: np.ndarray  # [U, T] ids of the distinct texts.
    parts: np.ndarray  # [N, texts] rows of `tokens`, or -1.
    width: int
    pinned: int = 0
    spare: int = 0  # Places left free at the end of every row.
    last: np.ndarray | None = None  # [N] ids, each of which takes its row's first spare place.

    def __len__(self) -> int:
        return len(self.parts)

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """The places that each row takes, the spare ones included."""
        sizes = self._text_sizes[self.parts] * (self.parts >= 0)
        newlines = np.maximum(np.count_nonzero(sizes, axis=1) - 1, 0)
        return np.minimum(sizes.sum(axis=1) + newlines + self.spare, self.width)

    @functools.cached_property
    def _text_sizes(self) -> np.ndarray:
        return np.count_nonzero(self.tokens, axis=1)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        parts, room = self.parts[rows], self.width - self.spare
        # Each text is a span of tokens, with a newline first if another text comes before it.
        sizes = self._text_sizes[parts] * (parts >= 0)
        has_newline = (sizes > 0) & (sizes.cumsum(axis=1) > sizes)
        spans = sizes + has_newline
        ends = spans.cumsum(axis=1)
        dropped = np.zeros_like(spans)
        if (ends[:, -1] > room).any():
            unpinned = spans * (np.arange(spans.shape[1]) >= self.pinned)
            dropped = (ends[:, -1:] - room - unpinned.cumsum(axis=1) + unpinned).clip(0, unpinned)
            ends = np.minimum(ends - dropped.cumsum(axis=1), room)
            spans = np.diff(ends, prepend=0)
        # Only the tokens are touched, since most of a row is padding.
        sources = parts.astype(int) * self.tokens.shape[1] + dropped - has_newline
        targets = ends - spans + self.width * np.arange(len(rows))[:, None]
        joined = np.full((len(rows), self.width), PAD, np.int32)
        joined.ravel()[ranges(targets, spans)] = self.tokens.ravel()[ranges(sources, spans)]
        joined.ravel()[targets[has_newline & (dropped == 0) & (spans > 0)]] = NEWLINE
        if self.last is not None:
            joined[np.arange(len(rows)), ends[:, -1]] = self.last[rows]
        return joined


@dataclasses.dataclass(frozen=True, eq=False)
class TokensWithEos:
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
        distinct, places = np.unique(rows, return_inverse=True)
        with ThreadPoolExecutor() as pool:
            return np.stack(list(pool.map(self._decode, distinct)))[places.reshape(np.shape(rows))]

    def _decode(self, row: int) -> np.ndarray:
        if path := self.paths[row]:
            return self.view.pixels(open_photo(path))
        return np.zeros((self.view.size, self.view.size, 3), np.uint8)


@dataclasses.dataclass(frozen=True)
class BatchSchedule:
    """Each epoch is a fresh shuffle of all examples, and its last batch may be short.

    Of a `mixture`, an epoch takes each source's next rows, so that all come equally often.
    """

    examples: int
    batch_size: int
    steps: int
    seed: int
    slices: int = 1
    mixture: Mixture = ()

    @classmethod
    def of(cls, config: ConfigDict, examples: int, mixture: Mixture = ()) -> "BatchSchedule":
        examples = sum(drawn for _, drawn in mixture) or examples
        size = min(config.train.batch_size, examples)
        steps = config.train.steps or math.ceil(config.train.epochs * math.ceil(examples / size))
        return cls(examples, size, steps, config.seed, config.train.accumulate, mixture)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.examples / self.batch_size)

    def rows(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, self.steps_per_epoch)
        order = _shuffle(self.examples, self.seed, epoch, self.mixture)
        return order[place * self.batch_size : (place + 1) * self.batch_size]


@functools.lru_cache(maxsize=2)
def _shuffle(count: int, seed: int, epoch: int, mixture: Mixture) -> np.ndarray:
    order = np.random.RandomState([seed, epoch]).permutation(count)
    drawn, start = [], 0
    for size, quota in mixture:
        cycle = start + np.random.RandomState(seed).permutation(size)
        drawn.append(cycle[(epoch * quota + np.arange(quota)) % size])
        start += size
    return np.concatenate(drawn)[order] if mixture else order


def host_step(examples: Examples, schedule: BatchSchedule, step: int, mesh: Mesh) -> dict[str, Any]:
    """Returns this host's share of a step's batch, `stacked` if it has several slices."""
    rows, size = schedule.rows(step), math.ceil(schedule.batch_size / schedule.slices)
    if schedule.slices == 1:
        return examples.host_batch(rows, size, mesh)
    slices, unpacked = np.array_split(rows, schedule.slices), Examples(examples.columns)
    packed = zip(slices, _host_indices(examples.packings, slices, size, mesh), strict=True)
    return stacked([unpacked.host_batch(part, size, mesh) | indices for part, indices in packed])


def sharded_batches(
    examples: Examples, schedule: BatchSchedule, start: int, mesh: Mesh
) -> Iterator[Any]:
    """Yields global batches from step `start`. Threads read, pack and place them ahead of time."""
    import grain  # It takes a second, which chatting should not pay.

    def read(step: int) -> Any:
        return sharding.from_host_rows(host_step(examples, schedule, step, mesh), mesh)

    loaded = grain.MapDataset.range(start, schedule.steps).map(read)
    yield from loaded.to_iter_dataset(grain.ReadOptions(num_threads=2, prefetch_buffer_size=4))


def batches(examples: Examples, batch_size: int, steps: int, seed: int = 0) -> Iterator[Any]:
    """Yields shuffled batches on the devices, in the order that the trainer would use.

    Example:
      for batch in imagechat_jax.batches(task.examples("train", config.data), 64, steps=100):
          ...  # A dict of arrays. batch["mask"] is False for the rows that pad a short batch.
    """
    schedule = BatchSchedule(len(examples), min(batch_size, len(examples)), steps, seed)
    return sharded_batches(examples, schedule, 0, sharding.make_mesh())
