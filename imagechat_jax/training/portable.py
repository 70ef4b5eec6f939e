"""Taking local paths out of a manifest: before it is shared, and again when it is downloaded."""

import copy
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from imagechat_jax import registry
from imagechat_jax.core import storage

HUB_NAME = re.compile(r"(?:hf://)?(\w[\w.-]*/\w[\w.-]*)(?:@\w[\w./-]*)?")

_NETWORKS = (".backbone.name", ".sentences.name", ".model.base", ".model.detector")
_DATA = (".data.source", ".data.images", ".data.mixture", ".init.model")
_NO_PATH = re.compile(rf"synthetic|starter:\w+|(?=hf://){HUB_NAME.pattern}")
_PATH = re.compile(r"/.|(?:~\w*|\.\.?|[A-Za-z]:|\\)[/\\].|(?!hf:)\w+://")

_log = logging.getLogger(__name__)


class Network(NamedTuple):
    """A place where a manifest names a pretrained network."""

    holder: dict[str, Any]
    key: str
    weights: str = ""  # Their digest, in a part's record. A config has none.

    @property
    def name(self) -> str:
        return str(self.holder[self.key])

    @property
    def is_local(self) -> bool:
        """Whether opening it here would read a folder, or try to."""
        name = self.name
        if not name or (self.key, name) == ("base", "tiny") or registry.has("encoder", name):
            return False
        is_name = HUB_NAME.fullmatch(name) or re.fullmatch(r"(?:parlai:)?[\w-]+", name)
        return not is_name or os.path.isdir(storage.user_path(name))


def networks(stored: Mapping[str, Any]) -> Iterator[Network]:
    """Yields the parts' records, and then the config's fields."""
    for entry in stored["parts"].values():
        if isinstance((assets := entry["assets"]).get("base"), str):
            yield Network(assets, "base", assets.get("weights", ""))
        for holder, key, _ in fields(assets):
            if key == "name" and ("identity" in holder or is_path(holder[key])):
                yield Network(holder, key, holder.get("identity", {}).get("weights", ""))
    for holder, key, dotted in fields(stored["config"]):
        if dotted.endswith(_NETWORKS):
            yield Network(holder, key)


def without_paths(stored: Mapping[str, Any], rename: Callable[[Network], str]) -> dict[str, Any]:
    """Returns a copy in which paths are empty. The model needs its networks, so `rename` them."""
    stored = copy.deepcopy(dict(stored))
    renamed: dict[str, str] = {}
    for network in [network for network in networks(stored) if network.is_local]:
        if network.weights.startswith("parlai:"):  # The mode's name stands in for its folder.
            renamed[network.name] = network.weights
        elif network.weights or network.name not in renamed:
            renamed[network.name] = rename(network)
        network.holder[network.key] = renamed[network.name]
    for holder, key, dotted in fields(stored["config"]):
        value, is_data = holder[key], dotted.endswith(_DATA)
        if is_data and not _NO_PATH.fullmatch(str(value)):
            holder[key] = type(value)()
        elif is_path(value):  # A plug-in's, which it may need.
            _log.warning("config%s is a local path, so it is left empty.", dotted)
            holder[key] = type(value)()
    return stored


def is_path(value: Any) -> bool:
    """Whether a value is spelled as a path or an address, or is a list that holds one."""
    if isinstance(value, list):
        return any(map(is_path, value))
    return isinstance(value, str) and bool(_PATH.match(value))


def fields(value: Any, dotted: str = "") -> Iterator[tuple[dict[str, Any], str, str]]:
    """Yields each field at any depth: what holds it, its key and its dotted name."""
    if isinstance(value, dict):
        for key, inner in list(value.items()):
            yield value, key, f"{dotted}.{key}"
            yield from fields(inner, f"{dotted}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from fields(inner, dotted)
