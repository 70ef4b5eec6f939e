"""The model folder: `model.json`, and one file of weights for each part."""

import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict
from safetensors import numpy as safetensors

from imagechat_jax import registry
from imagechat_jax.core import configs, manifest, sharding, storage
from imagechat_jax.errors import UserError
from imagechat_jax.training.task import Trained

_PHOTOS = "trained_photos"


class ModelFolder:
    """A trained model. Each part's weights are read and checked when it is first asked for.

    Of several hosts only the lead needs the files, and all must make the same calls.
    """

    def __init__(self, model: storage.PathLike) -> None:
        self.path = Path(sharding.on_lead(lambda: str(manifest.model_path(model))))
        self.manifest = sharding.on_lead(lambda: manifest.read_manifest(self.path))
        self.config = manifest.config_of(self.manifest)
        self.part_names = tuple(configs.parts(self.config))
        if lacking := set(self.part_names) - set(self.manifest["parts"]):
            raise UserError(
                f"{model} has not finished training ({', '.join(sorted(lacking))} to go). "
                "Repeat its train command."
            )
        self.part = functools.cache(self._load_part)

    def only_part(self) -> Trained:
        """Returns the model itself, for one that has a single part."""
        if len(self.part_names) > 1:
            raise UserError(f"{self.path} is a narrative model. Give one trained on dialogues.")
        return self.part(self.part_names[0])

    def _load_part(self, name: str) -> Trained:
        entry, path = self.manifest["parts"][name], self.path / manifest.weights_file(name)

        def read() -> bytes:
            content = path.read_bytes() if path.is_file() else b""
            if hashlib.sha256(content).hexdigest() != entry["sha256"]:
                raise UserError(f"{path} is missing or damaged. Restore it, or train again.")
            return content

        arrays = safetensors.load(sharding.on_lead(read))
        photos = arrays.pop(_PHOTOS)
        widened = {
            k: v.astype(np.float32) if v.dtype == np.float16 else v for k, v in arrays.items()
        }
        config = configs.parts(self.config)[name]
        task = registry.lookup("task", config.task)(config, entry["assets"])
        variables = {
            **traverse_util.unflatten_dict(widened, sep="/"),
            "frozen": task.frozen_params(),
        }
        return Trained(task, variables, entry["sha256"], photos)


def save_part(
    folder: Path,
    config: ConfigDict,
    name: str,
    trained: Trained,
    result: Mapping[str, Any],
    half_precision: bool = False,
) -> None:
    """Adds a part to the folder. The manifest is written last, so it never names a cut file."""
    kept = {key: value for key, value in trained.variables.items() if key != "frozen"}
    # safetensors writes an array's buffer as it lies, so a transposed view must be copied.
    arrays = traverse_util.flatten_dict(
        jax.tree.map(lambda x: np.array(x, order="C"), kept), sep="/"
    )
    if half_precision:
        arrays = {k: v.astype(np.float16) if v.ndim > 1 else v for k, v in arrays.items()}
    path = folder / manifest.weights_file(name)
    arrays[_PHOTOS] = trained.photo_digests
    with storage.atomic(path) as scratch:
        scratch.write_bytes(safetensors.save(arrays))
    parts = manifest.read_manifest(folder)["parts"] if (folder / manifest.MANIFEST).exists() else {}
    entry = {"sha256": storage.file_digest(path), "result": result, "assets": trained.task.assets}
    manifest.write_manifest(folder, config, {**parts, name: entry})
