"""Beam and greedy search on tables of logits, against searches in plain Python."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from imagechat_jax.decoding import NO_HYPOTHESIS, Options, Tokens, decode
from imagechat_jax.errors import UserError

PAD, START, END = 0, 1, 2
TOKENS = Tokens(START, END, PAD, banned=(PAD, START))
# With few states, two replies can take the same steps in another order, and tie.
ROWS, STATES, VOCABULARY = 48, 2003, 7
PAPER = Options(max_length=10)
CONTEXT = Options(width=3, max_length=10, min_length=3, block_ngram=2, block_context_ngram=2)


def next_state(state, token):
    """A hash of the whole prefix, so that a cache out of order changes the logits."""
    return (state * 13 + token) % STATES


@functools.partial(jax.jit, static_argnums=0)
def search(options, tables, context, active):
    def step(cache, last, position):
        state = next_state(cache["state"], last)
        return tables[jnp.arange(ROWS)[:, None], state], {"state": state}

    cache = {"state": jnp.zeros(ROWS, jnp.int32)}
    return decode(step, cache, ROWS, options, TOKENS, context=context, active=active)


def run(options, tables, context, active=None):
    active = np.ones(ROWS, bool) if active is None else active
    found = jax.device_get(search(options, tables, context, active))
    assert (found.tokens[np.arange(options.max_length) >= found.lengths[..., None]] == PAD).all()
    assert (found.lengths[found.scores == NO_HYPOTHESIS] == 0).all()
    return [
        [(ids[:n].tolist(), s) for ids, n, s in zip(*row, strict=True) if s != NO_HYPOTHESIS]
        for row in zip(*found, strict=True)
    ]


def random_inputs(seed, vocabulary=VOCABULARY):
    rng = np.random.default_rng(seed)
    tables = 2 * rng.normal(size=(ROWS, STATES, vocabulary))
    tables[:, :, END] += rng.uniform(-12, 3, (ROWS, 1))  # Some rows end at once, some never.
    context = rng.integers(3, vocabulary, (ROWS, 6))
    context[np.arange(6) >= rng.integers(0, 7, (ROWS, 1))] = PAD
    return tables.astype(np.float32), context


def ngrams(ids, n):
    return [tuple(ids[i : i + n]) for i in range(len(ids) - n + 1)] if n else []


def log_probability(table, ids):
    states = itertools.accumulate([START, *ids[:-1]], next_state, initial=0)
    return sum(table[state, token] for state, token in zip(list(states)[1:], ids, strict=True))


def allowed(ids, context, options):
    own = ngrams([START, *ids], options.block_ngram)
    copied = ngrams([START, *ids], options.block_context_ngram)
    return (
        not set(ids) & set(TOKENS.banned)
        and (ids[-1] != END or len(ids) > options.min_length)
        and len(own) == len(set(own))
        and not set(copied) & set(ngrams(context.tolist(), options.block_context_ngram))
    )


def ranked(table, sequences, options):
    penalty = lambda ids: ((len(ids) + 2) / 6) ** options.length_penalty  # noqa: E731
    scored = [(ids[:-1], log_probability(table, ids) / penalty(ids)) for ids in sequences]
    return sorted(scored, key=lambda pair: -pair[1])[: options.width]


def plain_beam_search(logits, context, options):
    table = log_softmax(logits.astype(float) / options.temperature, axis=-1)
    live, finished, best_ended = [[]], [], False
    for _ in range(options.max_length):
        grown = [[*ids, token] for ids in live for token in range(table.shape[1])]
        grown = [ids for ids in grown if allowed(ids, context, options)]
        beam = sorted(grown, key=lambda ids: -log_probability(table, ids))[: options.width]
        finished += [ids for ids in beam if ids[-1] == END]
        live = [ids for ids in beam if ids[-1] != END]
        best_ended |= bool(beam) and beam[0][-1] == END
        if best_ended and len(finished) >= options.width:
            break
    return ranked(table, finished or live[:1], options)


def assert_same(found, expected):
    assert [ids for ids, _ in found] == [ids for ids, _ in expected]
    assert [s for _, s in found] == pytest.approx([s for _, s in expected], abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        PAPER,
        CONTEXT,
        Options("greedy", max_length=10, min_length=0, block_ngram=0, temperature=0.7),
        Options(width=9, max_length=6, block_ngram=1, block_context_ngram=1, length_penalty=2),
    ],
)
def test_search_equals_plain_python(options):
    for seed in range(2):
        tables, context = random_inputs(seed)
        for row, found in enumerate(run(options, tables, context)):
            assert_same(found, plain_beam_search(tables[row], context[row], options))


def test_a_wide_beam_equals_exhaustive_search():
    options = Options(width=48, max_length=5)
    tables, context = random_inputs(2, vocabulary=5)
    every = [[*ids, END] for n in range(5) for ids in itertools.product((3, 4), repeat=n)]
    every = [ids for ids in every if allowed(ids, context[0], options)]
    for row, found in enumerate(run(options, tables, context)):
        table = log_softmax(tables[row].astype(float), axis=-1)
        assert_same(found, ranked(table, every, options))


def test_a_looping_model_repeats_only_with_blocking_off():
    tables, context = random_inputs(3)
    tables[:, :, 3] += 30
    tables[:, :, END] = -30
    for row in run(Options(max_length=10, block_ngram=0), tables, context):
        assert row[0][0] == [3] * 9
    for row in run(PAPER, tables, context):
        trigrams = ngrams(row[0][0], 3)
        assert 3 in row[0][0] and len(set(trigrams)) == len(trigrams) == 7


def test_context_blocking_stops_copying():
    tables, context = random_inputs(4)

    def copies(options):
        rows = zip(run(options, tables, context), context.tolist(), strict=True)
        return sum(len(set(ngrams(row[0][0], 2)) & set(ngrams(ids, 2))) for row, ids in rows)

    assert copies(PAPER) > 10 and copies(CONTEXT) == 0


def test_a_row_does_not_depend_on_its_batch():
    tables, context = random_inputs(5)
    for row, together in enumerate(run(PAPER, tables, context)):
        alone = run(PAPER, tables, context, active=np.arange(ROWS) == row)
        assert alone.pop(row) == together and not any(alone)


def test_nan_logits_empty_their_own_row_alone():
    tables, context = random_inputs(6)
    expected = run(PAPER, tables, context)
    tables[0] = math.nan
    assert run(PAPER, tables, context) == [[], *expected[1:]]


def test_padding_rows_do_not_delay_stopping():
    positions = []
    logits = np.float32([[[0, 0, 9, 0]], [[0, 0, -9, 0]]])

    def step(cache, last, position):
        jax.debug.callback(lambda position: positions.append(int(position)), position)
        return jnp.asarray(logits), cache

    options = Options("greedy", block_ngram=0)
    jax.jit(lambda: decode(step, (), 2, options, TOKENS, active=np.array([True, False])))()
    jax.effects_barrier()
    assert sorted(positions) == [0, 1]


@pytest.mark.parametrize(
    "mistake",
    [
        {"method": "best"},
        {"width": 0},
        {"width": 1.5},
        {"min_length": 32},
        {"block_ngram": -1},
        {"top_p": 0},
        {"top_p": "0.9"},
        {"temperature": 0},
        {"length_penalty": math.nan},
    ],
)
def test_a_bad_option_is_named(mistake):
    with pytest.raises(UserError, match=f"option {next(iter(mistake))} is"):
        Options(**mistake)


def test_missing_and_misshapen_arguments_are_named():
    with pytest.raises(UserError, match="end token"):
        Tokens(START, END, PAD, banned=(END,))
    with pytest.raises(ValueError, match="needs `keys`"):
        decode(None, (), 2, Options("sample"), TOKENS)
    with pytest.raises(ValueError, match="needs `context`"):
        decode(None, (), 2, CONTEXT, TOKENS)
    with pytest.raises(ValueError, match="`cache` needs a first axis of size 2"):
        decode(None, {"index": np.int32(0)}, 2, PAPER, TOKENS)
