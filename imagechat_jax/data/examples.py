"""Examples as columns, and the batches that are read from them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import grain
import jax
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict

from imagechat_jax.core import progress, sharding
from imagechat_jax.data.packing import Packing
from imagechat_jax.data.photos import View, open_photo
from imagechat_jax.text.vocabulary import END, NEWLINE, PAD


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
        index = self.index[rows]
        values = self.table[np.maximum(index, 0)]
        values[index < 0] = 0
        return values


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """What a task trains or is scored on. Batches hold its columns and a row `mask`."""

    columns: Mapping[str, Column]
    packings: Sequence[Packing] = ()
    key: str = ""  # A digest of the data, so that a run does not resume on other data.
    photo_ids: Sequence[str] = ()  # The photos they are about, whether on disk or not.
    photo_contents: Sequence[str] = ()  # Each one's digest, or "" if it has no sound file.
    sees_photos: bool = True  # If not, a run may resume although the photos have changed.
    info: Any = None  # Whatever else the task needs for scoring.

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def beside(self, other: "Examples") -> "Examples":
        """Returns the same examples with the other's columns too."""
        return Examples({**self.columns, **other.columns}, [*self.packings, *other.packings])

    def host_batch(self, rows: np.ndarray, size: int, mesh: Mesh) -> dict[str, np.ndarray]:
        """Returns this host's share of a global batch of `rows`, padded to fit the mesh."""
        padded = _pad(rows, sharding.round_up(size, mesh.size))
        mine = padded[sharding.host_rows(len(padded))]
        batch = {name: column[np.maximum(mine, 0)] for name, column in self.columns.items()}
        for packing in self.packings:
            for name, slots in packing.slots(rows, size).items():
                slots = _pad(slots, sharding.round_up(len(slots), mesh.size))
                batch[name] = slots[sharding.host_rows(len(slots))]
        return {**batch, "mask": mine >= 0}


def _pad(array: np.ndarray, rows: int) -> np.ndarray:
    padded = np.full((rows, *array.shape[1:]), -1, array.dtype)
    padded[: len(array)] = array
    return padded


def predict(
    function: Callable[..., Any],
    variables: Any,
    examples: Examples,
    batch_size: int = 256,
    static: tuple[Any, ...] = (),
    description: str = "Running the model",
) -> Any:
    """Returns `function(variables, batch, *static)` for all examples, as a tree of arrays.

    `function` is compiled once for each batch shape and value of `static`, so pass the same
    one each time, such as a method. Fewer examples than `batch_size` make a smaller batch.
    """
    mesh = sharding.make_mesh()
    compiled = _jit(function, len(static), mesh)
    if not isinstance(jax.tree.leaves(variables)[0], jax.Array):
        variables = sharding.to_devices(variables, sharding.replicated(mesh))
    size = min(batch_size, 1 << (len(examples) - 1).bit_length())
    # A fixed shuffle makes every batch about as long as packing expects.
    order = np.random.RandomState(0).permutation(len(examples))
    outputs = []
    for start in progress.bar(description, range(0, len(order), size), delay=5, leave=False):
        rows = order[start : start + size]
        batch = sharding.from_host_rows(examples.host_batch(rows, size, mesh), mesh)
        # Accelerators multiply in 16 bits by default, which would make ties and move scores.
        with jax.default_matmul_precision("highest"):
            outputs.append(jax.device_get(compiled(variables, batch, *static)))
    # Only the last batch is short, so the real rows come first once whole batches are trimmed.
    back = np.argsort(order)
    return jax.tree.map(lambda *parts: np.concatenate([p[:size] for p in parts])[back], *outputs)


@functools.lru_cache(maxsize=32)
def _jit(function: Callable[..., Any], static_count: int, mesh: Mesh) -> Callable[..., Any]:
    static = tuple(range(2, 2 + static_count))
    return jax.jit(function, static_argnums=static, out_shardings=sharding.replicated(mesh))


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


@dataclasses.dataclass(frozen=True)
class Plan:
    """Each epoch is a fresh shuffle of all examples, and its last batch may be short."""

    examples: int
    batch_size: int
    steps: int
    seed: int

    @classmethod
    def of(cls, config: ConfigDict, examples: int) -> "Plan":
        size = min(config.train.batch_size, examples)
        steps = config.train.steps or math.ceil(config.train.epochs * math.ceil(examples / size))
        return cls(examples, size, steps, config.seed)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.examples / self.batch_size)

    def rows(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, self.steps_per_epoch)
        order = _shuffle(self.examples, self.seed, epoch)
        return order[place * self.batch_size : (place + 1) * self.batch_size]


@functools.lru_cache(maxsize=2)
def _shuffle(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.RandomState([seed, epoch]).permutation(count)


def batches(examples: Examples, plan: Plan, start: int, mesh: Mesh) -> Iterator[Any]:
    """Yields global batches from step `start`, read ahead. A host reads only its own rows."""
    steps = grain.MapDataset.range(start, plan.steps)
    loaded = steps.map(lambda step: examples.host_batch(plan.rows(step), plan.batch_size, mesh))
    for batch in loaded.to_iter_dataset(grain.ReadOptions(num_threads=1, prefetch_buffer_size=4)):
        yield sharding.from_host_rows(batch, mesh)
