"""The arrays of a checkpoint that are split over hosts, which no host ever holds whole.

Each host stores the blocks that its devices own, and reads those that they need. If a host
cannot reach the workdir, the files pass through the lead, one at a time.
"""

import dataclasses
import functools
import hashlib
import logging
import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from imagechat_jax.core import sharding, storage
from imagechat_jax.core.folders import Folder
from imagechat_jax.errors import UserError

_FILE_BYTES = 1 << 26  # A file takes no more blocks once it is this large.
_DOWNLOADS = 8

Box = Sequence[Sequence[int]]  # A block's start and stop on each axis.

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Block:
    array: str
    box: Box
    values: np.ndarray


def spans_hosts(array: jax.Array) -> bool:
    return not (array.is_fully_addressable or array.is_fully_replicated)


def by_name(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def host_copy(array: jax.Array) -> np.ndarray:
    """Returns values that outlive the array's donation. On a CPU, `asarray` is only a view."""
    return np.array(array) if jax.default_backend() == "cpu" else np.asarray(array)


class Shards:
    """Stores and loads split arrays under `root` in the workdir. Every host makes each call."""

    def __init__(self, workdir: Folder, root: str) -> None:
        self._workdir, self._root = workdir, root

    def prepare(self, step: int, arrays: Mapping[str, jax.Array]) -> Callable[[], dict[str, Any]]:
        """Copies this host's blocks, and returns the work that stores them without the devices.

        That work returns the record's entries for this host's files.
        """
        # Names are never used twice, so a run that has lost its lease overwrites nothing.
        top = f"shards-{sharding.on_lead(lambda: uuid.uuid4().hex[:12])}"
        own, folder = f"{top}/{jax.process_index()}", f"{self._root}/{step}"
        files = {f"{own}/{number}": blocks for number, blocks in enumerate(_own_files(arrays))}
        is_shared = self._is_shared
        if not is_shared:
            for host in range(1, jax.process_count()):
                for name in sharding.on_host(host, lambda: list(files)):
                    self._relay(host, f"{folder}/{name}", files.get(name, []))

        def store() -> dict[str, Any]:
            if is_shared or sharding.is_lead():
                for name, blocks in files.items():
                    self._write(f"{folder}/{name}", _contents(blocks))
                written = f"{folder}/{own if is_shared else top}"
                self._workdir.publish(written)
                self._workdir.drop_copy(written)
            return {name: _entry(blocks) for name, blocks in files.items()}

        return store

    def load(
        self, step: int, stored: Mapping[str, Any], target: Mapping[str, jax.ShapeDtypeStruct]
    ) -> dict[str, jax.Array] | str:
        """Returns the arrays as the target shards them, or else which file is damaged."""
        folder, top = f"{self._root}/{step}", next(iter(stored["files"])).partition("/")[0]
        needed = {name: _empty_blocks(name, shape) for name, shape in target.items()}
        read = self._read_own if self._is_shared else self._read_relayed
        damaged = read(folder, stored, needed)
        # All hosts have read by now, which matters if they share a copy of a bucket.
        sharding.on_each_host(lambda: self._workdir.drop_copy(f"{folder}/{top}"))
        if damaged:
            return f"{damaged} has changed or is missing"
        return {name: _placed(shape, needed.pop(name)) for name, shape in target.items()}

    @functools.cached_property
    def _is_shared(self) -> bool:
        """Whether every host sees what the lead writes in the workdir, and may write there."""
        if sharding.is_alone():
            return True
        workdir = self._workdir
        probe = sharding.on_lead(lambda: f"{self._root}/.{uuid.uuid4().hex}")

        def mark() -> None:
            self._write(name := f"{probe}/{jax.process_index()}", [])
            workdir.publish(name)

        sharding.on_lead(mark)
        try:
            is_reached = workdir.fetch(f"{probe}/0").exists()
            if is_reached and not sharding.is_lead():
                mark()
        except (UserError, OSError):
            is_reached = False
        is_shared = not sharding.any_host(np.array([not is_reached]))[0]
        sharding.on_lead(lambda: workdir.remove(probe))
        if not is_shared and sharding.is_lead():
            _log.warning(
                "Some hosts cannot reach %s, so training waits while their shards pass through "
                "process 0. A bucket or a shared disk would be faster.",
                workdir,
            )
        return is_shared

    def _write(self, name: str, contents: Sequence[Any]) -> None:
        with storage.atomic(self._workdir.path / name) as scratch, scratch.open("wb") as file:
            file.writelines(contents)

    def _relay(self, host: int, name: str, blocks: Sequence[Block]) -> None:
        content = sharding.on_host(host, lambda: b"".join(_contents(blocks)))
        sharding.on_lead(lambda: self._write(name, [content]))

    def _sound_content(self, folder: str, name: str, entry: Mapping[str, Any]) -> bytes | None:
        path = self._workdir.fetch(f"{folder}/{name}")
        content = path.read_bytes() if path.is_file() else b""
        return content if hashlib.sha256(content).hexdigest() == entry["sha256"] else None

    def _read_own(
        self, folder: str, stored: Mapping[str, Any], needed: Mapping[str, list[Block]]
    ) -> str | None:
        def damaged(name: str) -> str | None:
            entry = stored["files"][name]
            if any(_overlap(box, own.box) for a, box in entry["blocks"] for own in needed[a]):
                if (content := self._sound_content(folder, name, entry)) is None:
                    return name
                _fill(needed, content, entry, stored["arrays"])
            return None

        def read() -> str | None:
            with ThreadPoolExecutor(_DOWNLOADS) as pool:
                return min(filter(None, pool.map(damaged, stored["files"])), default=None)

        return min(filter(None, sharding.on_each_host(read)), default=None)

    def _read_relayed(
        self, folder: str, stored: Mapping[str, Any], needed: Mapping[str, list[Block]]
    ) -> str | None:
        for name, entry in stored["files"].items():
            content = sharding.on_lead(functools.partial(self._sound_content, folder, name, entry))
            if content is None:
                return str(name)
            _fill(needed, content, entry, stored["arrays"])
        return None


def describe(arrays: Mapping[str, jax.Array]) -> dict[str, Any]:
    return {name: {"shape": list(x.shape), "dtype": x.dtype.name} for name, x in arrays.items()}


def _own_files(arrays: Mapping[str, jax.Array]) -> list[list[Block]]:
    owned = [
        (name, _box(shard.index, array.shape), shard.data)
        for name, array in arrays.items()
        for shard in array.addressable_shards
        if shard.replica_id == 0
    ]
    jax.copy_to_host_async([data for _, _, data in owned])
    files: list[list[Block]] = []
    size = _FILE_BYTES
    for name, box, data in owned:
        if size >= _FILE_BYTES:
            files.append([])
            size = 0
        files[-1].append(Block(name, box, host_copy(data)))
        size += data.nbytes
    return files


def _contents(blocks: Sequence[Block]) -> list[memoryview]:
    return [np.ravel(block.values).view(np.uint8).data for block in blocks]


def _entry(blocks: Sequence[Block]) -> dict[str, Any]:
    checksum = hashlib.sha256()
    for content in _contents(blocks):
        checksum.update(content)
    return {"sha256": checksum.hexdigest(), "blocks": [[b.array, b.box] for b in blocks]}


def _empty_blocks(name: str, shape: jax.ShapeDtypeStruct) -> list[Block]:
    indices = shape.sharding.addressable_devices_indices_map(shape.shape).values()
    boxes = {_box(index, shape.shape) for index in indices}
    return [Block(name, box, np.empty(_sizes(box), shape.dtype)) for box in boxes]


def _fill(
    needed: Mapping[str, list[Block]],
    content: bytes,
    entry: Mapping[str, Any],
    arrays: Mapping[str, Any],
) -> None:
    """Copies what a file has of the needed blocks, which may be cut along other axes."""
    offset = 0
    for name, box in entry["blocks"]:
        dtype, sizes = jnp.dtype(arrays[name]["dtype"]), _sizes(box)
        values = np.frombuffer(content, dtype, math.prod(sizes), offset).reshape(sizes)
        offset += values.nbytes
        for block in needed[name]:
            if common := _overlap(box, block.box):
                block.values[_within(common, block.box)] = values[_within(common, box)]


def _placed(shape: jax.ShapeDtypeStruct, blocks: Sequence[Block]) -> jax.Array:
    values = {block.box: block.values for block in blocks}
    # On a CPU, devices that need the same block must not share its memory.
    return jax.make_array_from_callback(
        shape.shape, shape.sharding, lambda index: np.array(values[_box(index, shape.shape)])
    )


def _box(index: Any, shape: Sequence[int]) -> Box:
    return tuple(axis.indices(size)[:2] for axis, size in zip(index, shape, strict=True))


def _sizes(box: Box) -> list[int]:
    return [stop - start for start, stop in box]


def _overlap(one: Box, other: Box) -> Box | None:
    common = [(max(a[0], b[0]), min(a[1], b[1])) for a, b in zip(one, other, strict=True)]
    return common if all(start < stop for start, stop in common) else None


def _within(part: Box, whole: Box) -> tuple[slice, ...]:
    return tuple(slice(a[0] - b[0], a[1] - b[0]) for a, b in zip(part, whole, strict=True))
