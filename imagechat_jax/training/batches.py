"""The order of the training data: a function of the seed and the step alone."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import grain
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict

from imagechat_jax import sharding
from imagechat_jax.tasks.examples import Examples


@dataclasses.dataclass(frozen=True)
class Plan:
    """Each epoch is a fresh shuffle of all examples, and its last batch may be short."""

    examples: int
    batch_size: int
    steps: int
    seed: int

    @classmethod
    def of(cls, config: ConfigDict, examples: int) -> "Plan":
        size = min(config.train.batch_size, examples)
        steps = config.train.steps or math.ceil(config.train.epochs * math.ceil(examples / size))
        return cls(examples, size, steps, config.seed)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.examples / self.batch_size)

    def rows(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, self.steps_per_epoch)
        order = _shuffle(self.examples, self.seed, epoch)
        return order[place * self.batch_size : (place + 1) * self.batch_size]


@functools.lru_cache(maxsize=2)
def _shuffle(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.RandomState([seed, epoch]).permutation(count)


def batches(examples: Examples, plan: Plan, start: int, mesh: Mesh) -> Iterator[Any]:
    """Yields global batches from step `start`, read ahead. A host reads only its own rows."""
    steps = grain.MapDataset.range(start, plan.steps)
    loaded = steps.map(lambda step: examples.host_batch(plan.rows(step), plan.batch_size, mesh))
    for batch in loaded.to_iter_dataset(grain.ReadOptions(num_threads=1, prefetch_buffer_size=4)):
        yield sharding.from_host_rows(batch, mesh)
