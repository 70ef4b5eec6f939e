"""Multi-head attention."""

import einops
import jax
import jax.numpy as jnp
from flax import linen as nn

from imagechat_jax.models.lora import Dense


class Attention(nn.Module):
    heads: int
    lora_rank: int = 0

    @nn.compact
    def __call__(self, x: jax.Array, memory: jax.Array) -> jax.Array:
        width = x.shape[-1]
        split = lambda y: einops.rearrange(y, "b t (n k) -> b n t k", n=self.heads)
        q = split(Dense(width, name="query")(x))
        k = split(Dense(width, name="key")(memory))
        v = split(Dense(width, name="value")(memory))
        w = nn.softmax(jnp.einsum("bntk,bnsk->bnts", q * q.shape[-1] ** -0.5, k))
        y = einops.rearrange(jnp.einsum("bnts,bnsk->bntk", w, v), "b n t k -> b t (n k)")
        return Dense(width, name="out")(y)
