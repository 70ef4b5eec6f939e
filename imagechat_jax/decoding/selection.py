"""Choosing tokens from a large vocabulary without sorting it.

Each function takes one slot's logits [V]. One pass sums up groups of neighbouring ids; after
that a choice picks a group and then a member, which touches a few hundred numbers.
"""

import einops
import jax
import jax.numpy as jnp
from jax import lax

_GROUP = 256  # Near the square root of a large vocabulary.


def top_k(logits: jax.Array, k: int) -> tuple[jax.Array, jax.Array]:
    """The k largest logits, in order, and their ids. Ties go to the lower id.

    `lax.top_k` would make every device gather the whole batch's logits, and on a CPU it becomes
    a full sort, a hundred times slower, as soon as its result is sliced.
    """
    groups = _grouped(logits, fill=-jnp.inf)
    size = groups.shape[1]

    def pick(state: tuple, _: None) -> tuple[tuple, tuple]:
        maxima, last_value, last_id = state
        group = maxima.argmax()
        members, ids = groups[group], group * size + jnp.arange(size)
        unpicked = (members < last_value) | ((members == last_value) & (ids > last_id))
        members = jnp.where(unpicked, members, -jnp.inf)
        value, token = members.max(), group * size + members.argmax()
        runner_up = jnp.where(ids == token, -jnp.inf, members).max()
        maxima = jnp.where(jnp.arange(len(maxima)) == group, runner_up, maxima)
        return (maxima, value, token), (value, token)

    return lax.scan(pick, (groups.max(axis=1), jnp.inf, -1), length=min(k, len(logits)))[1]


def sample_keys(keys: jax.Array, width: int) -> jax.Array:
    """Splits each row's key, typed or raw, into one for each sample: [B, W]."""
    if jnp.issubdtype(keys.dtype, jax.dtypes.prng_key):
        keys = jax.random.key_data(keys)
    # Under vmap the rbg generator reads only the first row's key, which would tie rows together.
    keys = jax.random.wrap_key_data(keys[:, :2], impl="threefry2x32")
    return jax.vmap(lambda key: jax.random.split(key, width))(keys)


def sample(
    logits: jax.Array, key: jax.Array, position: jax.Array, k: int, p: jax.Array | float
) -> jax.Array:
    """Draws one token, exactly as top-k and then nucleus truncation would."""
    key = jax.random.fold_in(key, position)
    if 0 < k < len(logits):
        largest, ids = top_k(logits, k)
        return ids[_nucleus(largest, key, p)]
    return _nucleus(logits, key, p)


def _nucleus(logits: jax.Array, key: jax.Array, top_p: jax.Array | float) -> jax.Array:
    """Draws among the tokens of the nucleus: the likeliest that hold `top_p` of the mass.

    This is rejection sampling. A draw outside the nucleus also rules out every token that is no
    likelier, so each round halves what is left on average, and few rounds are needed.
    """
    peak = jnp.maximum(logits.max(), jnp.finfo(logits.dtype).min)  # Every token may be banned.
    weights = _grouped(jnp.exp(logits - peak), fill=0)
    count, size = weights.shape
    totals = weights.sum(axis=1)

    def draw(state: tuple) -> tuple:
        _, attempt, floor, masses = state
        noise = jax.random.gumbel(jax.random.fold_in(key, attempt), (count + size,))
        group = (jnp.log(masses) + noise[:count]).argmax()
        members = jnp.where(weights[group] > floor, weights[group], 0)
        member = (jnp.log(members) + noise[count:]).argmax()
        likelier = jnp.where(weights > members[member], weights, 0).sum(axis=1)
        return group * size + member, attempt + 1, members[member], likelier

    def rejected(state: tuple) -> jax.Array:
        _, attempt, _, masses = state
        is_outside = (masses.sum() >= top_p * totals.sum()) & (masses.sum() > 0) & (top_p < 1)
        return (attempt == 0) | is_outside

    start = (0, 0, 0.0, totals)
    keeps_all = not isinstance(top_p, jax.Array) and top_p == 1
    return (draw(start) if keeps_all else lax.while_loop(rejected, draw, start))[0]


def _grouped(values: jax.Array, fill: float) -> jax.Array:
    size = min(_GROUP, len(values))
    padded = jnp.pad(values, (0, -len(values) % size), constant_values=fill)
    return einops.rearrange(padded, "(group size) -> group size", size=size)
