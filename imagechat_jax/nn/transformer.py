"""Attention and Transformer blocks. With `pre_norm` off, each block is exactly ParlAI's."""

import dataclasses
import functools
from collections.abc import Callable

import einops
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from imagechat_jax.nn.layers import Dense, Dropout
from imagechat_jax.nn.losses import MASKED

KeysValues = tuple[jax.Array, jax.Array]  # Each [B, H, S, K].
_LayerNorm = functools.partial(nn.LayerNorm, epsilon=1e-5)


@dataclasses.dataclass(frozen=True)
class Sizes:
    """A Transformer stack's sizes and dropout rates."""

    width: int
    layers: int
    heads: int
    feed_forward: int
    dropout: float = 0.0  # On embeddings and on each block's output.
    attention_dropout: float = 0.0
    relu_dropout: float = 0.0
    pre_norm: bool = False
    stored_positions: int = 0  # Rows of a retrieval checkpoint's own position table.


def position_codes(length: int, width: int) -> jax.Array:
    """Returns sinusoidal position encodings [T, D]: sines in even channels, cosines in odd."""
    channels = np.arange(width)
    angles = np.arange(length)[:, None] / 10000 ** (channels // 2 * 2 / width)
    return jnp.asarray(np.where(channels % 2, np.cos(angles), np.sin(angles)), jnp.float32)


class Attention(nn.Module):
    """Multi-head attention. With a `lora_rank`, LoRA adapts the queries and values."""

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
        logits = jnp.einsum("bhtk,bhsk->bhts", queries, keys).astype(jnp.float32)
        if mask is not None:
            logits = jnp.where(mask[:, None], logits, MASKED)
        weights = self.drop(nn.softmax(logits)).astype(x.dtype)
        read = jnp.einsum("bhts,bhsk->bhtk", weights, values)
        return self.out(einops.rearrange(read, "b h t k -> b t (h k)"))

    def _heads(self, x: jax.Array) -> jax.Array:
        return einops.rearrange(x, "b t (h k) -> b h t k", h=self.heads)


class Residual(nn.Module):
    """Adds a branch to its input, normalising before the branch or after the sum."""

    sizes: Sizes

    def setup(self) -> None:
        self.norm = _LayerNorm()
        self.drop = Dropout(self.sizes.dropout)

    def __call__(self, x: jax.Array, branch: Callable[[jax.Array], jax.Array]) -> jax.Array:
        return self.leave(x, branch(self.enter(x)))

    def enter(self, x: jax.Array) -> jax.Array:
        return self.norm(x).astype(x.dtype) if self.sizes.pre_norm else x

    def leave(self, x: jax.Array, branch: jax.Array) -> jax.Array:
        x = x + self.drop(branch)
        return x if self.sizes.pre_norm else self.norm(x).astype(x.dtype)


class Layer(nn.Module):
    """Self-attention, attention to a memory if there is one, and a feed-forward block."""

    sizes: Sizes

    def setup(self) -> None:
        sizes = self.sizes
        self.attention = Attention(sizes.width, sizes.heads, sizes.attention_dropout)
        self.memory_attention = Attention(sizes.width, sizes.heads, sizes.attention_dropout)
        self.up, self.down = Dense(sizes.feed_forward), Dense(sizes.width)
        self.drop = Dropout(sizes.relu_dropout)
        self.after_attention = Residual(sizes)
        self.after_memory = Residual(sizes)
        self.after_feed_forward = Residual(sizes)

    def __call__(
        self,
        x: jax.Array,
        mask: jax.Array | None,
        memory: KeysValues | None = None,
        memory_mask: jax.Array | None = None,
    ) -> jax.Array:
        x = self.after_attention(x, lambda y: self.attention(y, y, mask))
        return self._read_and_transform(x, memory, memory_mask)

    def step(
        self,
        x: jax.Array,
        cache: KeysValues,
        position: jax.Array,
        memory: KeysValues,
        memory_mask: jax.Array,
    ) -> tuple[jax.Array, KeysValues]:
        """Advances W hypotheses a row, x [B, W, D], with their KV caches [B, W, H, T, K]."""
        y = einops.rearrange(self.after_attention.enter(x), "b w d -> (b w) 1 d")
        keys, values = (
            jax.lax.dynamic_update_slice_in_dim(old.reshape(-1, *old.shape[2:]), new, position, 2)
            for old, new in zip(cache, self.attention.project(y), strict=True)
        )
        is_written = (jnp.arange(keys.shape[2]) <= position)[None, None]
        read = self.attention.attend(y, (keys, values), is_written)
        x = self.after_attention.leave(x, read.reshape(x.shape))
        # A row's hypotheses read its memory as if they were the tokens of one text.
        x = self._read_and_transform(x, memory, memory_mask)
        return x, (keys.reshape(cache[0].shape), values.reshape(cache[1].shape))

    def _read_and_transform(
        self, x: jax.Array, memory: KeysValues | None, mask: jax.Array | None
    ) -> jax.Array:
        if memory is not None:
            y = self.after_memory.enter(x).reshape(len(memory[0]), -1, x.shape[-1])
            read = self.memory_attention.attend(y, memory, mask)
            x = self.after_memory.leave(x, read.reshape(x.shape))
        return self.after_feed_forward(x, lambda y: self.down(self.drop(nn.relu(self.up(y)))))


class Stack(nn.Module):
    """An encoder, or a decoder when it is given memories."""

    sizes: Sizes

    def setup(self) -> None:
        self.layers = [Layer(self.sizes) for _ in range(self.sizes.layers)]
        self.drop = Dropout(self.sizes.dropout)
        self.final_norm = _LayerNorm()

    def __call__(
        self,
        x: jax.Array,
        mask: jax.Array | None,
        memories: list[KeysValues] | None = None,
        memory_mask: jax.Array | None = None,
    ) -> jax.Array:
        x = self.drop(x)
        for n, layer in enumerate(self.layers):
            x = layer(x, mask, memories[n] if memories else None, memory_mask)
        return self._finish(x)

    def project(self, memory: jax.Array) -> list[KeysValues]:
        return [layer.memory_attention.project(memory) for layer in self.layers]

    def step(
        self,
        x: jax.Array,
        caches: list[KeysValues],
        position: jax.Array,
        memories: list[KeysValues],
        memory_mask: jax.Array,
    ) -> tuple[jax.Array, list[KeysValues]]:
        updated = []
        for layer, cache, memory in zip(self.layers, caches, memories, strict=True):
            x, cache = layer.step(x, cache, position, memory, memory_mask)
            updated.append(cache)
        return self._finish(x), updated

    def _finish(self, x: jax.Array) -> jax.Array:
        if self.sizes.pre_norm and self.sizes.layers:
            return self.final_norm(x).astype(x.dtype)
        return x
