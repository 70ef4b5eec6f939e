"""The compiled programs of inference. Each sees one row of tokens over a `kv_cache`.

Axes: B prompts, W beams or samples of each, C contexts (the prompt and, with guidance, its
contrast), S slots of the cache, T tokens, V vocabulary.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from imagechat_jax import decoding
from imagechat_jax.decoding import steering
from imagechat_jax.pretrained import llama, smolvlm


class Starts(NamedTuple):
    """Where the replies begin."""

    tokens: Any  # [B, C], each prompt's last token, which the first step reads.
    positions: Any  # [B, C], that token's.
    slot: Any  # [], the first free slot. Each step fills B * W * C more.
    context: Any  # [B, S], the ids that are not to be copied, padded, for `block_context_ngram`.
    keys: Any  # [B, 2], for sampling.
    guidance: Any  # []
    sampling: Any  # The temperature and top_p, or None if nothing is sampled.


class Beam(NamedTuple):
    """What each beam carries: [B, ...] at first, and [B, W, ...] in the search."""

    visible: Any  # [C, S], the slots that it reads.
    parent: Any  # [C], the last of them.
    log_prob: Any  # [], of its tokens, under the model itself: no temperature, ban or guidance.
    next_log_probs: Any  # [V]


class Written(NamedTuple):
    """What the search has put in each slot."""

    arrays: llama.KeysValues
    tokens: Any  # [S]
    parents: Any  # [S]
    log_probs: Any  # [S], of a reply that ends after this slot.


@functools.partial(jax.jit, static_argnums=0)
def see(tower: smolvlm.Tower, params: Any, tiles: jax.Array) -> Any:
    return tower.apply({"params": params}, tiles)


@jax.jit
def rearrange(arrays: llama.KeysValues, slots: jax.Array) -> llama.KeysValues:
    """Returns a new cache that holds the given slots of the old one."""
    return jax.tree.map(lambda array: jnp.take(array, slots, axis=3, mode="clip"), arrays)


@functools.partial(jax.jit, static_argnums=0, donate_argnames="arrays")
def read(
    decoder: llama.Decoder,
    params: Any,
    arrays: llama.KeysValues,
    slot: jax.Array,
    ids: jax.Array,
    positions: jax.Array,
    mask: jax.Array,
    inserts: tuple[jax.Array, jax.Array],
) -> llama.KeysValues:
    """Writes the keys and values of [1, T] tokens to the cache, from `slot` on."""
    _, new = decoder.apply({"params": params}, ids, positions, mask, arrays, inserts)
    return _write(arrays, new, slot, axis=3)


@functools.partial(jax.jit, static_argnums=0)
def score(
    decoder: llama.Decoder,
    params: Any,
    arrays: llama.KeysValues,
    visible: jax.Array,
    row: jax.Array,
) -> Any:
    """Returns log-probabilities [T] for packed texts that all follow the `visible` slots [S].

    `row` [4, 1, T] holds their ids, targets, positions and segments.
    """
    ids, targets, positions, segments = row
    past = jnp.broadcast_to(visible, (*ids.shape, len(visible)))
    mask = jnp.concatenate([past, llama.packed_mask(segments)], axis=-1)
    bound = decoder.bind({"params": params})
    states, _ = bound(ids, positions, mask, arrays)
    return bound.log_likelihoods(states, targets, segments > 0)[0]


begin = jax.jit(decoding.begin, static_argnums=(1, 2, 3))
finish = jax.jit(decoding.finish, static_argnums=(1, 2))


@functools.partial(jax.jit, static_argnums=(0, 1, 2), donate_argnames="state")
def resume(
    decoder: llama.Decoder,
    options: decoding.Options,
    special: decoding.Tokens,
    params: Any,
    state: decoding.State,
    starts: Starts,
    until: jax.Array,
) -> tuple[decoding.State, jax.Array]:
    """Searches up to step `until`, and says whether there is more to do."""

    def step(cache: tuple[Beam, decoding.Shared], last: jax.Array, position: jax.Array) -> tuple:
        beam, written = cache[0], cache[1].value
        shape, count, capacity = beam.parent.shape, beam.parent.size, len(written.tokens)
        ids = jnp.where(position == 0, starts.tokens[:, None], last[..., None]).reshape(1, count)
        positions = jnp.broadcast_to(starts.positions[:, None] + position, shape).reshape(1, count)
        mask = jnp.concatenate([beam.visible.reshape(count, -1), jnp.eye(count, dtype=bool)], 1)
        bound = decoder.bind({"params": params})
        states, new = bound(ids, positions, mask[None], written.arrays)
        logits = bound.logits(states).reshape(*shape, -1)

        first = starts.slot + position * count
        slots = first + jnp.arange(count).reshape(shape)
        gain = jnp.take_along_axis(beam.next_log_probs, last[..., None], axis=-1)[..., 0]
        log_prob, following = beam.log_prob + gain, jax.nn.log_softmax(logits[:, :, 0])
        ending = jnp.broadcast_to((log_prob + following[..., special.end])[..., None], shape)
        notes = (ids.ravel(), beam.parent.ravel(), ending.ravel())
        written = Written(
            _write(written.arrays, new, first, axis=3), *_write(written[1:], notes, first, axis=0)
        )
        visible = beam.visible | (jnp.arange(capacity) == slots[..., None])
        cache = (Beam(visible, slots, log_prob, following), decoding.Shared(written))
        if shape[-1] == 1:
            return following, cache
        return steering.classifier_free_guidance(following, logits[:, :, 1], starts.guidance), cache

    inputs = {"context": starts.context, "keys": starts.keys, "sampling": starts.sampling}
    state = decoding.resume(step, state, until, options, special, **inputs)
    return state, decoding.is_running(state, options)


def _write(arrays: Any, new: Any, slot: jax.Array, axis: int) -> Any:
    return jax.tree.map(lambda a, b: lax.dynamic_update_slice_in_dim(a, b, slot, axis), arrays, new)
