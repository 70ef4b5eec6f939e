import dataclasses
import itertools
import math

import numpy as np
import pytest
from scipy import stats

from imagechat_jax.studies import analyses, statistics
from imagechat_jax.studies.responses import Response


# The narratives paper's Table 5. It misprints the first chi-squared and the second exponent.
@pytest.mark.parametrize(
    ("counts", "chi2", "p"),
    [
        ((2208, 1222, 1570), "163.37", "1.40e-25"),
        ((2970, 538, 1492), "812.93", "1.15e-110"),
        ((1890, 1454, 1656), "271.33", "4.54e-05"),
    ],
)
def test_table_5(counts, chi2, p):
    found = statistics.contest(*counts)
    assert (f"{found['paper_chi2']:.2f}", f"{found['p_one_sided']:.2e}") == (chi2, p)


def test_ties_alone_sway_only_the_papers_statistic():
    found = statistics.contest(1773, 1454, 1773)  # Table 5's last row, had the rest split evenly.
    assert found["paper_chi2"] == pytest.approx(206.116 + 51.529, abs=0.001)
    assert (found["chi2"], found["chi2_p"], found["p_two_sided"]) == (0, 1, 1)


@pytest.mark.parametrize(
    ("counts", "two_sided", "one_sided", "chi2", "papers"),
    [
        ((7, 2, 1), 18 / 256, 9 / 256, 4.5, 4.5),
        ((0, 3, 9), 2 / 512, 1, 9, 8.625),
        ((9, 0, 0), 2 / 512, 1 / 512, 9, 13.5),
        ((5, 0, 5), 1, 638 / 1024, 0, 2.5),
        ((0, 4, 0), 1, 1, 0, 16),
    ],
)
def test_a_contest_gives_the_values_of_the_formulas(counts, two_sided, one_sided, chi2, papers):
    found = statistics.contest(*counts)
    assert (found["p_two_sided"], found["p_one_sided"]) == pytest.approx((two_sided, one_sided))
    assert (found["chi2"], found["paper_chi2"]) == pytest.approx((chi2, papers))
    tails = math.erfc(math.sqrt(chi2 / 2)), math.exp(-papers / 2)  # One and two degrees of freedom.
    assert (found["chi2_p"], found["paper_chi2_p"]) == pytest.approx(tails)


def test_table_4s_overall_score_is_the_mean_of_the_five():
    """DenseCap's column, whose mean the paper prints as 3.201."""
    fours = {"D": 102, "I": 336, "A": 188, "N": 146, "E": 257}  # Of 1,000 ratings; the rest are 3.
    blank = dict.fromkeys(field.name for field in dataclasses.fields(Response))
    blank |= {"system": "DenseCap", "options": tuple("12345")}
    rows = [
        Response(**blank | {"screen": n, "photo": n, "measure": name, "value": 3 + (n < count)})
        for name, count in fours.items()
        for n in range(1000)
    ]
    scores = [round(row["score"], 3) for row in analyses.scales(rows)["scores"]]
    assert scores == [3.102, 3.336, 3.188, 3.146, 3.257, 3.206]


def test_table_7():
    found = statistics.independence([[664, 336], [217, 783]])
    chi2 = 2000 * (664 * 783 - 336 * 217) ** 2 / (1000 * 1000 * 881 * 1119)
    assert list(found.values()) == pytest.approx(
        [chi2, math.erfc(math.sqrt(chi2 / 2))], rel=1e-6, abs=0
    )
    assert statistics.independence([[4, 0], [3, 0]]) == {"chi2": 0, "chi2_p": 1}


def test_bennett_s_of_table_11():
    ratings = [[4, 4]] * 681 + [[4, 5]] * 319 + [[1]] * 50
    assert round(statistics.bennett_s(ratings, 5), 3) == 0.601
    assert [statistics.band(s) for s in (-0.1, 0.2, 0.4, 0.432, 0.601, 0.61, 1)] == [
        *("poor", "slight", "fair", "moderate", "moderate", "substantial", "almost perfect")
    ]


def test_bennett_s_counts_pairs_of_raters():
    assert statistics.bennett_s(itertools.product(range(5), repeat=3), 5) == pytest.approx(0)
    assert statistics.bennett_s([[1, 1, 2], [3, 3]], 3) == pytest.approx((3 * 2 / 3 - 1) / 2)
    assert statistics.bennett_s([[1], [2]], 5) is None


def test_a_share_has_wilsons_interval_and_repeats_do_not_narrow_it():
    hits = np.arange(500) < 247
    wilson = 100 * np.array(stats.binomtest(247, 500).proportion_ci(method="wilson"))
    for repeats in (1, 3):
        share, interval = statistics.share(hits.repeat(repeats), np.arange(500).repeat(repeats))
        assert share == pytest.approx(49.4)
        assert interval == pytest.approx(wilson, abs=0.01)


def test_a_ratios_interval_agrees_with_the_bootstrap():
    random = np.random.default_rng(0)
    references = random.integers(2, 4, 3000)
    values = np.maximum(references - random.integers(0, 3, 3000), 1)
    draws = random.integers(0, 3000, (2000, 3000))
    ratios = 100 * values[draws].mean(1) / references[draws].mean(1)
    ratio, interval = statistics.ratio(values, references, np.arange(3000), 3)
    assert ratio == pytest.approx(100 * values.sum() / references.sum())
    assert interval == pytest.approx(np.percentile(ratios, [2.5, 97.5]), abs=0.12)


@pytest.mark.parametrize("top", [3, 5, 7])
def test_intervals_of_two_ratings_stay_on_their_scales(top):
    for *own, a, b in itertools.product((1, 2, top), repeat=4):
        mean, (low, high) = statistics.mean(own, [0, 1], top)
        assert 1 <= low <= mean <= high <= top and low < high
        ratio, (low, high) = statistics.ratio(own, [a, b], [0, 1], top)
        assert 100 * (1 / top) <= low <= ratio <= high <= 100 * top and low < high
