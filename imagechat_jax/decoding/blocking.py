"""Bans on the next token: fixed ids, an early end and repeated n-grams."""

import jax
import jax.numpy as jnp

from imagechat_jax.decoding.options import Options, Tokens

_NOTHING = 2**30  # Past any vocabulary, so that the scatter drops it.


def block(
    logits: jax.Array,
    history: jax.Array,
    position: jax.Array,
    context: jax.Array | None,
    options: Options,
    tokens: Tokens,
) -> jax.Array:
    """Sets the logits [B, W, V] of banned tokens to minus infinity.

    `history` [B, W, T + 1] begins with the start token and is written up to `position`. Bans
    are listed as ids and scattered once, which costs far less than a mask over the vocabulary.
    """

    def block_one(logits: jax.Array, history: jax.Array, context: jax.Array | None) -> jax.Array:
        bans = [
            jnp.array(tokens.banned, jnp.int32),
            jnp.where(position < options.min_length, tokens.end, _NOTHING)[None],
        ]
        if size := options.block_ngram:
            written = jnp.arange(len(history)) <= position
            bans.append(_completions(history, written, history, position, size))
        if (size := options.block_context_ngram) and context is not None:
            bans.append(_completions(context, context != tokens.pad, history, position, size))
        return logits.at[jnp.concatenate(bans)].set(-jnp.inf, mode="drop")

    return jax.vmap(jax.vmap(block_one, in_axes=(0, 0, None)))(logits, history, context)


def _completions(
    source: jax.Array, real: jax.Array, history: jax.Array, position: jax.Array, size: int
) -> jax.Array:
    """The last token of each n-gram of `source` that begins as `history` ends."""
    windows = len(source) - size + 1
    if windows <= 0:
        return jnp.zeros(0, jnp.int32)
    matches = real[size - 1 :] & (position + 1 >= size - 1)
    for offset in range(size - 1):
        window = slice(offset, offset + windows)
        matches &= real[window] & (source[window] == history[position - size + 2 + offset])
    return jnp.where(matches, source[size - 1 :], _NOTHING)
