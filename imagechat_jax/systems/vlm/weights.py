"""The parameters that inference runs on: the base, with what was tuned folded in."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from imagechat_jax.core import caches, progress, storage
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import hub, linear, llama, smolvlm, smolvlm_files

_ROUNDING = 1  # The version of `linear.quantise`, which keys the cache.


def read(
    source: str,
    config: smolvlm.Config,
    part: str,
    precision: str,
    tuned: Mapping[str, Any],
    lora: llama.Lora | None,
) -> dict[str, Any]:
    """Returns the "tower" or the "decoder" in host memory. Only the decoder has an 8-bit form."""
    tuned = {part: tuned.get(part, {})}
    leaves = _leaves(source, config, part, tuned, lora)
    if precision == "int8" and part == "decoder":
        key = storage.digest(_ROUNDING, hub.weights_digest(source), _digest(tuned), repr(lora))
        folder = caches.folder(storage.cache_dir("vlm_int8") / key, lambda to: _write(to, leaves))
        flat = {tuple(f.stem.split(".")): np.load(f, mmap_mode="r") for f in folder.glob("*.npy")}
    else:
        # On a CPU, slicing a stack of bfloat16 widens all of it first.
        uses_bfloat16 = precision == "bfloat16" and jax.default_backend() != "cpu"
        flat = {
            path: leaf.astype(jnp.bfloat16) if uses_bfloat16 and path[-1] == "kernel" else leaf
            for path, leaf in leaves
        }
    return jax.tree.map(np.asarray, traverse_util.unflatten_dict(flat)[part])


def _leaves(
    source: str,
    config: smolvlm.Config,
    part: str,
    tuned: Mapping[str, Any],
    lora: llama.Lora | None,
) -> Iterator[tuple[smolvlm_files.Path, np.ndarray]]:
    replaced, shapes = traverse_util.flatten_dict(tuned), smolvlm_files.shapes(config, part)
    for path, leaf in replaced.items():
        if not smolvlm.is_lora(path) and shapes.get(path) != leaf.shape:
            raise UserError(
                f"The tuned {'/'.join(path)} has no match in {source}. "
                "Name the base model that was tuned."
            )
    for path, leaf in smolvlm_files.read_leaves(source, config, part):
        if path in replaced:
            leaf[...] = replaced[path]
        if lora and part == "decoder":
            smolvlm_files.add_update(path, leaf, tuned[part]["lora"], lora)
        yield path, leaf


def _write(folder: Path, leaves: Iterator[tuple[smolvlm_files.Path, np.ndarray]]) -> None:
    for path, leaf in progress.bar("Making 8-bit weights, once", leaves, unit=" arrays"):
        if path[-1] == "kernel":
            leaf, scale = linear.quantise(leaf)
            np.save(folder / ".".join((*path[:-1], "scale.npy")), scale)
        np.save(folder / ".".join((*path, "npy")), leaf)


def _digest(tuned: Mapping[str, Any]) -> str:
    digest = hashlib.sha256()
    for path, leaf in sorted(traverse_util.flatten_dict(tuned).items()):
        digest.update(repr(path).encode())
        digest.update(np.ascontiguousarray(leaf, np.float32).data)
    return digest.hexdigest()
