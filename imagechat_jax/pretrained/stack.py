"""Running one block many times, over parameters stacked on a first axis of layers."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import lax

from imagechat_jax.pretrained.linear import PRODUCT

Layer = Callable[[jax.Array, Any, Any], tuple[jax.Array, Any]]


def parameters(parent: nn.Module, block: nn.Module, count: int, *example: Any) -> Any:
    """Declares the parent's `blocks`. Unlike `nn.scan`, this lets LoRA cover only some layers."""

    def init() -> Any:
        keys = jax.random.split(parent.make_rng("params"), count)
        return jax.vmap(lambda key: block.init(key, *example)["params"])(keys)

    return parent.variable("params", "blocks", init).value


def run(
    layer: Layer, x: jax.Array, blocks: Any, layers: range, extras: Any = None, remat: bool = True
) -> tuple[jax.Array, Any]:
    """Applies `layer(x, parameters, extra) -> (x, output)` in turn, and stacks the outputs.

    Args:
      layer: One block.
      x: The first one's input.
      blocks: The stacked parameters of all layers.
      layers: Which of them to run.
      extras: A tree of arrays with one entry for each of `layers`.
      remat: Whether the backward pass repeats the linear layers too, or keeps their outputs.
    """
    # Slicing a part of the stack for the scan would copy that part, so it is indexed in place.
    is_whole = len(layers) == len(jax.tree.leaves(blocks)[0])

    def body(x: jax.Array, scanned: tuple) -> tuple[jax.Array, Any]:
        own, extra = scanned
        return layer(x, own if is_whole else pick(blocks, own), extra)

    policy = None if remat else jax.checkpoint_policies.save_only_these_names(PRODUCT)
    scanned = (blocks if is_whole else jnp.array(layers), extras)
    return lax.scan(jax.checkpoint(body, prevent_cse=False, policy=policy), x, scanned)


def pick(stacked: Any, index: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], stacked)
