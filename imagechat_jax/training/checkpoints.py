"""Orbax checkpoints, each with checksums, since Orbax loads a flipped bit without a word."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import orbax.checkpoint as ocp

from imagechat_jax import sharding, storage
from imagechat_jax.errors import UserError

_FORMAT, _VERSION = "imagechat checkpoint", 1
_RECORD = "checkpoint.json"
# The newest may be damaged and the one after it half written.
_KEPT = 3

_log = logging.getLogger(__name__)


class Checkpoints:
    """A step's folder counts once it holds the record of its progress and checksums."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        options = ocp.CheckpointManagerOptions(
            max_to_keep=_KEPT, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(folder.absolute(), options=options)

    def close(self) -> None:
        self._manager.close()

    def save(self, step: int, arrays: Any, progress: dict[str, Any]) -> None:
        try:
            self._manager.save(step, args=ocp.args.StandardSave(arrays), force=True)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as ValueError.
            raise UserError(
                f"Cannot write checkpoint {step} in {self._folder}: {str(error)[:200]}. "
                "Free some space, then repeat the command to resume."
            ) from None
        if sharding.is_lead():
            body = {"progress": progress, "files": self._checksums(step)}
            record = {"format": _FORMAT, "format_version": _VERSION, **body}
            record["digest"] = storage.digest(record)
            storage.write_json(self._folder / str(step) / _RECORD, record, indent=None)
        sharding.wait_for_hosts("checkpoint recorded")

    def restore(self, target: Any) -> tuple[Any, dict[str, Any]] | None:
        """Returns the newest sound checkpoint, shaped and sharded like the abstract target."""
        for step in sorted(self._manager.all_steps(), reverse=True):
            damage = self._damage(step) if sharding.is_lead() else None
            if not sharding.any_host(np.array([damage is not None]))[0]:
                record = storage.read_json(self._folder / str(step) / _RECORD)
                storage.check_format(record, _FORMAT, _VERSION, self._folder / str(step))
                arrays = self._manager.restore(step, args=ocp.args.StandardRestore(target))
                return arrays, record["progress"]
            _log.warning(
                "Checkpoint %s is damaged (%s). Going back to the one before it, if any.",
                self._folder / str(step),
                damage,
            )
            self._manager.delete(step)
        return None

    def _damage(self, step: int) -> str | None:
        try:
            record = storage.read_json(self._folder / str(step) / _RECORD)
        except UserError:
            return f"{_RECORD} is missing or unreadable"
        if not isinstance(record, dict) or record.pop("digest", None) != storage.digest(record):
            return f"{_RECORD} has changed"
        found = self._checksums(step)
        changed = [name for name, value in record["files"].items() if found.get(name) != value]
        return f"{changed[0]} has changed or is missing" if changed else None

    def _checksums(self, step: int) -> dict[str, str]:
        folder = self._folder / str(step)
        files = (path for path in sorted(folder.rglob("*")) if path.is_file())
        return {path.relative_to(folder).as_posix(): storage.file_digest(path) for path in files}
