"""PCA of feature maps, so that the networks that read every cell train quickly."""

import base64
import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_SAMPLE_CELLS = 20_000
_CHUNK = 32


@dataclasses.dataclass(frozen=True, eq=False)
class MapPca:
    """Takes signed square roots, average-pools to `cells` a side, and projects by PCA."""

    cells: int
    projection: (
        np.ndarray
    )  # float16 [channels + 1, D]: the axes, then the offset that centres them.

    @classmethod
    def fit(cls, maps: np.ndarray, cells: int, width: int) -> "MapPca":
        """Finds the axes of an even sample of maps [N, height, width, channels]."""
        from scipy import linalg

        sample = maps[:: max(len(maps) * cells**2 // _SAMPLE_CELLS, 1)]
        x = np.asarray(_pooled_roots(sample, cells)).reshape(-1, maps.shape[-1])
        mean, channels = x.mean(axis=0), x.shape[1]
        largest = (max(channels - width, 0), channels - 1)
        variances, axes = linalg.eigh((x - mean).T @ (x - mean) / len(x), subset_by_index=largest)
        # Half way to whitening: full whitening would make noise of the last axes.
        spread = np.maximum(variances, 1e-4 * variances.max() + 1e-12) ** 0.25
        axes = axes / spread / np.sqrt(np.mean(spread**2))
        return cls(cells, np.vstack([axes, -mean @ axes]).astype(np.float16))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "MapPca":
        values = np.frombuffer(base64.b64decode(stored["projection"]), "<f2")
        return cls(stored["cells"], values.reshape(-1, stored["width"]))

    def to_json(self) -> dict[str, Any]:
        packed = base64.b64encode(self.projection.astype("<f2").tobytes()).decode()
        return {"cells": self.cells, "width": self.projection.shape[1], "projection": packed}

    def __call__(self, maps: np.ndarray) -> np.ndarray:
        """Returns float16 [N, cells, cells, D]."""
        projection = jnp.asarray(self.projection, jnp.float32)
        size = min(_CHUNK, len(maps))
        reduced = np.empty((len(maps), self.cells, self.cells, projection.shape[1]), np.float16)
        for start in range(0, len(maps), size):
            start = min(start, len(maps) - size)  # Every chunk has the one compiled shape.
            chunk = maps[start : start + size]
            reduced[start : start + size] = _reduced(chunk, self.cells, projection)
        return reduced


def _pooled_roots(maps: Any, cells: int) -> jax.Array:
    x = jnp.asarray(maps).astype(jnp.float32)
    x = jnp.sign(x) * jnp.sqrt(jnp.abs(x))
    if (step := x.shape[1] // cells) > 1:
        corners = [(row, column) for row in range(step) for column in range(step)]
        return sum(x[:, row::step, column::step] for row, column in corners) / jnp.float32(step**2)
    return x


@functools.partial(jax.jit, static_argnums=1)
def _reduced(maps: jax.Array, cells: int, projection: jax.Array) -> jax.Array:
    x = jnp.matmul(_pooled_roots(maps, cells), projection[:-1], precision="highest")
    return (x + projection[-1]).astype(jnp.float16)
