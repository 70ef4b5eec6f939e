"""95% confidence intervals for the mean of a measure, with clustered examples."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from imagechat_jax.errors import UserError

PERCENT = (0.0, 100.0)
PERCENT_DIFFERENCE = (-100.0, 100.0)

_ROUNDING = 1e-3
_Z_SQUARED = 1.959963984540054**2  # The normal quantile that leaves 2.5% in each tail.


def mean_interval(
    values: ArrayLike, groups: ArrayLike | None = None, scale: tuple[float, float] = PERCENT
) -> tuple[float, list[float]]:
    """Returns the mean and its score interval, which cannot leave `scale`.

    For values of two kinds, such as hits and misses, it is Wilson's interval. For others it
    extends Wilson's: a mean is tested with the variance that the sample would have if enough of
    it moved to that end of the scale to give that mean. So equal values still get a width.

    Args:
      values: One for each example. To compare two systems, pass their paired differences.
      groups: A label for each example. Those that share one, as a photo's do, may be correlated.
      scale: The least and the greatest value that the measure can take.
    """
    values = np.asarray(values, np.float64).ravel()
    if not values.size:
        raise UserError("There are no examples to score. Choose a split that has some.")
    mean, variance = float(values.mean()), float(values.var())
    size = _effective_size(values, groups)
    if values.min() < scale[0] - _ROUNDING or values.max() > scale[1] + _ROUNDING:
        raise ValueError(f"Values from {values.min()} to {values.max()} leave the scale {scale}.")

    def bound(end: float) -> float:
        room = abs(end - mean)
        if np.all(values == end) or room == 0:
            return mean
        # The share w that moves solves size (w room)^2 = z^2 (1 - w) (variance + w room^2).
        relative = variance / room**2
        a, b, c = size + _Z_SQUARED, _Z_SQUARED * (1 - relative), _Z_SQUARED * relative
        return mean + (end - mean) * (b + math.sqrt(b * b + 4 * a * c)) / (2 * a)

    return mean, [bound(scale[0]), bound(scale[1])]


def unbounded_interval(values: ArrayLike, groups: ArrayLike) -> tuple[float, list[float]]:
    """Returns the mean of a measure without a scale, such as length, and Student's interval."""
    from scipy import stats

    values = np.asarray(values, np.float64)
    mean, freedom = float(values.mean()), len(np.unique(np.asarray(groups))) - 1
    if not freedom:
        return mean, []
    size = max(_effective_size(values, groups) - 1, 1)
    margin = float(stats.t.ppf(0.975, freedom) * values.std() / math.sqrt(size))
    return mean, [mean - margin, mean + margin]


def pooled_difference(
    before: Sequence[Sequence[float]], after: Sequence[Sequence[float]], groups: np.ndarray
) -> tuple[float, list[float]]:
    """Returns the change in the mean of all observations, and Student's interval.

    The sides hold the same examples, each with any number of observations. So each mean is a
    ratio of sums, whose variance comes from the delta method. `groups` are numbered from 0.
    """
    from scipy import stats

    change, influence = 0.0, np.zeros(groups.max() + 1)
    for sign, side in ((-1, before), (1, after)):
        sums, counts = (np.bincount(groups, list(map(f, side))) for f in (math.fsum, len))
        mean = float(sums.sum() / counts.sum())
        change += sign * mean
        influence += sign * (sums - mean * counts) / counts.sum()
    if (size := len(influence)) < 2:
        return change, []
    error = math.sqrt(influence @ influence * size / (size - 1))
    margin = float(stats.t.ppf(0.975, size - 1)) * error
    return change, [change - margin, change + margin]


def _effective_size(values: np.ndarray, groups: ArrayLike | None) -> float:
    """How many independent examples would give the mean this variance (Kish's design effect)."""
    if groups is None:
        return len(values)
    if np.shape(groups) != values.shape:
        raise ValueError(f"Expected {len(values)} group labels, got shape {np.shape(groups)}.")
    _, labels, sizes = np.unique(np.asarray(groups), return_inverse=True, return_counts=True)
    if sizes.max() == 1 or len(sizes) == 1 or np.ptp(values) == 0:
        # The data say nothing of the correlation within a group, so assume that it is total.
        return len(values) ** 2 / float(sizes @ sizes)
    residuals = np.bincount(labels, weights=values - values.mean())
    clustered = float(residuals @ residuals) * len(sizes) / (len(sizes) - 1) / len(values) ** 2
    return float(values.var() / max(clustered, values.var() / len(values)))
