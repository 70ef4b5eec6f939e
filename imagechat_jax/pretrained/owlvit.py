"""OWL-ViT, an open-vocabulary detector: CLIP's two towers, with a box and a class for each patch.

Modules are named as in transformers, so that `owlvit_files` can find each tensor by its path.
"""

import dataclasses
import functools
from typing import Any

import einops
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import struct
from jax import lax

from imagechat_jax.pretrained import linear, stack

MEAN, STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)

_Dense = functools.partial(linear.Linear, use_bias=True)


@dataclasses.dataclass(frozen=True)
class Sizes:
    """One tower's sizes. The names are config.json's. A tower uses two of the last four."""

    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    layer_norm_eps: float = 1e-5
    image_size: int = 768
    patch_size: int = 32
    vocab_size: int = 49408
    max_position_embeddings: int = 16


@struct.dataclass
class Detections:
    """What each of a photo's P patches detects.

    Attributes:
      boxes: [P, 4], x0, y0, x1, y1 as shares of the photo's sides. They may pass its edges.
      vectors: [P, D], of unit length, to be compared with those of texts.
      shift: [P], added to the cosine.
      scale: [P], which makes that sum a logit.
    """

    boxes: Any
    vectors: Any
    shift: Any
    scale: Any

    def logits(self, texts: np.ndarray) -> np.ndarray:
        """Returns [P, N] for the unit vectors [N, D] of texts."""
        cosines = self.vectors.astype(np.float32) @ texts.T
        return (cosines + self.shift[:, None]) * self.scale[:, None]


class Block(nn.Module):
    sizes: Sizes

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None) -> jax.Array:
        width, heads = self.sizes.hidden_size, self.sizes.num_attention_heads
        y = _norm(self.sizes, "layer_norm1")(x)
        projected = [_Dense(width, name=f"self_attn.{name}_proj")(y) for name in "qkv"]
        by_head = [einops.rearrange(p, "t (h k) -> h t k", h=heads) for p in projected]
        # One head's scores fit a CPU's cache; all twelve heads' do not.
        read = lax.map(lambda head: _attend(mask, *head), by_head)
        x += _Dense(width, name="self_attn.out_proj")(einops.rearrange(read, "h t k -> t (h k)"))
        y = _norm(self.sizes, "layer_norm2")(x)
        y = _Dense(self.sizes.intermediate_size, name="mlp.fc1")(y)
        return x + _Dense(width, name="mlp.fc2")(y * nn.sigmoid(1.702 * y))  # CLIP's GELU.


class ImageTower(nn.Module):
    """Maps one photo's uint8 pixels [side, side, 3] to `Detections` whose vectors have `width`."""

    sizes: Sizes
    width: int

    @nn.compact
    def __call__(self, pixels: jax.Array) -> Detections:
        patch, hidden = self.sizes.patch_size, self.sizes.hidden_size
        x = (pixels / 255 - jnp.array(MEAN)) / jnp.array(STD)
        x = einops.rearrange(x, "(h y) (w x) c -> (h w) (c y x)", y=patch, x=patch)
        x = linear.Linear(hidden, name="patches")(x)
        x = jnp.concatenate([self.param("class_token", nn.initializers.zeros, (hidden,))[None], x])
        x += self.param("positions", nn.initializers.zeros, x.shape)
        x = _layers(self, _norm(self.sizes, "pre_layernorm")(x), None)
        x = _norm(self.sizes, "post_layernorm")(x)
        x = _norm(self.sizes, "layer_norm")(x[1:] * x[:1])

        y = x
        for n in range(2):
            y = nn.gelu(_Dense(hidden, name=f"box_head.dense{n}")(y), approximate=False)
        y = _Dense(4, name="box_head.dense2")(y) + _box_bias(self.sizes.image_size // patch)
        centres, sides = jnp.split(nn.sigmoid(y), 2, axis=1)
        return Detections(
            boxes=jnp.concatenate([centres - sides / 2, centres + sides / 2], axis=1),
            vectors=_unit(_Dense(self.width, name="class_head.dense0")(x)),
            shift=_Dense(1, name="class_head.logit_shift")(x)[:, 0],
            scale=nn.elu(_Dense(1, name="class_head.logit_scale")(x)[:, 0]) + 1,
        )


class TextTower(nn.Module):
    """Gives a unit vector [T, D] at each of T tokens. A text's is the one at its end token.

    It takes the tokens' embeddings [T, D], their positions [T], and a mask [T, T] of the tokens
    that each one reads. So texts need no padding, and those that start alike share that start.
    """

    sizes: Sizes

    @nn.compact
    def __call__(self, x: jax.Array, positions: jax.Array, mask: jax.Array) -> jax.Array:
        shape = (self.sizes.max_position_embeddings, self.sizes.hidden_size)
        x += self.param("positions", nn.initializers.zeros, shape)[positions]
        x = _norm(self.sizes, "final_layer_norm")(_layers(self, x, mask))
        return _unit(linear.Linear(self.sizes.hidden_size, name="text_projection")(x))


def _layers(tower: ImageTower | TextTower, x: jax.Array, mask: jax.Array | None) -> jax.Array:
    block, count = Block(tower.sizes, parent=None), tower.sizes.num_hidden_layers

    def layer(x: jax.Array, params: Any, _: None) -> Any:
        return block.apply({"params": params}, x, mask), None

    return stack.run(layer, x, stack.parameters(tower, block, count, x, mask), range(count))[0]


def _attend(mask: Any, queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
    scores = jnp.einsum("tk,sk->ts", queries * keys.shape[-1] ** -0.5, keys)
    return nn.softmax(scores, where=mask) @ values


def _box_bias(cells: int) -> np.ndarray:
    """Each patch's box starts out with the patch's size, centred on its far corner."""
    y, x = np.mgrid[1 : cells + 1, 1 : cells + 1].reshape(2, -1) / cells
    box = np.stack([x, y, *np.full((2, cells**2), 1 / cells)], axis=1)
    return np.log(box + 1e-4) - np.log1p(1e-4 - box)


def _norm(sizes: Sizes, name: str) -> nn.Module:
    return nn.LayerNorm(sizes.layer_norm_eps, use_fast_variance=False, name=name)


def _unit(x: jax.Array) -> jax.Array:
    return x / (jnp.linalg.norm(x, axis=-1, keepdims=True) + 1e-6)
