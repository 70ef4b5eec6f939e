"""The model folder: `model.json`, and one file of weights for each part."""

import functools
import hashlib
import inspect
from collections.abc import Collection, Mapping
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
from imagechat_jax.pretrained import encoders
from imagechat_jax.training import locations
from imagechat_jax.training.task import Task, TrainedPart


class ModelFolder:
    """A trained model. A part's weights are read, checked and placed when it is first asked for.

    Of several hosts only the lead needs the files, and all must make the same calls.

    Attributes:
      name: The model as the user named it.
      path: Its folder on this machine.
      config: The config that it was trained with, and any fields added since.
      part_names: Its parts, in the order of training.
      task_class: The first part's task, which says how the whole model is served and scored.
      inference: The options that `load_model` was given.
    """

    def __init__(self, model: storage.PathLike, **inference: Any) -> None:
        self.name = str(model)
        self.path = Path(sharding.on_lead(lambda: str(locations.model_path(model))))
        self.manifest = sharding.on_lead(lambda: manifest.read_manifest(self.path))
        self.config = manifest.config_of(self.manifest)
        self.part_names = tuple(configs.parts(self.config))
        if lacking := set(self.part_names) - set(self.manifest["parts"]):
            raise UserError(
                f"{model} has not finished training ({', '.join(sorted(lacking))} to go). "
                "Repeat its train command."
            )
        first = configs.parts(self.config)[self.part_names[0]].task
        self.task_class: type[Task] = registry.lookup("task", first)
        for entry in self.manifest["parts"].values():
            encoders.require_plug_ins(entry["assets"])
        self.kind = self.task_class.kind or first
        self.inference = self._taken(inference, self.task_class.inference_options)
        self._load = functools.cache(self._load_part)
        self._served = functools.cache(lambda: self.task_class.serve(self))

    def part(self, name: str) -> TrainedPart:
        """Returns one part's task, Flax module and parameters."""
        if name not in self.part_names:
            raise UserError(f"{self.name} has no {name} part. Train one with it in config.parts.")
        return self._load(name)

    def only_part(self) -> TrainedPart:
        """Returns the model itself, for one that has a single part."""
        if len(self.part_names) > 1:
            raise UserError(f"{self.name} is a {self.kind} model of several parts. Give another.")
        return self.part(self.part_names[0])

    def serve(self, **options: Any) -> Any:
        """Returns the object that has the model's abilities. Empty options are left out."""
        given = self._taken(options, inspect.signature(self.task_class.serve).parameters)
        return self.task_class.serve(self, **given) if given else self._served()

    def _taken(self, options: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
        given = {name: value for name, value in options.items() if value}
        if refused := [name for name in given if name not in known]:
            raise UserError(
                f"{self.name} is a {self.kind} model, which takes no {refused[0]}. Leave it out."
            )
        return given

    def _load_part(self, name: str) -> TrainedPart:
        part = self.stored_part(name)
        stored = part.variables
        if not jax.tree.leaves(stored):  # From `Task.from_pretrained`.
            stored = part.task.initial_variables(jax.random.key(0))
        variables = {**stored, "frozen": part.task.frozen_params()}
        return part._replace(variables=sharding.on_all_devices(variables))

    def stored_part(self, name: str) -> TrainedPart:
        """Returns a part as its file holds it: in host memory, and without frozen parameters."""
        entry, path = self.manifest["parts"][name], self.path / manifest.weights_file(name)

        def read() -> bytes:
            content = path.read_bytes() if path.is_file() else b""
            if hashlib.sha256(content).hexdigest() != entry["sha256"]:
                raise UserError(f"{path} is missing or damaged. Restore it, or train again.")
            return content

        arrays = safetensors.load(sharding.on_lead(read))
        photos = arrays.pop(locations.TRAINED_PHOTOS)
        widened = {
            k: v.astype(np.float32) if v.dtype == np.float16 else v for k, v in arrays.items()
        }
        config = configs.parts(self.config)[name]
        task = registry.lookup("task", config.task)(config, entry["assets"])
        variables = {"params": {}, **traverse_util.unflatten_dict(widened, sep="/")}
        return TrainedPart(task, variables, entry["sha256"], photos)


def load_model(model: storage.PathLike | ModelFolder, **inference: Any) -> ModelFolder:
    """Opens a model folder, a gs:// address, `starter:NAME` or `hf://owner/name[@revision]`.

    A SmolVLM as transformers saves it is a model too. A vision-language model takes `precision`
    ("int8", "bfloat16" or "float32") and `tiled`.

    Example:
      part = imagechat_jax.load_model("my_model").only_part()
      part.module.apply({**part.variables, "params": part.params}, part.task.blank_batch(2))
    """
    if isinstance(model, ModelFolder):
        return ModelFolder(model.name, **model.inference | inference) if inference else model
    return ModelFolder(model, **inference)


def save_part(
    folder: Path,
    config: ConfigDict,
    name: str,
    trained: TrainedPart,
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
    arrays[locations.TRAINED_PHOTOS] = trained.photo_digests
    storage.write_bytes(path, safetensors.save(arrays))
    parts = manifest.read_manifest(folder)["parts"] if (folder / manifest.MANIFEST).exists() else {}
    entry = {"sha256": storage.file_digest(path), "result": result, "assets": trained.task.metadata}
    manifest.write_manifest(folder, config, {**parts, name: entry})
