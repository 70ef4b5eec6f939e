"""Reply vectors at a byte a number, whose scores have a known largest error."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from imagechat_jax.pretrained import linear

_BLOCK = 512  # Rows that stay in a CPU's cache while they are rounded.
_SAMPLED = 16  # One score in so many.
_ROUNDING = 0.51  # Half a step, and a margin for the sums in float32.


class QuantisedVectors:
    """A search is bound by memory, and these are a quarter of the bytes to read."""

    def __init__(self, vectors: np.ndarray) -> None:
        low, high = vectors.min(axis=0), vectors.max(axis=0)
        self._centres, self._steps = (low + high) / 2, (high - low) / 254
        inverses = 1 / np.where(self._steps > 0, self._steps, np.float32(1))
        codes = np.empty(vectors.shape, np.int8)
        for start in range(0, len(vectors), _BLOCK):
            rows = slice(start, start + _BLOCK)
            codes[rows] = np.rint((vectors[rows] - self._centres) * inverses)
        self._codes = jax.device_put(codes)

    def shortlist(
        self, query: np.ndarray, fits: np.ndarray, bonus: Any, count: int
    ) -> tuple[np.ndarray, float]:
        """Returns about `count` places that fit, in order, and a score that no other exceeds."""
        scaled = query * self._steps
        scores = np.asarray(_products(self._codes, scaled))
        scores = scores + bonus if np.ndim(bonus) or bonus else scores
        # Any floor is sound, so a sample chooses it.
        sample = scores[::_SAMPLED][fits[::_SAMPLED]]
        rank = max(count // _SAMPLED, 1)
        floor = np.partition(sample, -rank)[-rank] if len(sample) > rank else -np.inf
        places = np.flatnonzero(scores >= floor)
        return places[fits[places]], floor + self._centres @ query + _ROUNDING * np.abs(
            scaled
        ).sum()


@jax.jit
def _products(codes: jax.Array, query: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return linear.project(query[None], codes, None, jnp.float32)[0]
