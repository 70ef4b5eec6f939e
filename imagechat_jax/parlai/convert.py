"""Detecting the kind of a source file, and converting it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from imagechat_jax.core import manifest, outputs, storage
from imagechat_jax.core.folders import Folder
from imagechat_jax.core.storage import PathLike
from imagechat_jax.errors import UserError
from imagechat_jax.parlai import checkpoints, features, networks, torch_files
from imagechat_jax.pretrained import hub, image_modes
from imagechat_jax.pretrained.image_modes import ImageMode

_TASKS = ("retrieval", "generative")


def convert(
    source: PathLike,
    output: PathLike,
    *,
    image_mode: str | None = None,
    backbone: PathLike | None = None,
    styles: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Returns at least `kind` and `output`. See `imagechat convert --help`."""
    path, folder = manifest.local_path(source), manifest.local_path(output).resolve()
    if not path.exists():
        raise UserError(f"There is no {source}. Check the path.")
    if folder.is_file():
        raise UserError(f"{output} is a file. Name a folder for the result.")
    if path.is_dir() and (inside := sorted(path.glob("*.dict"))):
        raise UserError(f"{source} is a folder. Give the checkpoint, {inside[0].with_suffix('')}.")
    arrays = {} if path.is_dir() else _state_dict(torch_files.load(path))
    if checkpoints.is_checkpoint(arrays):
        styles_file = manifest.local_path(styles) if styles else None
        mode = _given_mode(image_mode, backbone)
        if any((folder / name).exists() for name in (manifest.RUN_RECORD, image_modes.RECORD)):
            raise UserError(f"{output} already holds a run or features. Name a new folder.")
        inputs: outputs.Inputs = [path, f"{path}.opt", f"{path}.dict", backbone, styles]
        names = [manifest.MANIFEST, manifest.INDEX, *map(manifest.weights_file, _TASKS)]
        outputs.check_folder(Folder(folder), names, inputs, overwrite)
        with outputs.filling(folder, inputs, overwrite) as scratch:
            result = checkpoints.convert(path, arrays, scratch, mode, styles_file)
        storage.remove(folder / manifest.INDEX)  # It belonged to the model that was replaced.
    elif backbone or styles:
        raise UserError(f"--backbone and --styles are for a checkpoint, which {source} is not.")
    elif networks.is_network(arrays):
        outputs.check_folder(Folder(folder), [hub.WEIGHTS], [path], overwrite)
        result = networks.convert(path, arrays, folder, _target_mode(image_mode, folder))
    elif path.is_dir() or features.is_features(arrays):
        mode = _target_mode(image_mode or features.mode_in_name(path), folder)
        if mode is None:
            raise UserError(
                f"The name of {source} tells no image mode. Give a folder of features, such as "
                "yfcc_images/resnet152, or name the mode in --image_mode."
            )
        if path.is_dir():
            result = features.convert_folder(path, mode)
        else:
            result = features.convert_dict(path, arrays, mode)
    else:
        raise UserError(
            f"{source} is no TransResNet or image_seq2seq checkpoint, ResNet or dict of features. "
            "Check the path."
        )
    return {**result, "output": str(folder)}


def _state_dict(content: Any) -> dict[str, np.ndarray]:
    """Returns the tensors, out of the wrappers that training scripts put around them."""
    if not isinstance(content, Mapping):
        return {}
    for wrapper in ("model", "state_dict"):
        if isinstance(content.get(wrapper), Mapping):
            return _state_dict(content[wrapper])
    return {
        str(name).removeprefix("module."): value
        for name, value in content.items()
        if isinstance(value, np.ndarray)
    }


def _given_mode(name: str | None, backbone: PathLike | None) -> ImageMode | None:
    if not backbone:
        return ImageMode(name) if name else None
    mode = image_modes.find(str(manifest.local_path(backbone).resolve()))
    if mode is None:
        raise UserError(
            f"{backbone} holds none of ParlAI's features. Convert its cached features, or weights "
            "with --image_mode, into that folder first."
        )
    if name not in (None, mode.name):
        raise UserError(f"{backbone} holds image mode {mode.name}, not {name}. Give one of them.")
    return mode


def _target_mode(name: str | None, folder: Path) -> ImageMode | None:
    """Returns the mode to store in the folder, unless that would change what it means."""
    if (folder / manifest.MANIFEST).exists():
        raise UserError(f"{folder} holds a model. Name another folder.")
    held = image_modes.find(str(folder))
    if held and name not in (None, held.name):
        raise UserError(f"{folder} holds image mode {held.name}, not {name}. Name another folder.")
    if name and not held and (folder / hub.WEIGHTS).exists():
        raise UserError(
            f"{folder} holds an ordinary backbone, whose features are not ParlAI's. "
            "Convert the weights into a new folder with --image_mode."
        )
    return held or (ImageMode(name, folder) if name else None)
