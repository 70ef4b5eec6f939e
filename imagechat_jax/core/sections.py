"""The sections that presets share. docs/configs.md explains each field."""

from collections.abc import Callable, Mapping
from typing import Any

from ml_collections import ConfigDict

from imagechat_jax.errors import UserError

RESNET_50 = "timm/resnet50.a1_in1k"
RESNET_152 = "timm/resnet152.tv_in1k"
SIGLIP = "google/siglip-base-patch16-224"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def choose(variants: Mapping[str, Callable[[], ConfigDict]], variant: str) -> ConfigDict:
    if variant not in variants:
        raise UserError(f"There is no variant {variant!r}. Choose from {', '.join(variants)}.")
    return variants[variant]()


def changed(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """Sets fields by their dotted names, which must exist."""
    config.lock().update_from_flattened_dict(changes)
    return config.unlock()


def train_section(**changes: Any) -> ConfigDict:
    defaults = {
        "batch_size": 500,
        "accumulate": 1,  # Slices of a batch, whose gradients are computed in turn.
        "epochs": 100.0,
        "steps": 0,  # If set, it replaces `epochs`.
        "optimizer": "adam",
        "learning_rate": 5e-4,
        "pretrained_rate": 0.03,  # A factor on the rate of pretrained weights that are tuned.
        "schedule": "constant",
        "warmup": 0.0,  # A share of the steps.
        "final_rate_share": 0.1,  # For the exponential schedule.
        "weight_decay": 0.0,
        "clip_norm": 0.0,
        "eval_every": 0,  # 0 is once an epoch.
        "patience": 10,  # Validations without a gain before stopping; 0 never stops.
        "checkpoint_every": 500,
        "pace_checkpoints": True,  # Skips those that would hold training up.
        "log_every": 20,
        "dtype": "float32",
        "sharding": "data",
        "pack": True,
    }
    return changed(ConfigDict(defaults), changes)


def pretrained_section(name: str) -> ConfigDict:
    return ConfigDict(
        {"name": name, "preprocessing": "published", "tuning": "frozen", "lora_rank": 8}
    )


def run_config() -> ConfigDict:
    """The fields that every model has."""
    return ConfigDict(
        {
            "seed": 0,
            "data": {"source": "", "images": "", "missing_photos": "mask"},
            "init": {"model": "", "weights": "all"},
        }
    )


def base_config(task: str, **train: Any) -> ConfigDict:
    """Returns the fields that the trainer needs, for a task of your own to add to.

    Example:
      config = imagechat_jax.base_config("colours", batch_size=32, steps=200)
      config.model = {"width": 64}
    """
    return ConfigDict({**run_config(), "task": task, "train": train_section(**train)})


def dialogue_config(task: str) -> ConfigDict:
    """The paper's inputs and text handling."""
    config = run_config()
    config.task = task
    config.inputs = {"photo": True, "style": True, "history": True}
    config.backbone = pretrained_section(RESNET_152)
    config.text = {
        "pattern": "parlai",
        "lowercase": False,
        "prefix": 0,
        "min_count": 1,
        "max_tokens": 64,
        "history_turns": 2,
        "history_tokens": 128,
    }
    return config


def transformer_section(**changes: Any) -> ConfigDict:
    defaults = {
        "width": 300,
        "layers": 4,
        "heads": 6,
        "feed_forward": 1200,
        "dropout": 0.0,
        "attention_dropout": 0.2,
        "relu_dropout": 0.2,
        "pre_norm": False,
    }
    return changed(ConfigDict(defaults), changes)


SMOKE = {
    "data.source": "synthetic",
    "backbone.name": "toy",
    "text.max_tokens": 24,
    "text.history_tokens": 40,
    "text.prefix": 0,
    "text.min_count": 1,
    "train.batch_size": 64,
    "train.steps": 120,
    "train.eval_every": 40,
    "train.checkpoint_every": 30,
    "train.log_every": 10,
}

SMOKE_TRANSFORMER = {
    "model.encoder.width": 64,
    "model.encoder.layers": 1,
    "model.encoder.heads": 2,
    "model.encoder.feed_forward": 64,
    "model.encoder.pre_norm": True,
}

# The small generator's text handling and encoder, which its pre-training has to match.
SMALL_TRANSFORMER = {
    "text.pattern": "words",
    "text.lowercase": True,
    "text.prefix": 0,
    "text.min_count": 4,
    "text.max_tokens": 48,
    "text.history_tokens": 64,
    "model.encoder.width": 128,
    "model.encoder.layers": 1,
    "model.encoder.heads": 4,
    "model.encoder.feed_forward": 384,
    "model.encoder.dropout": 0.1,
    "model.encoder.attention_dropout": 0.0,
    "model.encoder.relu_dropout": 0.0,
    "model.encoder.pre_norm": True,
}
