"""Tests, intervals and agreement. A figure that the data cannot give is None."""

import collections
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats

from imagechat_jax.metrics import intervals

# Shares of wins, ties and losses. The narratives paper states no null, but its figures imply this.
_PAPER_NULL = (0.4, 0.2, 0.4)
_BANDS = {0.2: "slight", 0.4: "fair", 0.6: "moderate", 0.8: "substantial", 1.0: "almost perfect"}


def share(hits: ArrayLike, photos: ArrayLike) -> tuple[float, list[float]]:
    """Returns a percentage and its Wilson interval, with ratings clustered by photo."""
    return intervals.mean_interval(100.0 * np.asarray(hits), photos)


def mean(values: ArrayLike, photos: ArrayLike, top: int) -> tuple[float, list[float] | None]:
    """The mean of ratings from 1 to `top`. One photo says nothing of the spread over photos."""
    estimate, interval = intervals.mean_interval(values, photos, (1, top))
    return estimate, interval if len(np.unique(np.asarray(photos))) > 1 else None


def ratio(
    values: ArrayLike, references: ArrayLike, photos: ArrayLike, top: int
) -> tuple[float, list[float] | None]:
    """One mean as a percentage of another, from paired ratings of 1 to `top`.

    As in Fieller's method, the interval holds each ratio r for which the mean of
    `values - r * references` could be 0.
    """
    own, other = np.asarray(values, float), np.asarray(references, float)
    estimate = float(own.mean() / other.mean())
    if len(np.unique(np.asarray(photos))) == 1:
        return 100 * estimate, None

    def bound(r: float, side: int) -> float:
        return intervals.mean_interval(own - r * other, photos, (1 - r * top, top - r))[1][side]

    low, high = (
        optimize.brentq(bound, estimate, end, (side,)) for side, end in enumerate((1 / top, top))
    )
    return 100 * estimate, [100 * low, 100 * high]


def contest(wins: int, ties: int, losses: int) -> dict[str, Any]:
    """Exact binomial and chi-squared tests of equal odds. Only the paper's statistic sees ties."""
    counts = np.array([wins, ties, losses])
    papers = stats.chisquare(counts, counts.sum() * np.array(_PAPER_NULL))
    # With ties alone nothing speaks for either side, just as with an even split.
    even = stats.chisquare([wins, losses] if wins + losses else [1, 1])
    two_sided, one_sided = (
        float(stats.binomtest(wins, wins + losses, alternative=side).pvalue)
        if wins + losses
        else 1.0
        for side in ("two-sided", "greater")
    )
    return {
        "wins": wins,
        "ties": ties,
        "losses": losses,
        "p_two_sided": two_sided,
        "p_one_sided": one_sided,
        "chi2": float(even.statistic),
        "chi2_p": float(even.pvalue),
        "paper_chi2": float(papers.statistic),
        "paper_chi2_p": float(papers.pvalue),
    }


def independence(counts: ArrayLike) -> dict[str, float]:
    """Pearson's test that two rows of yes and no counts have the same odds."""
    table = np.asarray(counts)
    test = stats.chi2_contingency(table[:, table.any(axis=0)], correction=False)
    return {"chi2": float(test.statistic), "chi2_p": float(test.pvalue)}


def bennett_s(ratings: Iterable[Sequence[Hashable]], categories: int) -> float | None:
    """Agreement beyond uniform chance, over the things that were rated twice or more."""
    shares = [
        sum(math.comb(n, 2) for n in collections.Counter(own).values()) / math.comb(len(own), 2)
        for own in ratings
        if len(own) > 1
    ]
    return (categories * sum(shares) / len(shares) - 1) / (categories - 1) if shares else None


def band(agreement: float) -> str:
    """Landis and Koch's name for a level of agreement."""
    level = round(agreement, 2)
    return "poor" if level < 0 else next(name for top, name in _BANDS.items() if level <= top)
