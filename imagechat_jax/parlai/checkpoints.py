"""A ParlAI checkpoint, with its `.opt` and `.dict`, as a model folder."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from imagechat_jax import registry
from imagechat_jax.core import configs as core_configs
from imagechat_jax.data import photo_files
from imagechat_jax.errors import UserError
from imagechat_jax.parlai import configs, dictionary, personalities, weights
from imagechat_jax.parlai.options import OptFile
from imagechat_jax.pretrained import backbones, hub, image_modes
from imagechat_jax.pretrained.image_modes import ImageMode
from imagechat_jax.text.styles import STANDARD, Styles
from imagechat_jax.text.vocabulary import Vocabulary
from imagechat_jax.training import model_folder
from imagechat_jax.training.task import TrainedPart

_RETRIEVER_KEY, _GENERATOR_KEY = "additional_layer.lin.weight", "encoder.image_encoder.0.weight"
_NO_FEATURES = ("none", "no_image_model", "raw")  # Under these, a generator sees no photo.


def is_checkpoint(arrays: Mapping[str, Any]) -> bool:
    return _RETRIEVER_KEY in arrays or _GENERATOR_KEY in arrays


def convert(
    source: Path,
    arrays: Mapping[str, np.ndarray],
    output: Path,
    mode: ImageMode | None,
    styles_file: Path | None,
) -> dict[str, Any]:
    options, state = OptFile(Path(f"{source}.opt")), weights.Weights(arrays)
    is_generator = _GENERATOR_KEY in state
    with _naming(source):
        config = (configs.for_generator if is_generator else configs.for_retriever)(options, state)
        table = state["embeddings.weight"]
    if is_generator and not mode and options.get("image_mode", "") in _NO_FEATURES:
        config.inputs.photo = False
    if config.inputs.photo:
        mode = _image_mode(options, mode, state[_first_photo_layer(is_generator)].shape[-1])
        config.backbone.name = str(mode.folder or image_modes.PREFIX + mode.name)
    words = dictionary.read(Path(f"{source}.dict"), options, len(table), is_generator)
    styles_file = styles_file or personalities.locate(source, options)
    styles = _styles(styles_file, state, config.inputs.style and not is_generator)
    backbone = backbones.load(config.backbone.name) if config.inputs.photo else None
    metadata = {
        "vocabulary": words.vocabulary.to_json(),
        "styles": styles,
        "trained_styles": [n for n, name in enumerate(styles) if name],
        "trained_on_photos": config.inputs.photo,
        "backbone": backbone and backbone.describe(),
        **({"constant_reply": _commonest_words(words.vocabulary)} if is_generator else {}),
    }
    with _naming(source):
        core_configs.check(config)
        task = registry.lookup("task", config.task)(config, metadata)
        mapping = weights.generator if is_generator else weights.retriever
        variables = mapping(state, config, words.rows)
        state.check_all_read()
        needed = jax.eval_shape(task.module.init, jax.random.key(0), task.blank_batch(2))
        if not hub.same_shapes(needed, variables):
            raise UserError("its layers' shapes do not fit one another")
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(variables)):
            raise UserError("some of its weights are not finite")
    trained = TrainedPart(task, variables, "", photo_files.marks((), ()))
    model_folder.save_part(output, config, config.task, trained, {"converted_from": source.name})
    return {
        "kind": config.task,
        "words": len(words.vocabulary),
        "styles": len(metadata["trained_styles"]),
        "backbone": config.backbone.name if config.inputs.photo else None,
    }


@contextlib.contextmanager
def _naming(source: Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"Cannot convert {source}: {str(error).removesuffix('.')}.") from None


def _first_photo_layer(is_generator: bool) -> str:
    return _GENERATOR_KEY if is_generator else "image_encoder.0.weight"


def _image_mode(options: OptFile, given: ImageMode | None, width: int) -> ImageMode:
    """Returns the mode that the model was trained on. Any other's features would be noise to it."""
    named = options.get("image_mode", "none")
    if named not in _NO_FEATURES:
        options.require({"image_mode": tuple(image_modes.MODES)})
        if given and given.name != named:
            raise UserError(f"{options.path} says image mode {named}, not {given.name}. Use that.")
    elif given is None:
        raise UserError(
            f"{options.path} does not say which features the model was trained on. Give "
            "--image_mode, which for the released checkpoint is resnet152."
        )
    mode = given or ImageMode(named)
    if mode.width != width:
        raise UserError(
            f"The model takes {width} features of a photo, and {mode.name} gives {mode.width}. "
            "Give the image mode that it was trained with."
        )
    if (options.get("image_size", 256), options.get("image_cropsize", 224)) != (256, 224):
        options.warn("photos will be cut at 256 and 224, so import its cached features.")
    return mode


def _styles(file: Path | None, state: weights.Weights, has_table: bool) -> list[str]:
    if has_table:
        return personalities.for_table(file, len(state["personality_encoder.0.weight"]) - 1)
    return list(Styles(STANDARD).extended(personalities.read(file) if file else ()).names)


def _commonest_words(vocabulary: Vocabulary) -> str:
    """Returns a substitute for the best constant reply, which would need the training data."""
    ranked = sorted(zip(vocabulary.counts, vocabulary.words, strict=True), reverse=True)
    return " ".join([word for _, word in ranked if word.isalpha()][:12])
