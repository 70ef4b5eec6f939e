"""Orbax checkpoints, each with checksums, since Orbax does not detect a flipped bit.

The lead host writes and reads whole arrays. So hosts need no shared disk, and a checkpoint
says nothing of the devices that it came from.
"""

import functools
import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from imagechat_jax.core import sharding, storage
from imagechat_jax.core.folders import Folder
from imagechat_jax.errors import UserError

_FORMAT, _VERSION = "imagechat checkpoint", 1
_ARRAYS, _RECORD = "default", "checkpoint.json"
# The newest may be half uploaded and the one before it damaged.
_KEPT = 3

_log = logging.getLogger(__name__)


class Checkpoints:
    """One part's checkpoints. Every host must call `save` and `restore`."""

    def __init__(self, workdir: Folder, part: str) -> None:
        self._workdir, self._name = workdir, f"checkpoints/{part}"

    def save(self, step: int, arrays: Any, progress: dict[str, Any]) -> None:
        whole = sharding.to_host(arrays)
        sharding.on_lead(lambda: self._write(step, whole, progress))

    def restore(self, target: Any) -> tuple[Any, dict[str, Any]] | None:
        """Returns the newest sound checkpoint, shaped and sharded like the abstract target."""
        shapes, structure = jax.tree.flatten(target)
        leaves: list[np.ndarray] = []

        def read() -> dict[str, Any] | None:
            if (folder := self._newest_sound()) is None:
                return None
            record = storage.read_format(folder / _RECORD, _FORMAT, _VERSION)
            leaves.extend(jax.tree.leaves(self._read_arrays(folder, target)))
            return dict(record["progress"])

        def shared(shape: jax.ShapeDtypeStruct) -> jax.Array:
            content = sharding.on_lead(lambda: leaves.pop(0).tobytes())
            array = np.frombuffer(content, shape.dtype).reshape(shape.shape)
            return sharding.to_devices(array, shape.sharding)

        if (progress := sharding.on_lead(read)) is None:
            return None
        return jax.tree.unflatten(structure, [shared(shape) for shape in shapes]), progress

    @functools.cached_property
    def _orbax(self) -> ocp.Checkpointer:
        alone = ocp.options.MultiprocessingOptions(primary_host=0, active_processes={0})
        handler = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
        return ocp.Checkpointer(handler, multiprocessing_options=alone)

    def _steps(self) -> list[int]:
        return sorted(int(name) for name in self._workdir.names(self._name) if name.isdecimal())

    def _write(self, step: int, arrays: Any, progress: dict[str, Any]) -> None:
        workdir, name, steps = self._workdir, f"{self._name}/{step}", self._steps()
        for damaged in (other for other in steps if other >= step):  # `restore` passed them over.
            workdir.remove(f"{self._name}/{damaged}")
        with storage.atomic(workdir.path / name) as scratch:
            try:
                self._orbax.save(scratch / _ARRAYS, args=ocp.args.StandardSave(arrays))
            except ValueError as error:  # This is how TensorStore reports a full disk.
                raise OSError(f"checkpoint {step} failed ({str(error)[:200]})") from None
            record = {"format": _FORMAT, "format_version": _VERSION}
            record |= {"progress": progress, "files": _checksums(scratch)}
            storage.write_json(scratch / _RECORD, {**record, "digest": storage.digest(record)})
        workdir.publish(f"{name}/{_ARRAYS}")
        workdir.publish(f"{name}/{_RECORD}")
        for old in [other for other in steps if other < step][: 1 - _KEPT]:
            workdir.remove(f"{self._name}/{old}")

    def _newest_sound(self) -> Path | None:
        storage.remove_scratch(self._workdir.path / self._name)
        steps = self._steps()
        while steps:
            name = f"{self._name}/{steps.pop()}"
            folder = self._workdir.fetch(name)
            if not (damage := _damage(folder)):
                return folder
            remedy = f"Going back to step {steps[-1]}." if steps else "Starting again from step 0."
            _log.warning(
                "Checkpoint %s/%s is damaged (%s). %s", self._workdir, name, damage, remedy
            )
        return None

    def _read_arrays(self, folder: Path, target: Any) -> Any:
        blank = jax.tree.map(lambda shape: np.empty(shape.shape, shape.dtype), target)
        try:
            arrays = self._orbax.restore(folder / _ARRAYS, args=ocp.args.StandardRestore(blank))
            if jax.tree.map(np.shape, arrays) != jax.tree.map(np.shape, blank):
                raise ValueError("the shapes differ")
        except ValueError as error:
            raise UserError(
                f"Checkpoint {folder.name} in {self._workdir} does not fit this model "
                f"({str(error)[:200]}). Resume with the release that began the run, or choose "
                "a new workdir."
            ) from None
        return jax.tree.map(lambda array, like: np.asarray(array, like.dtype), arrays, blank)


def _damage(folder: Path) -> str | None:
    try:
        record = storage.read_json(folder / _RECORD)
    except UserError:
        return f"{_RECORD} is missing or unreadable"
    if not isinstance(record, dict) or record.pop("digest", None) != storage.digest(record):
        return f"{_RECORD} has changed"
    found = _checksums(folder)
    changed = [name for name, value in record["files"].items() if found.get(name) != value]
    return f"{changed[0]} has changed or is missing" if changed else None


def _checksums(folder: Path) -> dict[str, str]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): storage.file_digest(path) for path in files}
