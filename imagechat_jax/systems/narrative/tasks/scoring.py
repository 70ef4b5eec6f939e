"""Running a narrative task's network on some rows, and summing up its scores."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from imagechat_jax.data.examples import Column, Examples, Lookup, predict
from imagechat_jax.metrics import intervals
from imagechat_jax.training.task import Scores, Variables


def infer(
    function: Callable[..., Any],
    variables: Variables,
    columns: Mapping[str, np.ndarray],
    size: int,
    *static: Any,
) -> Any:
    """Like `predict`, in batches of exactly `size`, so that any number of rows compiles once."""
    count = len(next(iter(columns.values())))
    rows = np.arange(max(count, size)) % count
    padded = Examples({name: column[rows] for name, column in columns.items()})
    return jax.tree.map(lambda x: x[:count], predict(function, variables, padded, size, static))


def mean_score(name: str, values: Any, groups: Any = None, least: float = 0) -> Scores:
    """Returns the mean of values from `least` to 1 as a percentage, with its interval."""
    percentages = 100 * np.asarray(values, float)
    mean, interval = intervals.mean_interval(percentages, groups, (100 * least, 100))
    return {name: mean, f"{name}_interval": interval}


def shuffled(column: Column) -> Lookup:
    """Gives each record the photo of another."""
    assert isinstance(column, Lookup)
    return Lookup(column.table, np.random.RandomState(0).permutation(column.index))


def taken(examples: Examples, rows: np.ndarray) -> Examples:
    """Returns these rows alone, without their `info`."""
    return Examples(
        {
            name: Lookup(column.table, column.index[rows])
            if isinstance(column, Lookup)
            else column[rows]
            for name, column in examples.columns.items()
        }
    )
