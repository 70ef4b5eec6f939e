"""The device mesh, and moving rows between hosts and devices."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from imagechat_jax.errors import DiskError, UserError

AXIS = "data"

_FIRST_PIECE, _LARGEST_PIECE = 1 << 12, 1 << 26  # Bytes in one broadcast.

Result = TypeVar("Result")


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
    target = by_rows(mesh)

    # `make_array_from_process_local_data` does the same, in several times the Python.
    def join(mine: np.ndarray) -> jax.Array:
        shape = (len(mine) * jax.process_count(), *mine.shape[1:])
        first = host_rows(shape[0]).start

        def part(index: Any) -> np.ndarray:
            start, stop, _ = index[0].indices(shape[0])
            return mine[start - first : stop - first]

        return jax.make_array_from_callback(shape, target, part)

    return jax.tree.map(join, rows)


def any_host(flags: np.ndarray) -> np.ndarray:
    """Returns where any host has True, so that all hosts take the same decision."""
    if is_alone() or not flags.size:
        return flags
    return np.logical_or.reduce(multihost_utils.process_allgather(flags))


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


def on_all_devices(tree: Any) -> Any:
    """Gives every device a copy of each array, unless it has one. Weights go through it once."""
    mesh = make_mesh()

    def place(array: Any) -> Any:
        is_placed = isinstance(array, jax.Array) and len(array.sharding.device_set) == mesh.size
        return array if is_placed else to_devices(array, replicated(mesh))

    return jax.tree.map(place, tree)


def to_host(tree: Any) -> Any:
    """Returns whole NumPy copies of global arrays. Every host must call it."""

    # One array at a time, since a device may have no room for all of a sharded state.
    def gather(array: jax.Array) -> np.ndarray:
        if is_alone() or array.is_fully_replicated:
            return np.array(array)
        return np.array(multihost_utils.process_allgather(array, tiled=True))

    return jax.tree.map(gather, tree)


def is_alone() -> bool:
    return jax.process_count() == 1


def is_lead() -> bool:
    """Whether this host is the one that reads and writes workdirs and model folders."""
    return jax.process_index() == 0


def wait_for_hosts(name: str) -> None:
    if not is_alone():
        multihost_utils.sync_global_devices(name)
        # CPUs allow only 30 s to connect a new set of devices, so the mesh is connected now.
        to_host(from_host_rows(np.zeros(jax.local_device_count(), np.int32), make_mesh()))


def on_lead(work: Callable[[], Result]) -> Result:
    """Does file work on the lead host alone. Every host gets its result, or its failure.

    The result is bytes, or something that JSON can hold. `work` must not use the devices.
    """
    return on_host(0, work)


def on_host(host: int, work: Callable[[], Result]) -> Result:
    """Like `on_lead`, for the host with this process index."""
    message = b""
    if jax.process_index() == host:
        try:
            result = work()
        except (UserError, OSError) as error:
            mistake = _as_mistake(error)
            if not is_alone():
                _broadcast(b"!" + json.dumps(str(mistake)).encode(), host)
            raise mistake from None
        if is_alone():
            return result
        message = b"b" + result if isinstance(result, bytes) else b"j" + json.dumps(result).encode()
    message = _broadcast(message, host)
    body: Any = message[1:] if message.startswith(b"b") else json.loads(message[1:])
    if message.startswith(b"!"):
        raise UserError(body)
    return body


def on_each_host(work: Callable[[], Result]) -> list[Result]:
    """Does file work on all hosts at once. Each gets all their results, or the first failure.

    A result is something that JSON can hold. `work` must not use the devices.
    """
    if is_alone():
        return [on_lead(work)]
    try:
        outcome: dict[str, Any] = {"result": work()}
    except (UserError, OSError) as error:
        outcome = {"failure": str(_as_mistake(error))}
    message, size = json.dumps(outcome).encode(), _FIRST_PIECE
    longest = multihost_utils.process_allgather(np.array(len(message))).max()
    while size < longest:
        size *= 4
    rows = multihost_utils.process_allgather(np.frombuffer(message.ljust(size), np.int32))
    outcomes = [json.loads(row.tobytes()) for row in rows]
    for host, outcome in enumerate(outcomes):
        if "failure" in outcome:
            raise UserError(f"Process {host}: {outcome['failure']}")
    return [outcome["result"] for outcome in outcomes]


def require_same(key: str, what: str) -> None:
    """Stops all hosts if their keys differ, since they would hang or mix up their rows."""
    if is_alone():
        return
    differs = on_lead(lambda: key) != key
    if (hosts := np.flatnonzero(multihost_utils.process_allgather(np.array(differs)))).size:
        raise UserError(
            f"Process {hosts[0]} and process 0 differ in {what}. "
            "Give every host the same command and a copy of the same files."
        )


def _as_mistake(error: UserError | OSError) -> UserError:
    return error if isinstance(error, UserError) else DiskError(error)


def _broadcast(message: bytes, host: int) -> bytes:
    """Broadcasts one host's bytes, in pieces of a few sizes since each size is compiled."""
    stream, received = len(message).to_bytes(8, "little") + message, bytearray()
    size = total = _FIRST_PIECE
    while len(received) < total:
        piece = stream[len(received) : len(received) + size].ljust(size, b"\0")
        words, is_source = np.frombuffer(piece, np.int32), jax.process_index() == host
        received += multihost_utils.broadcast_one_to_all(words, is_source).tobytes()
        total = 8 + int.from_bytes(received[:8], "little")
        while size < min(total - len(received), _LARGEST_PIECE):
            size *= 4
    return bytes(received[8:total])
