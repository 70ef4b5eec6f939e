"""Checks on a config's values, so that a mistake is reported before any work starts."""

import difflib
import math
import os
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from imagechat_jax.errors import UserError

# Each is keyed by the end of a field's path.
_CHOICES = {
    ".missing_photos": ("mask", "skip", "refuse"),
    ".init.weights": ("all", "reply_encoder"),
    ".text.pattern": ("words", "parlai"),
    ".preprocessing": ("published", "fixed"),
    ".tuning": ("frozen", "lora", "weights", "full"),
    ".optimizer": ("adam", "rmsprop", "sgd"),
    ".schedule": ("constant", "linear", "exponential"),
    ".sharding": ("data", "full"),
    ".dtype": ("float32", "bfloat16"),
}
_POSITIVE = (
    *(".batch_size", ".epochs", ".checkpoint_every", ".log_every", ".width", ".heads"),
    *(".feed_forward", ".photo_layers", ".max_tokens", ".history_turns", ".history_tokens"),
    *(".decoder_layers", ".accumulate"),
)
_PATHS = (".source", ".images", ".init.model", ".backbone.name", ".sentences.name")


def flatten(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """Returns each field's value by its dotted name."""
    return {
        f"{name}.{rest}" if rest else name: leaf
        for name, value in config.items()
        for rest, leaf in (
            flatten(value) if isinstance(value, ConfigDict | Mapping) else {"": value}
        ).items()
    }


def check_name(name: str, config: ConfigDict) -> None:
    if name not in (known := flatten(config)):
        nearest = difflib.get_close_matches(name, known, cutoff=0.3)
        raise UserError(f"The config has no field {name}. Nearest: {', '.join(nearest)}.")


def check_fields(config: ConfigDict, like: ConfigDict) -> None:
    """Checks the fields that `like`, a preset, has too. A plug-in's own may hold anything."""
    fields, known = flatten(config), flatten(like)
    for name, value in fields.items():
        if name not in known:
            continue
        if remedy := _remedy(f".{name}", value):
            raise UserError(f"config.{name} is {value!r}. Make it {remedy}.")
        width = fields.get(name.removesuffix("heads") + "width")
        if name.endswith(".heads") and width and width % value:
            raise UserError(f"config.{name} is {value}. Make it divide the width, {width}.")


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
    """Makes paths absolute in place. A name that is no folder, such as a hub model's, stays."""
    for name, value in flatten(config).items():
        is_path = f".{name}".endswith(_PATHS) and value and value != "synthetic"
        if is_path and os.path.isdir(folder := os.path.expanduser(value)):
            config.update_from_flattened_dict({name: os.path.realpath(folder)})
