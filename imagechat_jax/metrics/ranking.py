"""Ranks and recall."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from imagechat_jax.metrics import intervals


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


def recall_summary(ranks: ArrayLike, groups: ArrayLike | None) -> dict[str, Any]:
    """Recall at 1 and 5, with Wilson intervals at the sample size that `groups` leaves."""
    summary: dict[str, Any] = {"examples": np.size(ranks)}
    for cutoff in (1, 5):
        recall, interval = intervals.mean_interval(100.0 * (np.asarray(ranks) <= cutoff), groups)
        summary |= {f"r@{cutoff}": recall, f"r@{cutoff}_interval": interval}
    return summary


def score_choices(
    queries: np.ndarray, keys: np.ndarray, choices: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Returns each query's dot products with its chosen keys."""
    # Not a BLAS product, which may round equal rows differently and so break their ties.
    return [np.einsum("cd,d->c", keys[row], q) for q, row in zip(queries, choices, strict=True)]


def rank_of_true_reply(scores: Sequence[np.ndarray]) -> np.ndarray:
    """Returns the rank of each turn's first score among its others."""
    return np.concatenate([ranks(row[:1], row[None, 1:]) for row in scores])
