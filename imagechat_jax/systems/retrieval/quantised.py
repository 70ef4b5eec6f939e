"""Reply vectors at a byte a number, whose scores have a known largest error."""

import jax
import jax.numpy as jnp
import numpy as np

from imagechat_jax.pretrained import linear

_BLOCK = 512  # Rows that stay in a CPU's cache while they are rounded.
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

    def upper_bounds(self, query: np.ndarray) -> np.ndarray:
        """Returns a number for each vector that its dot product with `query` does not exceed."""
        scaled = query * self._steps
        offset = self._centres @ query + _ROUNDING * np.abs(scaled).sum()
        return np.asarray(_products(self._codes, scaled)) + offset


@jax.jit
def _products(codes: jax.Array, query: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return linear.project(query[None], codes, None, jnp.float32)[0]
