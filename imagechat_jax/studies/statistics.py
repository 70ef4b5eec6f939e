"""Tests, intervals and agreement. A figure that the data cannot give is None."""

import collections
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from imagechat_jax.metrics import ranking

# Shares of wins, ties and losses. The narratives paper states no null, but its figures imply this.
_PAPER_NULL = (0.4, 0.2, 0.4)
_BANDS = {0.2: "slight", 0.4: "fair", 0.6: "moderate", 0.8: "substantial", 1.0: "almost perfect"}


def share(hits: ArrayLike, photos: ArrayLike) -> tuple[float, list[float]]:
    """A percentage and its Wilson interval, widened as far as ratings of one photo go together."""
    summary = ranking.recall_summary(np.where(hits, 1, 2), photos)  # A hit is a first rank.
    return summary["r@1"], summary["r@1_interval"]


def mean(values: ArrayLike, photos: ArrayLike) -> tuple[float, list[float] | None]:
    estimate, interval = ranking.mean_interval(values, photos)
    return estimate, None if math.isnan(interval[0]) else interval


def ratio(
    values: ArrayLike, references: ArrayLike, photos: ArrayLike
) -> tuple[float, list[float] | None]:
    """One mean as a percentage of another, from paired ratings, with a delta-method interval."""
    top, bottom = np.asarray(values, float), np.asarray(references, float)
    estimate = top.mean() / bottom.mean()
    return mean(100 * (estimate + (top - estimate * bottom) / bottom.mean()), photos)


def contest(wins: int, ties: int, losses: int) -> dict[str, Any]:
    """Exact binomial and chi-squared tests of equal odds. Only the paper's statistic sees ties."""
    decided = wins + losses
    at_least = [_at_least(count, decided) for count in (wins, losses)]
    statistic = (wins - losses) ** 2 / decided if decided else 0.0
    counts = np.array([wins, ties, losses])
    papers = _pearson(counts, counts.sum() * np.array(_PAPER_NULL))
    return {
        "wins": wins,
        "ties": ties,
        "losses": losses,
        "p_two_sided": min(1.0, 2 * min(at_least)),
        "p_one_sided": at_least[0],
        "chi2": statistic,
        "chi2_p": float(special.chdtrc(1, statistic)),
        "paper_chi2": papers,
        "paper_chi2_p": float(special.chdtrc(2, papers)),
    }


def independence(counts: ArrayLike) -> dict[str, float]:
    """Pearson's test that two rows of yes and no counts have the same odds."""
    table = np.asarray(counts, float)
    statistic = _pearson(table, np.outer(table.sum(1), table.sum(0)) / table.sum())
    return {"chi2": statistic, "chi2_p": float(special.chdtrc(1, statistic))}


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


def _at_least(heads: int, tosses: int) -> float:
    return float(special.betainc(heads, tosses - heads + 1, 0.5)) if heads else 1.0


def _pearson(counts: np.ndarray, expected: np.ndarray) -> float:
    possible = expected > 0
    return float(((counts - expected)[possible] ** 2 / expected[possible]).sum())
