"""A whole training run: its workdir, its parts in order, and resuming them."""

import contextlib
import logging
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from imagechat_jax import registry
from imagechat_jax.core import configs, devices, folders, manifest, sharding, storage
from imagechat_jax.core.folders import Folder
from imagechat_jax.data import photo_files, source_files
from imagechat_jax.data.examples import Examples
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import encoders
from imagechat_jax.training import model_folder, run_record
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.task import Task, TrainedPart, Variables

_log = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: storage.PathLike, overwrite: bool = False) -> dict[str, Any]:
    """Trains the parts that the workdir lacks, and returns the run's summary."""
    config = configs.resolved(config)
    devices.announce()
    sharding.require_same(storage.digest(config.to_dict()), "their config")
    sharding.on_lead(lambda: run_record.make_room(config, workdir, overwrite))
    folder = folders.open_folder(workdir, writing=True)
    results: dict[str, dict[str, Any]] = {}
    with contextlib.ExitStack() as locks:
        sharding.on_lead(lambda: locks.enter_context(folder.lock()))
        if begun := sharding.on_lead(lambda: run_record.stored_config(folder)):
            config = run_record.resumed_config(config, begun, folder)
        finished = sharding.on_lead(lambda: _finished_parts(folder))
        stamp = sharding.on_lead(lambda: source_files.stamp(config.data.source, config.data.images))
        stamps = sharding.on_lead(lambda: run_record.stamps(folder))
        for name in configs.parts(config):
            if done := finished.get(name):
                if stamp and stamps.get(name, stamp) != stamp:
                    _read_data(config, name, folder, stamp, is_finished=True)
                _log.info("%s has finished training.", name)
                results[name] = {**done, "resumed_from": done["step"]}
            else:
                results[name] = _train_part(config, name, folder, stamp)
    for task in configs.task_classes(config):
        task.after_training(config, workdir)
    if len(results) == 1:
        return next(iter(results.values()))
    totals = {key: sum(r[key] for r in results.values()) for key in ("step", "resumed_from")}
    return {**totals, "loss": results[name]["loss"], "parts": results}


def _finished_parts(folder: Folder) -> dict[str, Any]:
    """Returns the result of each part whose weights are whole."""
    storage.remove_scratch(folder.path)
    if not folder.fetch(manifest.MANIFEST).exists():
        return {}
    results = {}
    for name, entry in manifest.read_manifest(folder.path)["parts"].items():
        path = folder.fetch(manifest.weights_file(name))
        if path.is_file() and storage.file_digest(path) == entry["sha256"]:
            results[name] = entry["result"]
        else:
            _log.warning("%s/%s is missing or damaged, so it is made again.", folder, path.name)
    return results


def _read_data(
    run: ConfigDict, name: str, folder: Folder, stamp: str, is_finished: bool = False
) -> tuple[Task, TrainedPart | None, Examples, Examples | None]:
    """Returns a part's task, parent, train and valid. Refuses other data than it began with."""
    config = configs.parts(run)[name]
    parent = _parent(run, name)
    task = registry.lookup("task", config.task).prepare(config, parent)
    train, valid = (task.examples(split, config.data) for split in ("train", "valid"))
    keys = ["" if examples is None else examples.data_digest() for examples in (train, valid)]
    seen = [list(e.photo_contents) if e and e.sees_photos else [] for e in (train, valid)]
    sharding.require_same(storage.digest(keys, seen), f"the data in {config.data.source}")
    if train is None or not len(train):
        raise UserError(f"{config.data.source} has no training data for {name}. Add some.")
    digests = {
        "data": storage.digest(*keys, encoders.without_revisions(task.metadata)),
        "photos": storage.digest(seen),
    }
    sharding.on_lead(lambda: run_record.write(run, folder, name, digests, stamp, is_finished))
    return task, parent, train, valid


def _train_part(run: ConfigDict, name: str, folder: Folder, stamp: str) -> dict[str, Any]:
    from imagechat_jax.training.loop import Trainer  # Orbax and Grain take seconds to import.

    task, parent, train, valid = _read_data(run, name, folder, stamp)
    photos = photo_files.marks(train.photo_ids, train.photo_contents)
    if valid is None:
        _log.warning("There is no valid split for %s, so the last step's weights are kept.", name)
    elif seen := photo_files.is_marked(valid.photo_ids, valid.photo_contents, photos).sum():
        _log.warning("%d valid photos of %s are in train, so validation is too kind.", seen, name)

    def initial() -> Variables:
        variables = task.initial_variables(jax.random.key(task.config.seed))
        return task.inherit(variables, parent) if parent else variables

    variables, result = Trainer(task, train, valid, folder, name).run(initial)
    variables = task.calibrate({**variables, "frozen": task.frozen_params()}, valid)
    if parent and parent.photo_digests is not None:
        photos = np.union1d(photos, parent.photo_digests)

    def save() -> None:
        model_folder.save_part(
            folder.path, run, name, TrainedPart(task, variables, "", photos), result
        )
        folder.publish(manifest.weights_file(name))
        folder.publish(manifest.MANIFEST)

    sharding.on_lead(save)
    return result


def _parent(config: ConfigDict, part: str) -> TrainedPart | None:
    if not config.init.model:
        return None
    parent = ModelFolder(config.init.model)
    if "parts" not in config:
        return parent.only_part()
    return parent.part(part) if part in parent.part_names else None
