"""A whole training run: its workdir, its parts in order, and resuming them."""

import contextlib
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict

from imagechat_jax import presets, sharding, storage, tasks
from imagechat_jax.errors import UserError
from imagechat_jax.presets import stored
from imagechat_jax.tasks.base import Trained, Variables
from imagechat_jax.training import model_folder
from imagechat_jax.training.model_folder import ModelFolder

_FORMAT, _VERSION = "imagechat run", 1
_RECORD = "run.json"

_log = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: storage.PathLike) -> dict[str, Any]:
    """Trains the parts that the workdir lacks, and returns the run's summary."""
    config = presets.resolved(config)
    folder = stored.local_path(workdir)
    results: dict[str, dict[str, Any]] = {}
    with _exclusive(folder):
        _refuse_other_config(config, folder)
        for name in presets.parts(config):
            if done := _finished_parts(folder).get(name):
                results[name] = {**done["result"], "resumed_from": done["result"]["step"]}
            else:
                results[name] = _train_part(config, name, folder, list(results))
    if len(results) == 1:
        return next(iter(results.values()))
    totals = {key: sum(r[key] for r in results.values()) for key in ("step", "resumed_from")}
    return {**totals, "loss": results[name]["loss"], "parts": results}


def _train_part(run: ConfigDict, name: str, folder: Path, before: list[str]) -> dict[str, Any]:
    from imagechat_jax.training.loop import Trainer  # Orbax and Grain take seconds to import.

    config = presets.parts(run)[name]
    parent = _parent(run, name)
    earlier = {part: ModelFolder(folder, finished=False).part(part) for part in before}
    task = tasks.task_class(config.task).prepare(config, parent, earlier)
    train, valid = (task.examples(split, config.data) for split in ("train", "valid"))
    if train is None or not len(train):
        raise UserError(f"{config.data.source} has no training data for {name}. Add some.")
    if valid is None:
        _log.warning("There is no valid split for %s, so the last step's weights are kept.", name)
    _record(run, folder, name, storage.digest(train.key, valid.key if valid else "", task.assets))

    def initial() -> Variables:
        variables = task.initial_variables(jax.random.key(config.seed))
        return task.inherit(variables, parent) if parent else variables

    variables, result = Trainer(task, train, valid, folder, name).run(initial)
    variables = task.finish({**variables, "frozen": task.frozen_params()}, valid)
    photos = model_folder.photo_digests(train.photo_ids)
    if parent and parent.photo_digests is not None:
        photos = np.union1d(photos, parent.photo_digests)
    if sharding.is_lead():
        model_folder.save_part(folder, run, name, Trained(task, variables, "", photos), result)
    sharding.wait_for_hosts("part saved")
    return result


def _parent(config: ConfigDict, part: str) -> Trained | None:
    if not config.init.model:
        return None
    parent = ModelFolder(config.init.model)
    if "parts" not in config:
        return parent.only_part()
    return parent.part(part) if part in parent.part_names else None


def _finished_parts(folder: Path) -> Mapping[str, Any]:
    return stored.read_manifest(folder)["parts"] if (folder / stored.MANIFEST).exists() else {}


@contextlib.contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    """Holds the workdir's lock, which the system frees however the process ends."""
    if folder.is_file():
        raise UserError(f"{folder} is a file. Name a folder as the workdir.")
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        is_taken = False
        if sharding.is_lead():
            try:
                stack.enter_context(filelock.FileLock(folder / ".lock", blocking=False))
            except filelock.Timeout:
                is_taken = True
        if sharding.any_host(np.array([is_taken]))[0]:
            raise UserError(f"Another run is using {folder}. Stop it, or choose another workdir.")
        yield


def _read_record(folder: Path) -> dict[str, Any] | None:
    """Returns what the workdir was started with, unless that run saved nothing."""
    has_saved = (folder / stored.MANIFEST).exists() or any(folder.glob("checkpoints/*/[0-9]*"))
    if not has_saved or not (folder / _RECORD).exists():
        return None
    record = storage.read_json(folder / _RECORD)
    storage.check_format(record, _FORMAT, _VERSION, folder / _RECORD)
    return dict(record)


def _refuse_other_config(config: ConfigDict, folder: Path) -> None:
    record = stored.read_manifest(folder) if _finished_parts(folder) else _read_record(folder)
    if record is None:
        return
    old = traverse_util.flatten_dict(record["config"], sep=".")
    new = traverse_util.flatten_dict(json.loads(config.to_json()), sep=".")
    changes = [
        f"\n  config.{name}: {old.get(name)!r} -> {new.get(name)!r}"
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]
    if changes:
        raise UserError(
            f"{folder} holds a run with another config. Choose a new workdir, or undo:"
            + "".join(changes[:12])
            + (f"\n  and {len(changes) - 12} more" if len(changes) > 12 else "")
        )


def _record(config: ConfigDict, folder: Path, part: str, data_key: str) -> None:
    keys = (_read_record(folder) or {}).get("data", {})
    if keys.get(part, data_key) != data_key and any(folder.glob(f"checkpoints/{part}/[0-9]*")):
        raise UserError(
            f"The data in {config.data.source} has changed since the run in {folder} began. "
            "Restore it, or choose a new workdir."
        )
    sharding.wait_for_hosts("record read")
    if sharding.is_lead():
        record = {"config": config.to_dict(), "data": {**keys, part: data_key}}
        storage.write_json(
            folder / _RECORD, {"format": _FORMAT, "format_version": _VERSION, **record}
        )
