"""BERT-style sentence encoders such as MiniLM, as published for transformers."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Literal

import jax
import numpy as np
from flax import linen as nn

from imagechat_jax.data.packing import PackedTokens
from imagechat_jax.nn.layers import Dense
from imagechat_jax.nn.transformer import Attention
from imagechat_jax.pretrained import hub

# By their names in transformers, and in sentence-transformers' Dense modules.
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu": functools.partial(nn.gelu, approximate=False),
    "gelu_new": nn.gelu,
    "gelu_pytorch_tanh": nn.gelu,
    "relu": nn.relu,
}
HEAD_ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "Identity": lambda x: x,
    "Tanh": nn.tanh,
}


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The names and defaults are those of config.json."""

    hidden_size: int = 768
    intermediate_size: int = 3072
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    vocab_size: int = 30522
    max_position_embeddings: int = 512
    layer_norm_eps: float = 1e-12
    hidden_act: str = "gelu"


class Bert(nn.Module):
    """Maps ids [B, T], padded with 0, to the pooled last layer [B, D]."""

    sizes: Sizes
    lora_rank: int = 0
    pooling: Literal["mean", "cls"] = "mean"
    heads: tuple[tuple[int, str], ...] = ()  # The width and activation of layers after pooling.

    @nn.compact
    def __call__(self, ids: jax.Array, indices: jax.Array | None = None) -> jax.Array:
        sizes, width = self.sizes, self.sizes.hidden_size

        def norm(name: str) -> nn.Module:
            return nn.LayerNorm(sizes.layer_norm_eps, name=name)

        tokens = PackedTokens.pack(ids, indices)
        x = nn.Embed(sizes.vocab_size, width, name="tokens")(tokens.ids)
        x += nn.Embed(sizes.max_position_embeddings, width, name="positions")(tokens.positions)
        x = norm("norm")(x)
        mask = tokens.segment_mask(tokens, tokens.is_real)
        for n in range(sizes.num_hidden_layers):
            attention = Attention(
                width, sizes.num_attention_heads, lora_rank=self.lora_rank, name=f"attention{n}"
            )
            x = norm(f"attention_norm{n}")(x + attention(x, x, mask))
            y = ACTIVATIONS[sizes.hidden_act](Dense(sizes.intermediate_size, name=f"up{n}")(x))
            x = norm(f"output_norm{n}")(x + Dense(width, name=f"down{n}")(y))
        counted = tokens.is_real & ((tokens.positions == 0) | (self.pooling == "mean"))
        x = tokens.mean_by_text(x, counted, len(ids))
        for n, (features, activation) in enumerate(self.heads):
            x = HEAD_ACTIVATIONS[activation](Dense(features, name=f"head{n}")(x))
        return x


def params(published: Mapping[str, np.ndarray], sizes: Sizes) -> dict[str, Any]:
    # The original BERT files put the encoder under `bert.` and use TensorFlow's names for norms.
    weights = {
        name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): value
        for name, value in published.items()
    }
    # Every text is of the first type, so that type's vector folds into the positions.
    first_type = weights["embeddings.token_type_embeddings.weight"][0]
    layers: dict[str, Any] = {
        "tokens": {"embedding": weights["embeddings.word_embeddings.weight"]},
        "positions": {"embedding": weights["embeddings.position_embeddings.weight"] + first_type},
        "norm": hub.norm(weights, "embeddings.LayerNorm"),
    }
    for n in range(sizes.num_hidden_layers):
        name = f"encoder.layer.{n}"
        layers[f"attention{n}"] = {
            k: hub.dense(weights, f"{name}.attention.self.{k}") for k in ("query", "key", "value")
        } | {"out": hub.dense(weights, f"{name}.attention.output.dense")}
        layers[f"attention_norm{n}"] = hub.norm(weights, f"{name}.attention.output.LayerNorm")
        layers[f"up{n}"] = hub.dense(weights, f"{name}.intermediate.dense")
        layers[f"down{n}"] = hub.dense(weights, f"{name}.output.dense")
        layers[f"output_norm{n}"] = hub.norm(weights, f"{name}.output.LayerNorm")
    return layers
