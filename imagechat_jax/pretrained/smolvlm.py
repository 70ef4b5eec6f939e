"""SmolVLM: a SigLIP tower, a pixel shuffle with a projection, and a Llama decoder.

The parameters are `{"tower": ..., "decoder": ...}`, and each half works without the other.
"""

import dataclasses
import functools
from typing import Any

import einops
import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import struct
from jax import lax

from imagechat_jax.pretrained import linear, llama, stack


@dataclasses.dataclass(frozen=True)
class TowerSizes:
    """The names and defaults are those of config.json's `vision_config`."""

    hidden_size: int = 1152
    intermediate_size: int = 3072
    num_hidden_layers: int = 12
    num_attention_heads: int = 16
    image_size: int = 224
    patch_size: int = 32
    layer_norm_eps: float = 1e-6


@dataclasses.dataclass(frozen=True)
class Config:
    """A model's architecture.

    Attributes:
      tower: The tower's sizes. `image_size` is a tile's side.
      decoder: The decoder's sizes.
      scale_factor: The pixel shuffle joins squares of patches with this side.
      image_token_id: The id that holds a photo token's place.
      longest_edge: A photo is scaled to this before it is cut into tiles.
    """

    tower: TowerSizes
    decoder: llama.Sizes
    scale_factor: int
    image_token_id: int
    longest_edge: int

    @property
    def tokens_per_tile(self) -> int:
        return (self.tower.image_size // self.tower.patch_size // self.scale_factor) ** 2


@struct.dataclass
class Rows:
    """Rows of T tokens, in which conversations lie end to end, or share their start.

    "a b c" and "a b d" are ids [a, b, c, d], positions [0, 1, 2, 2] and ends [4, 4, 3, 4].

    Attributes:
      ids: [B, T].
      ends: [B, T]. A token is read by itself and by those that follow it, up to this place.
      positions: [B, T], from 0 in each conversation.
      is_target: [B, T], the tokens to be predicted: the assistant's.
      photo_tokens: [B, P, D] from `Tower`, one for each of a row's photo places in order, then
        any padding.
    """

    ids: Any
    ends: Any
    positions: Any
    is_target: Any
    photo_tokens: Any


class TowerBlock(nn.Module):
    sizes: TowerSizes
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width, heads = self.sizes.hidden_size, self.sizes.num_attention_heads
        dense = functools.partial(linear.Linear, dtype=self.dtype, use_bias=True)
        y = _norm(self.sizes, "attention_norm")(x)
        projected = [dense(width, name=name)(y) for name in ("q_proj", "k_proj", "v_proj")]
        by_head = [einops.rearrange(p, "b t (h k) -> h b t k", h=heads) for p in projected]
        # One head's scores fit a CPU's cache; all twelve heads' do not.
        read = lax.map(lambda head: _attend(*head), by_head)
        x += dense(width, name="out_proj")(einops.rearrange(read, "h b t k -> b t (h k)"))
        y = dense(self.sizes.intermediate_size, name="fc1")(_norm(self.sizes, "mlp_norm")(x))
        return x + dense(width, name="fc2")(nn.gelu(y))


class Tower(nn.Module):
    """Maps uint8 tiles [N, side, side, 3] to the decoder's inputs [N, tokens_per_tile, D]."""

    config: Config
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, tiles: jax.Array) -> jax.Array:
        sizes, factor = self.config.tower, self.config.scale_factor
        patch, count = sizes.patch_size, sizes.num_hidden_layers
        x = einops.rearrange(
            tiles / 127.5 - 1, "b (h y) (w x) c -> b (h w) (c y x)", y=patch, x=patch
        )
        x = linear.Linear(sizes.hidden_size, self.dtype, use_bias=True, name="patches")(x)
        x += self.param("positions", nn.initializers.normal(0.02), x.shape[1:])
        block = TowerBlock(sizes, self.dtype, parent=None)

        def layer(x: jax.Array, params: Any, _: None) -> Any:
            return block.apply({"params": params}, x), None

        x, _ = stack.run(layer, x, stack.parameters(self, block, count, x), range(count))
        side = sizes.image_size // patch // factor
        shuffle = "b (h y w x) c -> b (h w) (y x c)"
        x = einops.rearrange(_norm(sizes, "norm")(x), shuffle, h=side, y=factor, x=factor)
        return linear.Linear(self.config.decoder.hidden_size, self.dtype, name="projection")(x)


class SmolVLM(nn.Module):
    """The decoder over photo tokens that `Tower` has made. `llama.Decoder` has the attributes."""

    config: Config
    lora: llama.Lora | None = None
    dtype: Any = jnp.float32
    remat: bool = True

    def setup(self) -> None:
        self.decoder = llama.Decoder(self.config.decoder, self.lora, self.dtype, self.remat)

    def __call__(self, rows: Rows) -> jax.Array:
        """Returns each target's log-probability [B, T], and 0 at the other tokens."""
        places = jnp.arange(rows.ids.shape[1])
        previous = (jnp.tril(_mask(rows), -1) * places).max(axis=2)
        before = jax.vmap(lambda states, chosen: states[chosen])(self._states(rows), previous)
        return self.decoder.log_likelihoods(before, rows.ids, rows.is_target & (rows.positions > 0))

    def logits(self, rows: Rows) -> jax.Array:
        """Returns the logits [B, T, V] of the token that follows each."""
        return self.decoder.logits(self._states(rows))

    def _states(self, rows: Rows) -> jax.Array:
        is_photo = rows.ids == self.config.image_token_id
        places = jnp.maximum(jnp.cumsum(is_photo, axis=1) - 1, 0)
        vectors = jax.vmap(lambda tokens, chosen: tokens[chosen])(rows.photo_tokens, places)
        return self.decoder(rows.ids, rows.positions, _mask(rows), inserts=(is_photo, vectors))[0]


def is_lora(path: tuple[str, ...]) -> bool:
    """Whether a parameter belongs to the adapter, and not to the frozen base."""
    return "lora" in path


def _mask(rows: Rows) -> jax.Array:
    return jnp.tril(jnp.arange(rows.ids.shape[1])[:, None] < rows.ends[:, None, :])


def _norm(sizes: TowerSizes, name: str) -> nn.Module:
    return nn.LayerNorm(sizes.layer_norm_eps, use_fast_variance=False, name=name)


def _attend(queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
    scores = jnp.einsum("btk,bsk->bts", queries * keys.shape[-1] ** -0.5, keys)
    weights = jnp.exp(scores - lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
    return jnp.einsum("bts,bsk->btk", weights, values) / weights.sum(axis=-1, keepdims=True)
