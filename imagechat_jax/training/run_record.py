"""What a workdir was started with, so that it never resumes with another config or other data."""

import json
from collections.abc import Mapping
from typing import Any

from flax import traverse_util
from ml_collections import ConfigDict

from imagechat_jax import storage
from imagechat_jax.errors import UserError
from imagechat_jax.folders import Folder
from imagechat_jax.presets import migration, stored

_FORMAT, _VERSION = "imagechat run", 1
_SHOWN = 12


def stored_config(workdir: Folder) -> dict[str, Any] | None:
    """Returns the config that the workdir's run began with, if it has saved anything."""
    is_model = workdir.fetch(stored.MANIFEST).exists()
    return (stored.read_manifest(workdir.path) if is_model else _read(workdir)).get("config")


def resumed_config(config: ConfigDict, begun: Mapping[str, Any], workdir: Folder) -> ConfigDict:
    """Returns the config to go on with, which keeps the defaults that the run began with."""
    before = stored.config_of({"config": begun})
    config = migration.with_earlier_defaults(config, before)
    if changes := _changes(json.loads(before.to_json()), json.loads(config.to_json())):
        rest = [f"and {len(changes) - _SHOWN} more"] if len(changes) > _SHOWN else []
        opening = f"{workdir} holds a run with another config. Choose a new workdir, or undo:"
        raise UserError("\n  ".join([opening, *changes[:_SHOWN], *rest]))
    return config


def write(config: ConfigDict, workdir: Folder, part: str, data_key: str) -> None:
    """Notes the config and a part's data, unless that part has checkpoints from other data."""
    keys = _read(workdir).get("data", {})
    if keys.get(part, data_key) != data_key and _has_checkpoints(workdir, part):
        raise UserError(
            f"The data in {config.data.source} has changed since the run in {workdir} began. "
            "Restore it, or choose a new workdir."
        )
    body = {"config": config.to_dict(), "data": {**keys, part: data_key}}
    record = {"format": _FORMAT, "format_version": _VERSION, **body}
    storage.write_json(workdir.path / stored.RUN_RECORD, record)
    workdir.publish(stored.RUN_RECORD)


def _read(workdir: Folder) -> dict[str, Any]:
    """Returns nothing for a run that saved nothing, which may start again in any way."""
    path = workdir.fetch(stored.RUN_RECORD)
    has_saved = stored.MANIFEST in workdir.names() or any(
        _has_checkpoints(workdir, part) for part in workdir.names("checkpoints")
    )
    if not (has_saved and path.exists()):
        return {}
    record = storage.read_json(path)
    storage.check_format(record, _FORMAT, _VERSION, path)
    if not all(isinstance(record.get(name), dict) for name in ("config", "data")):
        raise UserError(f"{path} lacks its config or its data. Restore it, or delete it.")
    return dict(record)


def _has_checkpoints(workdir: Folder, part: str) -> bool:
    return any(name.isdecimal() for name in workdir.names(f"checkpoints/{part}"))


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    old, new = (traverse_util.flatten_dict(config, sep=".") for config in (before, after))
    return [
        f"config.{name}: {old.get(name)!r} -> {new.get(name)!r}"
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]
