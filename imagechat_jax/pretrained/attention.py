"""Causal grouped-query attention, with a backward pass that suits a CPU too.

Axes: B rows, H key-value heads, G query heads for each, T new tokens, S all tokens, K a head's
width. A group's queries go as rows of one product, so no key or value is repeated.
"""

import itertools
from collections.abc import Iterator

import einops
import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from imagechat_jax.pretrained.linear import PRODUCT

_BLOCK, _MOST_BLOCKS = 128, 4  # A block of queries skips the keys that come after it.


def attend(queries: jax.Array, keys: jax.Array, values: jax.Array, mask: jax.Array) -> jax.Array:
    """Returns what each new token reads: [B, T, H * G * K].

    Args:
      queries: [B, H * G, T, K].
      keys, values: [B, H, S, K]. The last T are the new tokens'.
      mask: [B, T, S]. No token may read a later one.
    """
    queries = einops.rearrange(queries, "b (h g) t k -> b h g t k", h=keys.shape[1])
    read = _attend(queries * keys.shape[-1] ** -0.5, keys, values, mask)
    return einops.rearrange(read, "b h g t k -> b t (h g k)")


@jax.custom_vjp
def _attend(*inputs: jax.Array) -> jax.Array:
    return _forward(*inputs)[0]


def _forward(*inputs: jax.Array) -> tuple[jax.Array, tuple]:
    queries, keys, values, mask = inputs
    reads, normalisers = [], []
    for rows, end in _blocks(mask):
        scores = _scores(queries[..., rows, :], keys[:, :, :end], mask[:, rows, :end])
        largest = scores.max(axis=-1, keepdims=True)
        weights = jnp.exp(scores - largest)
        total = weights.sum(axis=-1, keepdims=True)
        reads.append(jnp.einsum("bhqs,bhsk->bhqk", weights, values[:, :, :end]) / total)
        normalisers.append(largest + jnp.log(total))
    read = checkpoint_name(_joined(reads, queries.shape[2]), PRODUCT)
    return read, (inputs, read, checkpoint_name(normalisers, PRODUCT))


def _backward(saved: tuple, gradient: jax.Array) -> tuple:
    """JAX's own would keep every block's weights, and transpose them for two of its products."""
    (queries, keys, values, mask), read, normalisers = saved
    expected = (gradient * read).sum(axis=-1, keepdims=True)
    of_queries, of_keys, of_values = [], jnp.zeros_like(keys), jnp.zeros_like(values)
    for (rows, end), normaliser in zip(_blocks(mask), normalisers, strict=True):
        own, of_read = queries[..., rows, :], _as_rows(gradient[..., rows, :])
        weights = jnp.exp(_scores(own, keys[:, :, :end], mask[:, rows, :end]) - normaliser)
        of_weights = jnp.einsum("bhqk,bhsk->bhqs", of_read, values[:, :, :end])
        of_scores = weights * (of_weights - _as_rows(expected[..., rows, :]))
        of_queries.append(jnp.einsum("bhqs,bhsk->bhqk", of_scores, keys[:, :, :end]))
        of_keys = of_keys.at[:, :, :end].add(_over_rows(_as_rows(own), of_scores))
        of_values = of_values.at[:, :, :end].add(_over_rows(of_read, weights))
    return _joined(of_queries, queries.shape[2]), of_keys, of_values, None


_attend.defvjp(_forward, _backward)


def _blocks(mask: jax.Array) -> Iterator[tuple[slice, int]]:
    """Yields some of the new tokens, and how many of all tokens they may read."""
    _, new, total = mask.shape
    count = min(max(new // _BLOCK, 1), _MOST_BLOCKS)
    for start, stop in itertools.pairwise(new * n // count for n in range(count + 1)):
        yield slice(start, stop), total - new + stop


def _scores(queries: jax.Array, keys: jax.Array, mask: jax.Array) -> jax.Array:
    scores = jnp.einsum("bhqk,bhsk->bhqs", _as_rows(queries), keys)
    # Far below any score, yet small enough that a row with nothing to read stays finite.
    bias = einops.repeat(jnp.where(mask, 0, -1e30), "b t s -> b 1 (g t) s", g=queries.shape[2])
    return scores + bias


def _over_rows(narrow: jax.Array, wide: jax.Array) -> jax.Array:
    """Maps [B, H, Q, K] and [B, H, Q, S] to [B, H, S, K], transposing only the narrow arrays."""
    turned = jax.lax.optimization_barrier(narrow.mT)
    return jax.lax.optimization_barrier(jnp.einsum("bhkq,bhqs->bhks", turned, wide)).mT


def _as_rows(x: jax.Array) -> jax.Array:
    return einops.rearrange(x, "b h g t k -> b h (g t) k")


def _joined(blocks: list[jax.Array], group: int) -> jax.Array:
    apart = [einops.rearrange(x, "b h (g t) k -> b h g t k", g=group) for x in blocks]
    return jnp.concatenate(apart, axis=3)
