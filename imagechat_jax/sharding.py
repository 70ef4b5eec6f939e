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
    if jax.process_count() == 1:
        return flags
    return np.asarray(multihost_utils.process_allgather(flags)).any(axis=0)
