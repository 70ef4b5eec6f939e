"""The decoding loop. Beam search follows ParlAI's rules, which docs/metrics.md lists."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import einops
import jax
import jax.numpy as jnp
from jax import lax

from imagechat_jax.decoding import blocking, selection
from imagechat_jax.decoding.hypotheses import NO_HYPOTHESIS, Hypotheses, merge, take
from imagechat_jax.decoding.options import Options, Tokens

StepFunction = Callable[[Any, jax.Array, jax.Array], tuple[jax.Array, Any]]


class Shared(NamedTuple):
    """Marks a part of the cache that all rows and beams write to. It is never reordered."""

    value: Any


class State(NamedTuple):
    """A search under way. `decode` is `begin`, `resume` and `finish`; a stream calls each."""

    position: jax.Array  # [], the steps taken so far.
    history: jax.Array  # [B, W, T + 1], from the start token on.
    scores: jax.Array  # [B, W] log-probabilities. Minus infinity marks a slot that cannot grow.
    cache: Any  # Leaves [B, W, ...], unless `Shared`.
    finished: Hypotheses
    best_ended: jax.Array  # [B], whether the top slot has ever emitted the end token.


def decode(
    step: StepFunction,
    cache: Any,
    batch_size: int,
    options: Options,
    tokens: Tokens,
    *,
    context: jax.Array | None = None,
    keys: jax.Array | None = None,
    active: jax.Array | None = None,
) -> Hypotheses:
    """Generates replies. Pure and traceable; no row's result depends on another row.

    Args:
      step: Maps (cache, last tokens [B, W], position) to (logits [B, W, V], cache). The position
        is a scalar below `max_length`; at 0 the last token is the start token.
      cache: A tree of arrays [B, ...], which `step` sees as [B, W, ...] in the order of the beams.
        Whatever the beams share, such as the encoder's output, belongs in the step's closure,
        or in a `Shared` if the step changes it.
      batch_size: B.
      options: How to search.
      tokens: The special ids.
      context: Padded ids [B, S], needed for `block_context_ngram`.
      keys: A random key for each row, needed for sampling.
      active: [B], false for padding rows. They get no hypotheses and don't delay stopping.
    """
    own = _map_own(lambda leaf: leaf, cache, shared=lambda _: None)
    for name, rows in {"cache": own, "context": context, "keys": keys, "active": active}.items():
        if any(jnp.shape(leaf)[:1] != (batch_size,) for leaf in jax.tree.leaves(rows)):
            raise ValueError(f"Every array in `{name}` needs a first axis of size {batch_size}.")
    state = begin(cache, batch_size, options, tokens, active)
    state = resume(step, state, options.max_length, options, tokens, context=context, keys=keys)
    return finish(state, options, tokens)


def resume(
    step: StepFunction,
    state: State,
    until: jax.Array | int,
    options: Options,
    tokens: Tokens,
    *,
    context: jax.Array | None = None,
    keys: jax.Array | None = None,
    sampling: tuple[jax.Array, jax.Array] | None = None,
) -> State:
    """Searches until `until` steps have been taken in all, or the search is over.

    `sampling` replaces the options' temperature and top_p, with values that may be traced.
    """
    if options.block_context_ngram and context is None:
        raise ValueError("block_context_ngram needs `context`.")
    if options.method == "sample":
        if keys is None:
            raise ValueError("Sampling needs `keys`, one for each row.")
        keys = selection.sample_keys(keys, options.width)
    context = None if context is None else jnp.asarray(context, jnp.int32)

    return lax.while_loop(
        lambda state: (state.position < until) & is_running(state, options),
        functools.partial(_advance, step, options, tokens, context, keys, sampling),
        state,
    )


def is_running(state: State, options: Options) -> jax.Array:
    return (state.position < options.max_length) & (state.scores > -jnp.inf).any()


def finish(state: State, options: Options, tokens: Tokens) -> Hypotheses:
    """Returns the replies of a search that is over."""
    # Out of steps: the last token of a growing reply gives way to the end token. Every sample
    # is kept, but the top beam only if no other has finished.
    cut = state.scores > -jnp.inf
    if options.method != "sample":
        cut &= (jnp.arange(options.width) == 0) & (state.finished.scores == NO_HYPOTHESIS)
    return merge(state.finished, _close(state, cut, options, tokens))


def begin(
    cache: Any, batch_size: int, options: Options, tokens: Tokens, active: jax.Array | None
) -> State:
    """Returns the state before the first step. The arguments are `decode`'s."""
    slots = (batch_size, options.width)
    # Beams start alike, so only one is expanded at the first step.
    live = (jnp.arange(options.width) == 0) | jnp.full(slots, options.method == "sample")
    if active is not None:
        live &= jnp.asarray(active, bool)[:, None]
    blank = jnp.full((*slots, options.max_length + 1), tokens.pad, jnp.int32)
    return State(
        position=jnp.int32(0),
        history=blank.at[:, :, 0].set(tokens.start),
        scores=jnp.where(live, jnp.float32(0), -jnp.inf),
        cache=_map_own(lambda leaf: jnp.repeat(leaf[:, None], options.width, axis=1), cache),
        finished=Hypotheses(
            tokens=blank[:, :, 1:],
            lengths=jnp.zeros(slots, jnp.int32),
            scores=jnp.full(slots, NO_HYPOTHESIS, jnp.float32),
        ),
        best_ended=jnp.zeros(batch_size, bool),
    )


