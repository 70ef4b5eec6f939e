"""Both towers of SigLIP, as published for transformers."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import einops
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from imagechat_jax.nn.layers import Dense
from imagechat_jax.nn.transformer import Attention
from imagechat_jax.pretrained import hub

Weights = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Sizes:
    """One tower's sizes. The names and defaults are those of its config.json."""

    hidden_size: int = 768
    intermediate_size: int = 3072
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    patch_size: int = 16
    image_size: int = 224
    vocab_size: int = 32000
    max_position_embeddings: int = 64


class FeedForward(nn.Module):
    """A residual feed-forward block with its norm in front."""

    inner: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        y = nn.gelu(Dense(self.inner, name="up")(nn.LayerNorm(name="norm")(x)))
        return x + Dense(x.shape[-1], name="down")(y)


class Layers(nn.Module):
    sizes: Sizes
    lora_rank: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width, heads = self.sizes.hidden_size, self.sizes.num_attention_heads
        for n in range(self.sizes.num_hidden_layers):
            y = nn.LayerNorm(name=f"norm{n}")(x)
            x += Attention(width, heads, lora_rank=self.lora_rank, name=f"attention{n}")(y, y)
            x = FeedForward(self.sizes.intermediate_size, name=f"feed_forward{n}")(x)
        return nn.LayerNorm(name="final_norm")(x)


class ImageTower(nn.Module):
    """Maps uint8 pixels [B, height, width, 3] to `pooled` [B, D] and the patch map `grid`."""

    sizes: Sizes
    lora_rank: int = 0

    @nn.compact
    def __call__(self, pixels: jax.Array) -> dict[str, jax.Array]:
        patch, width = self.sizes.patch_size, self.sizes.hidden_size
        side = pixels.shape[1] // patch * patch  # As the published convolution drops the rest.
        pixels = pixels[:, :side, :side]
        x = einops.rearrange(
            pixels / 127.5 - 1, "b (h y) (w x) c -> b (h w) (y x c)", y=patch, x=patch
        )
        x = Dense(width, name="patches")(x)
        x += self.param("positions", nn.initializers.normal(0.02), x.shape[1:])
        x = Layers(self.sizes, self.lora_rank, name="layers")(x)

        probe = self.param("probe", nn.initializers.normal(0.02), (1, 1, width))
        probe = jnp.broadcast_to(probe, (len(x), 1, width))
        pooled = Attention(width, self.sizes.num_attention_heads, name="pool")(probe, x)
        pooled = FeedForward(self.sizes.intermediate_size, name="pool_feed_forward")(pooled)
        grid = einops.rearrange(x, "b (h w) d -> b h w d", h=pixels.shape[1] // patch)
        return {"pooled": pooled[:, 0], "grid": grid}


class TextTower(nn.Module):
    """Maps ids [B, 64] to vectors [B, D]. It was trained attending to its padding."""

    sizes: Sizes
    lora_rank: int = 0

    @nn.compact
    def __call__(self, ids: jax.Array) -> jax.Array:
        width = self.sizes.hidden_size
        x = nn.Embed(self.sizes.vocab_size, width, name="tokens")(ids)
        x += self.param("positions", nn.initializers.normal(0.02), x.shape[1:])
        x = Layers(self.sizes, self.lora_rank, name="layers")(x)
        return Dense(width, name="head")(x[:, -1])


def _feed_forward(weights: Weights, name: str, norm: str) -> dict[str, Any]:
    return {
        "norm": hub.norm(weights, f"{name}.{norm}"),
        "up": hub.dense(weights, f"{name}.mlp.fc1"),
        "down": hub.dense(weights, f"{name}.mlp.fc2"),
    }


def _layers(weights: Weights, sizes: Sizes, final_norm: str) -> dict[str, Any]:
    params: dict[str, Any] = {"final_norm": hub.norm(weights, final_norm)}
    for n in range(sizes.num_hidden_layers):
        name = f"encoder.layers.{n}"
        params[f"norm{n}"] = hub.norm(weights, f"{name}.layer_norm1")
        params[f"attention{n}"] = {
            ours: hub.dense(weights, f"{name}.self_attn.{theirs}_proj")
            for ours, theirs in {"query": "q", "key": "k", "value": "v", "out": "out"}.items()
        }
        params[f"feed_forward{n}"] = _feed_forward(weights, name, "layer_norm2")
    return params


def image_params(weights: Weights, sizes: Sizes) -> dict[str, Any]:
    """Converts the tensors under `vision_model.`."""
    kernels = np.split(weights["head.attention.in_proj_weight"], 3)
    biases = np.split(weights["head.attention.in_proj_bias"], 3)
    pool = {
        name: {"kernel": kernel.T, "bias": bias}
        for name, kernel, bias in zip(("query", "key", "value"), kernels, biases, strict=True)
    }
    patches = weights["embeddings.patch_embedding.weight"]
    return {
        "patches": {
            "kernel": einops.rearrange(patches, "d c y x -> (y x c) d"),
            "bias": weights["embeddings.patch_embedding.bias"],
        },
        "positions": weights["embeddings.position_embedding.weight"],
        "layers": _layers(weights, sizes, "post_layernorm"),
        "probe": weights["head.probe"],
        "pool": {**pool, "out": hub.dense(weights, "head.attention.out_proj")},
        "pool_feed_forward": _feed_forward(weights, "head", "layernorm"),
    }


def text_params(weights: Weights, sizes: Sizes) -> dict[str, Any]:
    """Converts the tensors under `text_model.`."""
    return {
        "tokens": {"embedding": weights["embeddings.token_embedding.weight"]},
        "positions": weights["embeddings.position_embedding.weight"],
        "layers": _layers(weights, sizes, "final_layer_norm"),
        "head": hub.dense(weights, "head"),
    }
