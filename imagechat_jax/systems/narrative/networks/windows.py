"""Linear SVMs that score every window of a feature map, after DeepProposal.

A window is a span of rows and a span of columns. Its score is linear in the cells, so each cell
is scored once and the scores are pooled by two small matrix products, with no descriptor built.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from imagechat_jax.nn.layers import Batch

# The parts of a window that have weights of their own, as (rows, columns).
_WHOLE = [("all", "all")]
_QUARTERS = [(rows, columns) for rows in ("first", "second") for columns in ("first", "second")]
_BORDERS = [
    part
    for edge in ("before", "opening", "closing", "after")
    for part in ((edge, "all"), ("all", edge))
]


@dataclasses.dataclass(frozen=True)
class Lattice:
    """The windows of one scale: each side is one of `lengths` steps, out of `steps`."""

    steps: int
    lengths: tuple[int, ...]

    @functools.cached_property
    def spans(self) -> np.ndarray:
        """[spans, 2], as shares of the side."""
        spans = [(at, at + n) for n in self.lengths for at in range(self.steps - n + 1)]
        return np.array(spans, np.float32).reshape(-1, 2) / self.steps

    @functools.cached_property
    def boxes(self) -> np.ndarray:
        """[windows, 4], rows first."""
        rows, columns = np.broadcast_arrays(self.spans[:, None], self.spans[None])
        return np.stack([columns, rows], axis=-1).reshape(-1, 4)

    def pooling(self, part: str, cells: int) -> np.ndarray:
        """Returns [spans, cells] weights that average a part of each span, padded with zeros."""
        (start, end), step = self.spans.T, 1 / self.steps
        low, high = {
            "all": (start, end),
            "first": (start, (start + end) / 2),
            "second": ((start + end) / 2, end),
            "before": (start - step, start),
            "opening": (start, start + step),
            "closing": (end - step, end),
            "after": (end, end + step),
        }[part]
        edges = np.linspace(0, 1, cells + 1, dtype=np.float32)
        shared = np.minimum(high[:, None], edges[1:]) - np.maximum(low[:, None], edges[:-1])
        return np.maximum(shared, 0) / (high - low)[:, None]

    def shape_terms(self, with_place: bool) -> np.ndarray:
        x0, y0, x1, y1 = self.boxes.T
        width, height = x1 - x0, y1 - y0
        terms = [width, height, width * height]
        if with_place:
            terms += [np.log(width), np.log(height), np.abs(np.log(width / height))]
            terms += [np.abs(x0 + x1 - 1), np.abs(y0 + y1 - 1), y0 + y1 - 1]
        return np.stack(terms, axis=-1)


class WindowSVM(nn.Module):
    lattice: Lattice
    quarters: bool
    borders: bool  # Also weighs the cells on both sides of each edge, and the window's place.
    normalise: bool  # Scales each part's mean vector to length 1, as DeepProposal does.

    @nn.compact
    def __call__(self, cells: jax.Array) -> jax.Array:
        """Returns the margins [B, windows] for a map [B, height, width, channels]."""
        cells = cells.astype(jnp.float32)
        parts = _WHOLE + _QUARTERS * self.quarters + _BORDERS * self.borders
        rows, columns = (
            np.stack([self.lattice.pooling(part[axis], cells.shape[1]) for part in parts])
            for axis in range(2)
        )
        scores = nn.Dense(len(parts), not self.normalise, kernel_init=nn.initializers.zeros)(cells)
        if self.normalise:
            pooled = jnp.einsum("piy,byxp,pjx->bpij", rows, scores, columns)
            margins = (pooled / pooled_lengths(cells, rows, columns)).sum(axis=1)
        else:
            margins = jnp.einsum("piy,byxp,pjx->bij", rows, 0.3 * scores, columns)
        prior = nn.Dense(1, kernel_init=nn.initializers.zeros, name="shape")
        return margins.reshape(len(cells), -1) + prior(self.lattice.shape_terms(self.borders)).T


def pooled_lengths(cells: jax.Array, rows: np.ndarray, columns: np.ndarray) -> jax.Array:
    """Returns the norm of each part's mean vector, [B, parts, spans, spans], by inner products."""
    products = jnp.einsum("byxc,bvuc->byvxu", cells, cells)
    down, across = (jnp.einsum("psi,psj->psij", side, side) for side in (rows, columns))
    return jnp.sqrt(jnp.einsum("piyv,byvxu,pjxu->bpij", down, products, across) + 1e-6)


class Cascade(nn.Module):
    """For each scale, an SVM on the coarse map and one with quarters on the fine map."""

    lattices: tuple[Lattice, ...]
    borders: bool
    normalise: bool

    @nn.compact
    def __call__(self, batch: Batch) -> jax.Array:
        """Returns [B, 2, windows]: both stages' margins for the windows of all scales."""

        def stage(name: str) -> jax.Array:
            settings = name == "fine", self.borders, self.normalise
            margins = [
                WindowSVM(lattice, *settings, name=f"{name}{scale}")(batch[f"{name}{scale}"])
                for scale, lattice in enumerate(self.lattices)
            ]
            return jnp.concatenate(margins, axis=1)

        return jnp.stack([stage("coarse"), stage("fine")], axis=1)
