"""Losses on global arrays, so that their values do not depend on the number of devices."""

import jax
import jax.numpy as jnp
import optax

# Finite, so that a row that is all masked gives no NaN.
MASKED = -1e30


def masked_mean(values: jax.Array, mask: jax.Array) -> jax.Array:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)


def in_batch_loss(
    contexts: jax.Array, replies: jax.Array, reply_ids: jax.Array, mask: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns the loss and accuracy of picking each context's reply among the whole batch's.

    `contexts` and `replies` are [B, D]. Padding rows, and other copies of the true reply,
    are no negatives.
    """
    scores = jnp.matmul(contexts.astype(jnp.float32), replies.T, precision="highest")
    is_negative = mask[None, :] & (reply_ids[:, None] != reply_ids[None, :])
    true = jnp.diagonal(scores)
    negatives = jnp.where(is_negative, scores, MASKED)
    losses = jnp.logaddexp(true, jax.nn.logsumexp(negatives, axis=1)) - true
    return masked_mean(losses, mask), masked_mean(true > negatives.max(axis=1), mask)


def token_losses(logits: jax.Array, targets: jax.Array) -> jax.Array:
    """Returns each target's negative log-likelihood, for logits [..., V]."""
    return optax.softmax_cross_entropy_with_integer_labels(logits.astype(jnp.float32), targets)
