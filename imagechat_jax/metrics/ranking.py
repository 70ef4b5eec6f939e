"""Ranks, recall and 95% intervals."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from imagechat_jax.errors import UserError

_NORMAL_QUANTILE = 1.959963984540054  # Leaves 2.5% in each tail.


def ranks(true_scores: ArrayLike, other_scores: ArrayLike) -> np.ndarray:
    """The 1-based rank of each true score [B] among its row of other scores [B, C].

    Ties and NaN count against the true reply, so a collapsed or diverged model comes last.
    Minus infinity in `other_scores` is padding and never counts.
    """
    true, others = np.asarray(true_scores), np.asarray(other_scores)
    if others.ndim != 2 or true.shape != others.shape[:1]:
        raise ValueError(f"Expected scores [B] and [B, C], got {true.shape} and {others.shape}.")
    beaten = (others < true[:, None]) | (others == -np.inf)
    return 1 + np.count_nonzero(~beaten, axis=1)


def mean_interval(values: ArrayLike, groups: ArrayLike | None = None) -> tuple[float, list[float]]:
    """The mean and its Student interval, in the units of `values`.

    Values that share a label in `groups` may be correlated. To compare two systems on the same
    examples, pass their differences. One group gives no estimate of spread: both bounds are NaN.
    """
    from scipy.special import stdtrit

    values = _examples(values)
    labels = _labels(groups, len(values))
    mean, freedom = float(values.mean()), int(labels.max())
    if freedom == 0:
        return mean, [math.nan, math.nan]
    margin = float(stdtrit(freedom, 0.975)) * math.sqrt(_variance_of_mean(values, labels))
    return mean, [mean - margin, mean + margin]


def recall_summary(ranks: ArrayLike, groups: ArrayLike | None) -> dict[str, Any]:
    """Recall at 1 and 5, with Wilson intervals at the sample size that `groups` leaves."""
    places = _examples(ranks)
    labels = _labels(groups, len(places))
    summary: dict[str, Any] = {"examples": len(places)}
    for cutoff in (1, 5):
        hits = places <= cutoff
        share = float(hits.mean())
        summary[f"r@{cutoff}"] = 100 * share
        summary[f"r@{cutoff}_interval"] = _wilson(share, _effective_size(hits, labels))
    return summary


def _examples(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, np.float64).ravel()
    if not array.size:
        raise UserError("There are no examples to score. Choose a split that has some.")
    return array


def _labels(groups: ArrayLike | None, size: int) -> np.ndarray:
    """Renumbers groups from 0. With no groups, each value is its own."""
    if groups is None:
        return np.arange(size)
    if np.shape(groups) != (size,):
        raise ValueError(f"Expected {size} group labels, got shape {np.shape(groups)}.")
    return np.unique(np.asarray(groups), return_inverse=True)[1]


def _variance_of_mean(values: np.ndarray, labels: np.ndarray) -> float:
    """The sandwich estimate, which is the usual s^2 / n when each group has one value."""
    residuals = np.bincount(labels, weights=values - values.mean())
    count = len(residuals)
    return float(residuals @ residuals) * count / (count - 1) / len(values) ** 2


def _effective_size(hits: np.ndarray, labels: np.ndarray) -> float:
    """How many independent trials would give the same variance (Kish's design effect)."""
    share, sizes = float(hits.mean()), np.bincount(labels)
    if sizes.max() == 1:
        return len(hits)
    if share in (0, 1) or len(sizes) == 1:
        # The data say nothing of the correlation, so assume that it is total.
        return len(hits) ** 2 / float(sizes @ sizes)
    independent = share * (1 - share) / len(hits)
    return len(hits) * independent / max(_variance_of_mean(hits, labels), independent)


def _wilson(share: float, size: float) -> list[float]:
    spread = _NORMAL_QUANTILE**2 / size
    centre = (share + spread / 2) / (1 + spread)
    margin = math.sqrt(spread * (share * (1 - share) + spread / 4)) / (1 + spread)
    # The ends are exact, so that rounding never leaves the estimate outside its interval.
    low = 0.0 if share == 0 else centre - margin
    high = 1.0 if share == 1 else centre + margin
    return [100 * low, 100 * high]
