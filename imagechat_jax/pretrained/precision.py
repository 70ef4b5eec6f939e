"""When the pretrained Transformers multiply in bfloat16."""

import functools
import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from imagechat_jax.errors import UserError

VARIABLE = "IMAGECHAT_FEATURES"


def uses_bfloat16() -> bool:
    chosen = os.environ.get(VARIABLE) or "float32"
    if chosen not in ("float32", "bfloat16"):
        raise UserError(f"${VARIABLE} is {chosen!r}. Make it float32 or bfloat16.")
    return chosen == "bfloat16"


@functools.cache
def has_fast_bfloat16() -> bool:
    """A CPU without its own instructions for bfloat16 products is faster in float32."""
    flags = Path("/proc/cpuinfo")
    return jax.default_backend() != "cpu" or (flags.exists() and "bf16" in flags.read_text())


def cache_suffix() -> str:
    """Returns a suffix for cache keys, so that the two precisions never share features."""
    return "-bfloat16" if uses_bfloat16() else ""


def of_weights(variables: Any) -> Any:
    """Casts the kernels to bfloat16 if that is chosen, which makes `Dense` multiply in it."""
    if not uses_bfloat16():
        return variables
    return jax.tree.map_with_path(
        lambda path, x: x.astype(jnp.bfloat16) if path[-1].key == "kernel" else x, variables
    )
