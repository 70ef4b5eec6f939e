import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from imagechat_jax.decoding import NO_HYPOTHESIS, Options, Tokens, decode, selection

PAD, START, END = 0, 1, 2
TOKENS = Tokens(START, END, PAD, banned=(PAD, START))
BLOCKED = Options("sample", width=4, max_length=12, min_length=4, block_ngram=2, top_p=0.95)


@functools.partial(jax.jit, static_argnums=0)
def draw(options, logits, keys):
    """Samples from a model whose logits [B, V] never change."""

    def step(cache, last, position):
        return jnp.broadcast_to(logits[:, None], (*last.shape, logits.shape[1])), cache

    return decode(step, (), len(logits), options, TOKENS, keys=keys)


def keys_for(rows, impl="rbg"):
    return jax.random.split(jax.random.key(0, impl=impl), rows)


@pytest.mark.parametrize("settings", [{"top_p": 0.6}, {"top_k": 12, "temperature": 2.0}])
def test_first_tokens_follow_the_distribution_that_sorting_gives(settings):
    options = Options("sample", width=20, max_length=2, block_ngram=0, **settings)
    logits = np.random.default_rng(0).normal(size=300).astype(np.float32)
    logits[[PAD, END, 299]] = 4  # Two likely bans, and a likely token in the last, short group.
    found = draw(options, np.tile(logits, (500, 1)), keys_for(500, "threefry2x32"))
    counts = np.bincount(np.ravel(found.tokens[:, :, 0]), minlength=300)

    order = (3 + np.argsort(-logits[3:]))[: options.top_k or None]
    shares = special.softmax(logits[order].astype(float) / options.temperature)
    shares = shares[np.cumsum(shares) - shares < options.top_p]
    assert set(np.flatnonzero(counts)) == set(order[: len(shares)])
    assert stats.chisquare(counts[order[: len(shares)]], 10_000 * shares / shares.sum())[1] > 1e-3


@pytest.fixture(scope="module")
def logits():
    return np.random.default_rng(1).normal(size=(64, 12)).astype(np.float32)


def test_samples_keep_the_rules_and_are_ranked_by_probability(logits):
    found = jax.device_get(draw(BLOCKED, logits, keys_for(64)))
    table = special.log_softmax(logits, axis=-1)
    assert (found.scores > NO_HYPOTHESIS).all() and (np.diff(found.scores) <= 0).all()
    assert (found.lengths.min(), found.lengths.max()) == (4, 11)
    for row in range(64):
        replies = [
            ids[:n].tolist() for ids, n in zip(found.tokens[row], found.lengths[row], strict=True)
        ]
        assert len(set(map(tuple, replies))) > 1
        for ids, score in zip(replies, found.scores[row], strict=True):
            assert min(ids) > END and len(set(itertools.pairwise(ids))) == len(ids) - 1
            if len(ids) < 11:
                total = table[row, [*ids, END]].sum()
                assert score == pytest.approx(total / ((len(ids) + 3) / 6) ** 0.65, abs=1e-4)


def test_a_sample_depends_on_its_own_key_alone(logits):
    keys = keys_for(64)
    first = draw(BLOCKED, logits, keys).tokens
    others_changed = logits.copy()
    others_changed[1:] = np.nan
    np.testing.assert_array_equal(draw(BLOCKED, others_changed[::-1], keys[::-1])[0][-1], first[0])
    assert (draw(BLOCKED, logits, keys[::-1]).tokens != first).any(axis=(1, 2)).all()


def test_a_dead_end_leaves_empty_slots(logits):
    logits = logits.copy()
    logits[:, 4:] = -np.inf  # One word cannot make four tokens without repeating a bigram.
    assert (draw(BLOCKED, logits, keys_for(64)).scores == NO_HYPOTHESIS).all()


def test_top_k_equals_a_stable_sort():
    logits = np.random.default_rng(2).integers(-200, 200, (20, 1000)).astype(np.float32)
    logits[:, ::3] = -np.inf
    values, ids = jax.jit(jax.vmap(lambda row: selection.top_k(row, 50)))(logits)
    np.testing.assert_array_equal(ids, np.argsort(-logits, stable=True)[:, :50])
    np.testing.assert_array_equal(values, -np.sort(-logits)[:, :50])
