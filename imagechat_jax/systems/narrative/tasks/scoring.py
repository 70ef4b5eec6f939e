"""What the narrative tasks' scores share."""

from typing import Any

import numpy as np

from imagechat_jax.data.examples import Column, Lookup
from imagechat_jax.metrics import intervals
from imagechat_jax.training.task import Scores


def mean_score(name: str, values: Any, groups: Any = None, least: float = 0) -> Scores:
    """Returns the mean of values from `least` to 1 as a percentage, with its interval."""
    percentages = 100 * np.asarray(values, float)
    mean, interval = intervals.mean_interval(percentages, groups, (100 * least, 100))
    return {name: mean, f"{name}_interval": interval}


def shuffled(column: Column) -> Lookup:
    """Permutes the photos among the records, as a control."""
    assert isinstance(column, Lookup)
    return Lookup(column.table, np.random.RandomState(0).permutation(column.index))
