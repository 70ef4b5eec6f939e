"""The device mesh, and moving rows between hosts and devices."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

AXIS = "data"


def make_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    """Returns a one-axis mesh in which each host's devices are neighbours."""
    ordered = sorted(devices or jax.devices(), key=lambda device: device.process_index)
    return Mesh(np.array(ordered), (AXIS,), axis_types=(AxisType.Auto,))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_rows(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(AXIS))


def round_up(count: int, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple


def host_rows(count: int) -> slice:
    """Returns which of a global batch's `count` rows this host's devices own."""
    share = count // jax.process_count()
    return slice(jax.process_index() * share, (jax.process_index() + 1) * share)


def from_host_rows(rows: Any, mesh: Mesh) -> Any:
    """Joins every host's rows, a tree of arrays, into global arrays split by rows."""
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(by_rows(mesh), x), rows)


def any_host(flags: np.ndarray) -> np.ndarray:
    """Returns where any host has True, so that all hosts take the same decision."""
    if is_alone():
        return flags
    return np.asarray(multihost_utils.process_allgather(flags)).any(axis=0)


def for_state(shapes: Any, mesh: Mesh, fully_sharded: bool) -> Any:
    """Returns a sharding for each array: a copy on every device, or split where it divides."""

    def choose(leaf: jax.ShapeDtypeStruct) -> NamedSharding:
        axes = [axis for axis, size in enumerate(leaf.shape) if size % mesh.size == 0]
        if not fully_sharded or leaf.ndim < 2 or not axes:
            return replicated(mesh)
        widest = max(axes, key=lambda axis: leaf.shape[axis])
        return NamedSharding(mesh, PartitionSpec(*[None] * widest, AXIS))

    return jax.tree.map(choose, shapes)


def to_devices(tree: Any, shardings: Any) -> Any:
    """Places arrays of which every host holds the same copy."""

    def place(array: Any, target: NamedSharding) -> jax.Array:
        array = np.asarray(array)
        # The copy keeps a donated buffer from aliasing the caller's array on a CPU.
        return jax.make_array_from_callback(array.shape, target, lambda at: np.array(array[at]))

    return jax.tree.map(place, tree, jax.tree.broadcast(shardings, tree))


def to_host(tree: Any) -> Any:
    """Returns whole NumPy copies of global arrays. Every host must call it."""
    if is_alone():
        return jax.tree.map(np.array, tree)
    return multihost_utils.process_allgather(tree, tiled=True)


def is_alone() -> bool:
    return jax.process_count() == 1


def is_lead() -> bool:
    """Whether this host is the one that writes the files that all hosts share."""
    return jax.process_index() == 0


def wait_for_hosts(name: str) -> None:
    if not is_alone():
        multihost_utils.sync_global_devices(name)
