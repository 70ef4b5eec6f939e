"""From a model's name to its folder. A model that was never trained here gets one in the cache."""

import contextlib
import hashlib
import os
from pathlib import Path

import numpy as np
import safetensors.numpy

from imagechat_jax import registry
from imagechat_jax.core import caches, configs, manifest, storage
from imagechat_jax.errors import UserError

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
        for part in manifest.read_manifest(found.parent)["parts"]:
            hub.locate(name, manifest.weights_file(part))
        hub.find(name, manifest.INDEX)
        return found.parent
    if path := _from_pretrained(name):
        return path
    raise UserError(
        f"{name} has no {manifest.MANIFEST}, and no task can use it as it is. Name a model that "
        "`train` made, or a SmolVLM such as hf://HuggingFaceTB/SmolVLM-500M-Instruct."
    )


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