def _advance(
    step: StepFunction,
    options: Options,
    tokens: Tokens,
    context: jax.Array | None,
    keys: jax.Array | None,
    sampling: tuple[jax.Array, jax.Array] | None,
    state: State,
) -> State:
    """Adds one token to every slot."""
    history, position = state.history, state.position
    logits, cache = step(state.cache, history[:, :, position], position)
    temperature, top_p = sampling or (options.temperature, options.top_p)
    logits = logits.astype(jnp.float32) / temperature
    # Taken before blocking, so that bans don't renormalise. It is subtracted from the few chosen
    # logits alone, which saves writing out a log-softmax.
    normaliser = jax.nn.logsumexp(logits, axis=-1)
    logits = blocking.block(logits, history, position, context, options, tokens)

    if options.method == "sample":
        assert keys is not None
        draw = functools.partial(selection.sample, position=position, k=options.top_k, p=top_p)
        chosen = jax.vmap(jax.vmap(draw))(logits, keys).astype(jnp.int32)
        gains = jnp.take_along_axis(logits, chosen[..., None], axis=-1)[..., 0] - normaliser
        scores = state.scores + gains
    else:
        scores, parents, chosen = _best_extensions(logits, normaliser, state.scores)
        if options.width > 1:
            history, cache = _map_own(lambda leaf: take(leaf, parents), (history, cache))

    history = history.at[:, :, position + 1].set(chosen)
    state = state._replace(position=position + 1, history=history, scores=scores, cache=cache)
    return _retire(state, chosen == tokens.end, options, tokens)


def _best_extensions(
    logits: jax.Array, normaliser: jax.Array, scores: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The scores, parents and tokens [B, W] of each row's best W among its W x V extensions."""
    width = scores.shape[1]
    largest, ids = jax.vmap(jax.vmap(lambda slot: selection.top_k(slot, width)))(logits)
    totals = scores[..., None] + (largest - normaliser[..., None])
    # A step may return anything for a slot that has ended. NaN would outrank real scores.
    totals = jnp.where(totals > -jnp.inf, totals, -jnp.inf)
    totals, flat_ids = (einops.rearrange(x, "b w k -> b (w k)") for x in (totals, ids))
    best = jnp.argsort(totals, axis=1, descending=True, stable=True)[:, :width]
    return take(totals, best), best // ids.shape[-1], take(flat_ids, best)


def _retire(state: State, ended: jax.Array, options: Options, tokens: Tokens) -> State:
    """Records the slots that have just ended, and stops the rows that are done."""
    ended &= state.scores > -jnp.inf
    finished = merge(state.finished, _close(state, ended, options, tokens))
    best_ended = state.best_ended | ended[:, 0]
    done = best_ended & (finished.scores[:, -1] > NO_HYPOTHESIS)
    # A row with no live slot can finish nothing more, however long the others go on.
    scores = jnp.where(ended | done[:, None], -jnp.inf, state.scores)
    return state._replace(scores=scores, finished=finished, best_ended=best_ended)


def _close(state: State, chosen: jax.Array, options: Options, tokens: Tokens) -> Hypotheses:
    """The chosen slots as replies whose latest token is the end. Other slots are left empty."""
    length = jnp.maximum(state.position - 1, 0)
    lengths = jnp.where(chosen, length, 0)
    inside = jnp.arange(options.max_length) < lengths[..., None]
    penalty = ((length.astype(jnp.float32) + 3) / 6) ** options.length_penalty
    return Hypotheses(
        tokens=jnp.where(inside, state.history[:, :, 1:], tokens.pad),
        lengths=lengths,
        scores=jnp.where(chosen, state.scores / penalty, NO_HYPOTHESIS),
    )


def _map_own(own: Callable, cache: Any, shared: Callable = lambda part: part) -> Any:
    return jax.tree.map(
        lambda part: shared(part) if isinstance(part, Shared) else own(part),
        cache,
        is_leaf=lambda part: isinstance(part, Shared),
    )
