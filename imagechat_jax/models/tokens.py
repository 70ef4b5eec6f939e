"""Rows of tokens in which several short texts may share a row."""

import jax
import jax.numpy as jnp
from flax import struct


@struct.dataclass
class Tokens:
    """All fields are int [R, T]. `segments` is 1 + the text's place in the batch, or 0 for none."""

    ids: jax.Array
    segments: jax.Array
    positions: jax.Array

    @classmethod
    def lay_out(cls, ids: jax.Array, slots: jax.Array | None = None) -> "Tokens":
        """Arranges padded texts [B, T]: one a row, or as `slots` (see data.packing) says.

        A text's padding keeps its segment, so callers mask by `ids` too.
        """
        if slots is None:
            slots = jnp.arange(ids.size).reshape(ids.shape)
        is_used = slots >= 0
        text, position = jnp.divmod(jnp.maximum(slots, 0), ids.shape[1])
        return cls(ids[text, position] * is_used, (text + 1) * is_used, position)

    @property
    def is_real(self) -> jax.Array:
        return self.ids != 0

    def may_read(self, other: "Tokens", is_readable: jax.Array) -> jax.Array:
        """Returns [R, T, S]: which of the other's tokens belong to the same text."""
        return (self.segments[:, :, None] == other.segments[:, None, :]) & is_readable[:, None, :]

    def sum_by_text(self, values: jax.Array, texts: int) -> jax.Array:
        """Sums values [R, T, ...] into [texts, ...]."""
        flat = values.reshape(-1, *values.shape[2:])
        return jax.ops.segment_sum(flat, self.segments.reshape(-1) - 1, texts)

    def spread(self, per_text: jax.Array) -> jax.Array:
        """Gives each token its text's value: [B, ...] to [R, T, ...]."""
        return per_text[jnp.maximum(self.segments - 1, 0)]

    def mean_by_text(self, x: jax.Array, weights: jax.Array, texts: int) -> jax.Array:
        """Returns the weighted mean of x [R, T, D] for each text, and zeros for an empty one."""
        weights = weights.astype(jnp.float32)[..., None]
        total = self.sum_by_text(weights, texts)
        return self.sum_by_text(x * weights, texts) / jnp.where(total > 0, total, 1)
