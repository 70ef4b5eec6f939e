"""--precision and --tiled, which change how a vision-language model runs."""

from typing import TYPE_CHECKING

from absl import flags

if TYPE_CHECKING:
    from imagechat_jax.training.model_folder import ModelFolder


def define(values: flags.FlagValues) -> None:
    summary = "Of a vision-language model: int8 (the default on a CPU), bfloat16 or float32."
    flags.DEFINE_string("precision", None, summary, values)
    summary = "Show a vision-language model up to 17 tiles of a photo. Slow, but reads small text."
    flags.DEFINE_bool("tiled", False, summary, values)


def load(model: str, values: flags.FlagValues) -> "ModelFolder":
    from imagechat_jax.training.model_folder import load_model

    return load_model(model, precision=values.precision, tiled=values.tiled)
