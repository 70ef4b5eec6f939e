"""Changes to a step's logits [B, W, V] that keep a small model from being dull or repetitive."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

_PLAUSIBLE = math.log(0.1)  # Of the likeliest token's probability.


def classifier_free_guidance(
    conditional: jax.Array, unconditional: jax.Array, strength: float
) -> jax.Array:
    """Favours the plausible tokens that are likelier with the context than without it."""
    conditional, unconditional = jax.nn.log_softmax(conditional), jax.nn.log_softmax(unconditional)
    gain = conditional - unconditional
    is_plausible = conditional > conditional.max(axis=-1, keepdims=True) + _PLAUSIBLE
    return conditional + strength * jnp.where(is_plausible, gain, jnp.minimum(gain, 0))


def repetition_penalty(logits: jax.Array, history: jax.Array, costs: np.ndarray) -> jax.Array:
    """Subtracts a token's cost [V] for each time that it is in `history` [B, W, T]."""

    def one(row: jax.Array, tokens: jax.Array) -> jax.Array:
        return row.at[tokens].add(-jnp.asarray(costs)[tokens])

    return jax.vmap(jax.vmap(one))(logits, history)


def content_weights(counts: Sequence[int]) -> np.ndarray:
    """Returns 0 for the commonest word, which grammar must repeat, rising to 1 for rarer ones."""
    seen = np.maximum(counts, 1)
    return np.minimum(np.log(seen.max() / seen) / 3, 1).astype(np.float32)
