"""The paper's pre-training: next-utterance retrieval on text-only dialogues.

Start another model from the result with `config.init.model=DIR` and
`config.init.weights=reply_encoder`.
"""

from ml_collections import ConfigDict

from imagechat_jax.core import sections
from imagechat_jax.systems.retrieval import presets

_TEXT_ONLY = {"task": "pretrain", "inputs.photo": False, "inputs.style": False, "index_replies": 0}


def paper() -> ConfigDict:
    """Fits `retrieval:paper` and `generative:paper`."""
    return sections.changed(presets.paper(), _TEXT_ONLY)


def small() -> ConfigDict:
    """Fits `retrieval:small`."""
    return sections.changed(presets.small(), {**_TEXT_ONLY, "train.epochs": 2.0})


def small_generative() -> ConfigDict:
    """Fits `generative:small`."""
    changes = {"model.width": 128, "model.word_weights": False, "model.word_dropout": 0.05}
    return sections.changed(
        small(), {**sections.SMALL_TRANSFORMER, **changes, "train.warmup": 0.05}
    )


def smoke() -> ConfigDict:
    """Fits both smoke models."""
    return sections.changed(presets.smoke(), {**_TEXT_ONLY, "model.word_weights": False})


def get_config(variant: str = "small") -> ConfigDict:
    variants = {
        "paper": paper,
        "small": small,
        "small_generative": small_generative,
        "smoke": smoke,
    }
    return sections.choose(variants, variant)
