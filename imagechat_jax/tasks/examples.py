"""Examples as columns, and running a function over all of them on every device."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import jax
import numpy as np
from jax.sharding import Mesh

from imagechat_jax import progress, sharding
from imagechat_jax.data.packing import Packing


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
