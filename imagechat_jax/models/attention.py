"""Multi-head attention, in two halves so that keys and values can be cached."""

import einops
import jax
import jax.numpy as jnp
from flax import linen as nn

from imagechat_jax.losses import MASKED
from imagechat_jax.models.dropout import Dropout
from imagechat_jax.models.lora import Dense

KeysValues = tuple[jax.Array, jax.Array]  # Each [B, N, S, K].


class Attention(nn.Module):
    width: int
    heads: int
    dropout: float = 0.0
    lora_rank: int = 0

    def setup(self) -> None:
        self.query = Dense(self.width, self.lora_rank)
        self.key = Dense(self.width)
        self.value = Dense(self.width, self.lora_rank)
        self.out = Dense(self.width)
        self.drop = Dropout(self.dropout)

    def __call__(self, x: jax.Array, memory: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        return self.attend(x, self.project(memory), mask)

    def project(self, memory: jax.Array) -> KeysValues:
        return self._heads(self.key(memory)), self._heads(self.value(memory))

    def attend(self, x: jax.Array, memory: KeysValues, mask: jax.Array | None) -> jax.Array:
        """Lets `x` [B, T, D] read the memory where `mask` [B, T, S] allows."""
        keys, values = memory
        queries = self._heads(self.query(x)) * keys.shape[-1] ** -0.5
        logits = jnp.einsum("bntk,bnsk->bnts", queries, keys).astype(jnp.float32)
        if mask is not None:
            logits = jnp.where(mask[:, None], logits, MASKED)
        weights = self.drop(nn.softmax(logits)).astype(x.dtype)
        read = jnp.einsum("bnts,bnsk->bntk", weights, values)
        return self.out(einops.rearrange(read, "b n t k -> b t (n k)"))

    def _heads(self, x: jax.Array) -> jax.Array:
        return einops.rearrange(x, "b t (n k) -> b n t k", n=self.heads)
