"""Finished replies and their ranking."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

NO_HYPOTHESIS = -(2.0**100)
"""The score of an empty slot. It is finite, and the same number in float32 and in Python."""


class Hypotheses(NamedTuple):
    """Each row's replies, best first. An empty slot has length 0 and scores `NO_HYPOTHESIS`."""

    tokens: jax.Array  # [B, W, T], padded, without the start and end tokens.
    lengths: jax.Array  # [B, W]
    scores: jax.Array  # [B, W], log-probability over the length penalty.


def take(values: jax.Array, indices: jax.Array) -> jax.Array:
    """Picks the slots `indices` [B, picks] from each row of [B, W, ...]."""
    return jax.vmap(lambda row, chosen: row[chosen])(values, indices)


def merge(kept: Hypotheses, new: Hypotheses) -> Hypotheses:
    """The best of both, as many as `kept` holds. The earlier reply wins a tie."""
    both = jax.tree.map(lambda a, b: jnp.concatenate([a, b], axis=1), kept, new)
    order = jnp.argsort(both.scores, axis=1, descending=True, stable=True)
    return jax.tree.map(lambda field: take(field, order[:, : kept.scores.shape[1]]), both)
