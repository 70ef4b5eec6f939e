"""Finding pretrained files in a folder or on the Hugging Face hub."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import safetensors

from imagechat_jax import storage
from imagechat_jax.errors import UserError
from imagechat_jax.presets.common import MINILM, SIGLIP

WEIGHTS = "model.safetensors"

# The starters refuse any other weights, so a later upload must not reach them.
_REVISIONS = {
    SIGLIP: "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    MINILM: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}

Sizes = TypeVar("Sizes")


def locate(source: str, filename: str) -> Path:
    """Returns a model's file. A hub file that is already cached needs no network."""
    folder = storage.user_path(source)
    if folder.is_dir():
        if not (folder / filename).is_file():
            raise UserError(f"{folder} holds no {filename}. Name a folder that does.")
        return folder / filename
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        raise UserError(f"{source!r} is neither a folder nor a hub name such as owner/model.")

    import huggingface_hub  # Slow to import, and local folders do without it.

    revision = _REVISIONS.get(source)
    cached = huggingface_hub.try_to_load_from_cache(source, filename, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(source, filename, revision=revision))
    except Exception as error:  # The hub's errors share no base class with its client's.
        raise UserError(
            f"Could not fetch {filename} of {source} from huggingface.co "
            f"({type(error).__name__}). Check the name and the connection. It is needed once; "
            "a machine that is offline can use a copy of the Hugging Face cache, named by HF_HOME."
        ) from None


@functools.cache
def weights_digest(source: str) -> str:
    return storage.file_digest(locate(source, WEIGHTS))


def check_weights(source: str, expected: str) -> None:
    """Refuses weights other than those that a model was trained on."""
    if (found := weights_digest(source)) != expected:
        raise UserError(
            f"The model was trained on features of other weights than {source} holds now "
            f"(SHA-256 {expected[:12]}, not {found[:12]}). Restore those weights, or train again."
        )


def sizes(kind: type[Sizes], config: Mapping[str, Any]) -> Sizes:
    """Returns a dataclass filled from a config.json, which leaves out default values."""
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: config[name] for name in names & config.keys()})


@contextlib.contextmanager
def _open_weights(source: str) -> Iterator[Any]:
    path = locate(source, WEIGHTS)
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Delete it and fetch it again.") from None


def has_tensor(source: str, name: str) -> bool:
    with _open_weights(source) as file:
        return name in set(file.keys())


def read_weights(source: str, prefix: str = "") -> dict[str, np.ndarray]:
    """Returns the tensors whose names start with `prefix`, without it, as float32."""
    with _open_weights(source) as file:
        names = [name for name in list(file.keys()) if name.startswith(prefix)]
        return {
            name.removeprefix(prefix): file.get_tensor(name).astype(np.float32, copy=False)
            for name in names
        }


def dense(weights: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    """Returns a PyTorch linear layer as Flax parameters."""
    return {"kernel": weights[f"{name}.weight"].T, "bias": weights[f"{name}.bias"]}


def norm(weights: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    """Returns a PyTorch layer norm as Flax parameters."""
    return {"scale": weights[f"{name}.weight"], "bias": weights[f"{name}.bias"]}


def same_shapes(first: Any, second: Any) -> bool:
    return bool(jax.tree.map(np.shape, first) == jax.tree.map(np.shape, second))
