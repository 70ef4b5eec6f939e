"""From a model's name to its folder. A model that was never trained here gets one in the cache."""

import contextlib
import hashlib
import os
import shutil
from pathlib import Path

import numpy as np
import safetensors.numpy
from ml_collections import ConfigDict

from imagechat_jax import registry
from imagechat_jax.core import caches, configs, manifest, storage
from imagechat_jax.errors import UserError
from imagechat_jax.training import portable

TRAINED_PHOTOS = "trained_photos"  # Among a part's weights.


def model_path(model: storage.PathLike) -> Path:
    """Returns the folder for a path, a gs:// address, `starter:NAME` or an hf:// name."""
    if (name := os.fspath(model)).startswith("hf://"):
        return _from_hub(name)
    path = manifest.model_path(model)
    is_foreign = path.is_dir() and not (path / manifest.MANIFEST).exists()
    return (is_foreign and _from_pretrained(str(path))) or path


def _from_hub(name: str) -> Path:
    from imagechat_jax.pretrained import hub  # It imports JAX.

    try:
        found = hub.find(name, manifest.MANIFEST)
    except UserError:
        # Offline, the cache may hold a whole pretrained model, and no word on this file.
        with contextlib.suppress(UserError):
            if path := _from_pretrained(name):
                return path
        raise
    if found:
        return _downloaded(name, found.parent)
    if path := _from_pretrained(name):
        return path
    raise UserError(
        f"{name} has no {manifest.MANIFEST}, and no task can use it as it is. Name a model that "
        "`train` made, or a SmolVLM such as hf://HuggingFaceTB/SmolVLM-500M-Instruct."
    )


def _downloaded(name: str, snapshot: Path) -> Path:
    """Fetches the rest of a model. If its manifest names local paths, a copy leaves them out."""
    from imagechat_jax.pretrained import hub  # It imports JAX.

    def rename(network: portable.Network) -> str:
        if portable.HUB_NAME.fullmatch(network.name):  # A folder here happens to have that name.
            return f"hf://{network.name}"
        raise UserError(
            f"{name} names the local folder {network.name}, and a downloaded model may read none. "
            "Ask its author to upload what `imagechat share` writes."
        )

    stored = manifest.read_manifest(snapshot)
    try:
        cleaned = portable.without_paths(stored, rename)
        tasks = configs.task_classes(ConfigDict(stored["config"]))
    except (LookupError, TypeError, AttributeError):
        raise UserError(f"The {manifest.MANIFEST} of {name} is damaged. Tell its author.") from None
    files = [hub.locate(name, manifest.weights_file(part)) for part in stored["parts"]]
    # Offline, the cache may have no word on a file that the model lacks.
    if any(hasattr(task, "edit_index") for task in tasks):
        files += filter(None, [hub.find(name, manifest.INDEX)])
    if cleaned == stored:
        return snapshot

    def write(folder: Path) -> None:
        for file in files:
            shutil.copyfile(file, folder / file.name)
        manifest.write_manifest(folder, ConfigDict(cleaned["config"]), cleaned["parts"])

    key = storage.digest(name, snapshot.name, cleaned)
    return caches.folder(storage.cache_dir("hub_models") / key, write)


def _from_pretrained(source: str) -> Path | None:
    """Returns a model folder without trained weights, if a task takes the source."""
    from imagechat_jax.pretrained import hub  # It imports JAX.

    hub.refuse_adapter(source)
    tasks = (registry.lookup("task", name) for name in registry.names("task"))
    offers = (task.from_pretrained(source) for task in tasks if "from_pretrained" in vars(task))
    if not (task := next(filter(None, offers), None)):
        return None

    def write(folder: Path) -> None:
        (part,) = configs.parts(task.config)
        content = safetensors.numpy.save({TRAINED_PHOTOS: np.zeros(0, np.uint64)})
        (folder / manifest.weights_file(part)).write_bytes(content)
        digest = hashlib.sha256(content).hexdigest()
        entry = {"sha256": digest, "result": {}, "assets": task.metadata}
        manifest.write_manifest(folder, task.config, {part: entry})

    key = storage.digest(task.config.to_json(), task.metadata)
    return caches.folder(storage.cache_dir("pretrained_models") / key, write)
