import numpy as np
import pytest
from scipy import stats

from imagechat_jax.errors import UserError
from imagechat_jax.metrics.ranking import ranks, recall_summary


def test_ranks_match_scipy_with_ties_against_the_true_reply():
    scores = np.random.default_rng(0).integers(0, 6, (200, 10))
    expected = stats.rankdata(-scores, method="max", axis=1)[:, 0]
    np.testing.assert_array_equal(ranks(scores[:, 0], scores[:, 1:]), expected)


@pytest.mark.parametrize(
    ("true", "others", "rank"),
    [
        (np.nan, [0, 1, -np.inf], 3),
        (5, [np.nan, 1, -np.inf], 2),
        (-np.inf, [0, -np.inf, -np.inf], 2),
        (np.inf, [np.inf, 0, 0], 2),
        (0, [], 1),
    ],
)
def test_nan_counts_against_the_true_reply_and_padding_does_not(true, others, rank):
    assert ranks([true], [others]).tolist() == [rank]


@pytest.mark.parametrize(("hits", "trials"), [(0, 10), (3, 10), (10, 10), (1, 1), (481, 1000)])
def test_recall_of_independent_trials_matches_scipy(hits, trials):
    expected = stats.binomtest(hits, trials).proportion_ci(method="wilson")
    summary = recall_summary(np.where(np.arange(trials) < hits, 1, 9), None)
    percent, interval = summary["r@1"], summary["r@1_interval"]
    assert percent == pytest.approx(100 * hits / trials)
    assert interval == pytest.approx([100 * expected.low, 100 * expected.high])


def test_recall_intervals_cover_the_truth_when_turns_are_correlated():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), rng.integers(1, 8, 100))
    covered = np.zeros(2)
    for _ in range(500):
        hits = rng.random(len(groups)) < rng.beta(0.3, 0.7, 100)[groups]
        intervals = recall_summary(np.where(hits, 1, 9), groups)["r@1_interval"]
        ungrouped = recall_summary(np.where(hits, 1, 9), None)["r@1_interval"]
        covered += [low <= 30 <= high for low, high in (intervals, ungrouped)]
    assert 0.92 < covered[0] / 500 < 0.98
    assert covered[1] / 500 < 0.85


def test_recall_at_the_extremes_counts_each_dialogue_once():
    summary = recall_summary([2, 5, 3] * 10, np.repeat(np.arange(10), 3))
    assert (summary["examples"], summary["r@1"], summary["r@5"]) == (30, 0, 100)
    assert summary["r@1_interval"] == pytest.approx([0, 27.7533], abs=1e-4)
    assert summary["r@5_interval"] == pytest.approx([72.2467, 100], abs=1e-4)


def test_bad_input_is_refused():
    with pytest.raises(UserError, match="no examples"):
        recall_summary([], [])
    with pytest.raises(ValueError, match="2 group labels"):
        recall_summary([1, 2], [0])
    with pytest.raises(ValueError, match="Expected scores"):
        ranks([1], [[1], [2]])
