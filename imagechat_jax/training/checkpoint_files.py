"""A checkpoint's folder: an Orbax tree, and checksums, since Orbax misses a flipped bit.

Only the lead host calls this, and nothing here uses the devices.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from imagechat_jax.core import storage
from imagechat_jax.errors import UserError

TREE, RECORD = "default", "checkpoint.json"

_FORMAT, _VERSION = "imagechat checkpoint", 2
_FILE_BYTES = 1 << 26  # Files upload in parallel, and one large file would not.
_READ_BYTES = 1 << 28  # Of the tree, in memory at once.


def write(
    folder: Path, tree: Any, progress: Mapping[str, Any], shards: Mapping[str, Any] | None
) -> None:
    """Writes the tree of NumPy arrays, and then the record, which lists any hosts' `shards`."""
    arguments = ocp.args.PyTreeSave(tree, ocdbt_target_data_file_size=_FILE_BYTES)
    try:
        _orbax().save(folder / TREE, args=arguments)
    except ValueError as error:  # This is how TensorStore reports a full disk.
        raise OSError(f"checkpoint {progress['step']} failed ({str(error)[:200]})") from None
    record = {"format": _FORMAT, "format_version": _VERSION if shards else 1}
    record |= {"progress": progress, "files": _checksums(folder)}
    record |= {"shards": shards} if shards else {}
    record["digest"] = storage.digest(record)
    storage.write_json(folder / RECORD, record, indent=None if shards else 1)


def read_record(folder: Path) -> dict[str, Any] | str:
    """Returns the record if it and the tree are sound, and otherwise what is damaged."""
    try:
        record = storage.read_json(folder / RECORD)
    except UserError:
        return f"{RECORD} is missing or unreadable"
    if not isinstance(record, dict) or record.pop("digest", None) != storage.digest(record):
        return f"{RECORD} has changed"
    storage.check_format(record, _FORMAT, _VERSION, folder / RECORD)
    found = _checksums(folder)
    changed = [name for name, value in record["files"].items() if found.get(name) != value]
    return f"{changed[0]} has changed or is missing" if changed else record


def read_tree(folder: Path, target: Any) -> Iterator[np.ndarray]:
    """Yields the abstract target's leaves, a few read at a time. A misfit is a `ValueError`."""
    shapes, structure = jax.tree.flatten(target)
    groups = np.cumsum([shape.size * shape.dtype.itemsize for shape in shapes]) // _READ_BYTES
    for group in np.unique(groups):
        wanted = [
            shape.update(sharding=None) if number == group else ocp.PLACEHOLDER
            for shape, number in zip(shapes, groups, strict=True)
        ]
        arguments = ocp.args.PyTreeRestore(jax.tree.unflatten(structure, wanted))
        found = jax.tree.leaves(_orbax().restore(folder / TREE, args=arguments))
        for place in np.flatnonzero(groups == group):
            array, found[place] = found[place], None
            if np.shape(array) != shapes[place].shape:
                raise ValueError("the shapes differ")
            yield np.asarray(array, shapes[place].dtype)


def _orbax() -> ocp.Checkpointer:
    alone = ocp.options.MultiprocessingOptions(primary_host=0, active_processes={0})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _checksums(folder: Path) -> dict[str, str]:
    files = (path for path in sorted((folder / TREE).rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): storage.file_digest(path) for path in files}
