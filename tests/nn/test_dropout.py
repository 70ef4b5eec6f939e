import jax
import numpy as np
import pytest

from imagechat_jax.nn.layers import Dropout, keep_mask

SHAPE = (512, 512)
NOISE = 4.5 / 512  # 4.5 standard errors of a correlation.


def correlation(first, second):
    return abs(np.corrcoef(first.ravel(), second.ravel())[0, 1])


@pytest.mark.parametrize("rate", [0.05, 0.5])
def test_bits_have_the_rate_and_are_uncorrelated_in_space_and_between_steps(rate):
    keys = [jax.random.fold_in(jax.random.key(0), step) for step in (0, 1)]
    bits, next_bits = (np.array(keep_mask(key, rate, SHAPE)) for key in keys)
    deviation = (rate * (1 - rate)) ** 0.5
    assert bits.mean() == pytest.approx(1 - rate, abs=NOISE * deviation)
    assert correlation(bits, next_bits) < NOISE
    for lag in (1, 2, 3, 64, 300, 512, 4096):
        assert correlation(bits, np.roll(bits, lag)) < NOISE
    for axis in (0, 1):
        assert bits.mean(axis).std() == pytest.approx(deviation / 512**0.5, rel=0.15)


def test_it_acts_only_with_a_key_and_keeps_the_mean():
    ones = np.ones(SHAPE, np.float32)
    assert Dropout(0.5).apply({}, ones) is ones
    dropped = np.array(Dropout(0.5).apply({}, ones, rngs={"dropout": jax.random.key(0)}))
    assert np.unique(dropped).tolist() == [0, 2]
