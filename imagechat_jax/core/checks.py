"""Checks on a config's values, so that a slip is named before any work starts."""

import math
import os
from collections.abc import Iterator
from typing import Any

from ml_collections import ConfigDict

from imagechat_jax.errors import UserError

# Each is keyed by the end of a field's path.
_CHOICES = {
    ".missing_photos": ("mask", "skip", "refuse"),
    ".init.weights": ("all", "reply_encoder"),
    ".text.pattern": ("words", "parlai"),
    ".combiner": ("sum", "attention"),
    ".tuning": ("frozen", "lora", "weights", "full"),
    ".optimizer": ("adam", "rmsprop", "sgd"),
    ".schedule": ("constant", "linear", "exponential"),
    ".sharding": ("data", "full"),
    ".dtype": ("float32", "bfloat16"),
}
_POSITIVE = (
    *(".batch_size", ".epochs", ".checkpoint_every", ".log_every", ".width", ".heads"),
    *(".feed_forward", ".photo_layers", ".max_tokens", ".history_turns", ".history_tokens"),
    ".decoder_layers",
)
_PATHS = (".source", ".images", ".init.model", ".backbone.name", ".sentences.name")


def _fields(config: ConfigDict, path: str = "config") -> Iterator[tuple[str, ConfigDict, str, Any]]:
    for name, value in config.items():
        if isinstance(value, ConfigDict):
            yield from _fields(value, f"{path}.{name}")
        else:
            yield f"{path}.{name}", config, name, value


def check(config: ConfigDict) -> None:
    if "index_replies" in config and config.train.batch_size == 1:
        raise UserError(
            "config.train.batch_size is 1, but a batch's other replies are its negatives. "
            "Make it 2 or more; the paper's is 500."
        )
    for path, section, name, value in _fields(config):
        if remedy := _remedy(path, value):
            raise UserError(f"{path} is {value!r}. Make it {remedy}.")
        if name == "heads" and section.get("width", value) % value:
            raise UserError(f"{path} is {value}. Make it divide the width, {section.width}.")
        if name == "combiner" and value == "attention" and section.width % section.attention.heads:
            raise UserError(f"Make config.model.attention.heads divide the width, {section.width}.")


def _remedy(path: str, value: Any) -> str | None:
    for ending, choices in _CHOICES.items():
        if path.endswith(ending) and value not in choices:
            return f"one of {', '.join(choices)}"
    if not isinstance(value, int | float):
        return None
    if path.endswith(_POSITIVE) and not value > 0:
        return "above 0"
    if path.endswith(".seed") and not 0 <= value < 2**31:
        return f"from 0 to {2**31 - 1}"
    if path.endswith(("dropout", ".warmup")) and not 0 <= value < 1:
        return "at least 0 and below 1"
    return None if 0 <= value < math.inf else "finite and at least 0"


def make_paths_absolute(config: ConfigDict) -> None:
    """Names that are no folder, such as a hub model's, stay as they are."""
    for path, section, name, value in _fields(config):
        is_path = path.endswith(_PATHS) and value and value != "synthetic"
        if is_path and os.path.isdir(folder := os.path.expanduser(value)):
            section[name] = os.path.realpath(folder)
