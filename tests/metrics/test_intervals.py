import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from imagechat_jax.metrics.intervals import PERCENT_DIFFERENCE, mean_interval


def test_few_hits_get_wilsons_interval_and_not_a_negative_bound():
    assert mean_interval([100] + [0] * 9) == (10, pytest.approx([1.7876, 40.4150], abs=1e-4))


def test_equal_values_get_a_width():
    """Of 16 examples, a kind that makes up 19.36% could have been missed."""
    _, interval = mean_interval([0] * 16, scale=PERCENT_DIFFERENCE)
    assert interval == pytest.approx([-19.3608, 19.3608], abs=1e-4)
    assert mean_interval([5] * 16, scale=(1, 5))[1] == [pytest.approx(4.2256, abs=1e-4), 5]


def test_values_off_the_scale_are_refused():
    with pytest.raises(ValueError, match="leave the scale"):
        mean_interval([-100, 0, 100])


def test_a_large_sample_gets_the_t_interval_of_its_groups_means():
    random = np.random.default_rng(0)
    values = random.uniform(0, 70, (20_000, 1)) + random.uniform(0, 30, (20_000, 3))
    expected = stats.ttest_1samp(values.mean(1), 0).confidence_interval()
    _, interval = mean_interval(values.ravel(), np.arange(20_000).repeat(3))
    assert interval == pytest.approx(expected, abs=0.005)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(-300, 300), st.integers(0, 3)), min_size=1, max_size=12))
def test_an_interval_holds_its_mean_and_stays_on_the_scale(examples):
    thirds, groups = np.transpose(examples)
    mean, (low, high) = mean_interval(thirds / 3, groups, PERCENT_DIFFERENCE)
    assert -100 <= low <= mean <= high <= 100 and low < high


@pytest.mark.parametrize("photos", [4, 20, 200])
@pytest.mark.parametrize(
    ("levels", "odds"),
    [
        ((-100, 0, 100), (0.02, 0.9, 0.08)),  # A paired difference.
        ((0, 30, 60, 90, 100), (0.05, 0.02, 0.02, 0.01, 0.9)),  # VQA's accuracy.
        ((1, 2, 3, 4, 5), (0.1, 0.2, 0.4, 0.2, 0.1)),
    ],
)
def test_intervals_cover_the_truth_when_a_photos_examples_go_together(photos, levels, odds):
    random, groups = np.random.default_rng(0), np.arange(photos).repeat(3)
    covered = []
    for _ in range(400):
        own, shared = random.choice(levels, (2, len(groups)), p=odds)
        values = np.where(random.random(len(groups)) < 0.7, shared[groups], own)
        _, (low, high) = mean_interval(values, groups, (levels[0], levels[-1]))
        covered.append(low <= np.dot(levels, odds) <= high)
    assert np.mean(covered) >= 0.93
    assert photos < 200 or np.mean(covered) < 0.99
