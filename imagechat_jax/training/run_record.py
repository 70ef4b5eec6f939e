"""A workdir's record of its run, so that no other config, data or files are mixed into it."""

import json
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from imagechat_jax.core import checks, configs, folders, manifest, migration, outputs, storage
from imagechat_jax.core.folders import Folder
from imagechat_jax.errors import UserError

_FORMAT, _VERSION = "imagechat run", 1
_SHOWN = 12
_CURVES, _CURVES_START = "metrics.jsonl", b'{"part": "'


def make_room(config: ConfigDict, workdir: storage.PathLike, overwrite: bool) -> None:
    """Applies the rule of `outputs` to all that training writes."""
    # Opened as a reader, since a live run may be working on the writer's copy of a bucket.
    folder, parts = folders.open_folder(workdir), list(configs.parts(config))
    records = {manifest.RUN_RECORD: _FORMAT, manifest.MANIFEST: "imagechat model"}
    foreign = [name for name, kind in records.items() if not _is(folder, name, kind)]
    is_run = len(foreign) < len(records) or any(
        _is(folder, f"checkpoints/{part}/{step}/checkpoint.json", "imagechat checkpoint")
        for part in parts
        for step in folder.names(f"checkpoints/{part}")
    )
    if not is_run:
        foreign += [manifest.INDEX, *map(manifest.weights_file, parts)]
        foreign += [f"checkpoints/{part}" for part in parts]
    if not (is_run and _has_own_curves(folder)):
        foreign.append(_CURVES)
    outputs.make_room(folder, foreign, outputs.named_in(config.to_dict()), overwrite)


def stored_config(workdir: Folder) -> dict[str, Any] | None:
    """Returns the config that the workdir's run began with, if it has saved anything."""
    is_model = workdir.fetch(manifest.MANIFEST).exists()
    return (manifest.read_manifest(workdir.path) if is_model else _read(workdir)).get("config")


def resumed_config(config: ConfigDict, begun: Mapping[str, Any], workdir: Folder) -> ConfigDict:
    """Returns the config to go on with, which keeps the defaults that the run began with."""
    before = manifest.config_of({"config": begun})
    config = migration.with_earlier_defaults(config, before)
    if changes := _changes(json.loads(before.to_json()), json.loads(config.to_json())):
        rest = [f"and {len(changes) - _SHOWN} more"] if len(changes) > _SHOWN else []
        opening = f"{workdir} holds a run with another config. Choose a new workdir, or undo:"
        raise UserError("\n  ".join([opening, *changes[:_SHOWN], *rest]))
    return config


def stamps(workdir: Folder) -> dict[str, str]:
    """Returns the data source's stamp when each part last read it. The first release noted none."""
    return dict(_read(workdir).get("stamps", {}))


def write(
    config: ConfigDict,
    workdir: Folder,
    part: str,
    digests: Mapping[str, str],
    stamp: str,
    is_finished: bool,
) -> None:
    """Notes the config, the source's stamp and the digests of a part's `data` and `photos`.

    A part that has trained on other digests is refused. The first release noted no photos.
    """
    earlier = _read(workdir)
    body = {"config": config.to_dict(), "stamps": {**earlier.get("stamps", {}), part: stamp}}
    for name, digest in digests.items():
        keys = earlier.get(name, {})
        if keys.get(part, digest) != digest and (is_finished or _has_checkpoints(workdir, part)):
            what = "data" if name == "data" else "content of a photo"
            raise UserError(
                f"The {what} in {config.data.source} has changed since the run in {workdir} "
                "began. Restore it, or choose a new workdir."
            )
        body[name] = {**keys, part: digest}
    record = {"format": _FORMAT, "format_version": _VERSION, **body}
    storage.write_json(workdir.path / manifest.RUN_RECORD, record)
    workdir.publish(manifest.RUN_RECORD)


def _read(workdir: Folder) -> dict[str, Any]:
    """Returns nothing for a run that saved nothing, which may start again in any way."""
    path = workdir.fetch(manifest.RUN_RECORD)
    has_saved = manifest.MANIFEST in workdir.names() or any(
        _has_checkpoints(workdir, part) for part in workdir.names("checkpoints")
    )
    if not (has_saved and path.exists()):
        return {}
    record = storage.read_format(path, _FORMAT, _VERSION)
    if not all(
        isinstance(x, dict)
        for x in (record.get("config"), record.get("data"), record.get("photos", {}))
    ):
        raise UserError(f"{path} lacks its config or its data. Restore it, or delete it.")
    return record


def _has_checkpoints(workdir: Folder, part: str) -> bool:
    return any(name.isdecimal() for name in workdir.names(f"checkpoints/{part}"))


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    old, new = checks.flatten(before), checks.flatten(after)
    return [
        f"config.{name}: {old.get(name)!r} -> {new.get(name)!r}"
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def _is(folder: Folder, name: str, kind: str) -> bool:
    return outputs.has_format(folder.fetch(name), kind)


def _has_own_curves(folder: Folder) -> bool:
    if not (path := folder.fetch(_CURVES)).is_file():
        return False
    with path.open("rb") as file:  # A kill or a power cut can leave less than a line.
        return _CURVES_START.startswith(file.read(len(_CURVES_START)).rstrip(b"\0"))
