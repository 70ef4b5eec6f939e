"""Box geometry. A box is x0, y0, x1, y1, as shares of its photo's width and height."""

from collections.abc import Sequence
from typing import Any

import numpy as np

WHOLE = np.array([0.0, 0.0, 1.0, 1.0])


def area(boxes: Any) -> Any:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def shared_area(first: Any, second: Any, xp: Any = np) -> Any:
    """The area that boxes [..., 4] have in common. `xp` may be `jax.numpy`."""
    width, height = (
        xp.minimum(first[..., n + 2], second[..., n + 2])
        - xp.maximum(first[..., n], second[..., n])
        for n in range(2)
    )
    return xp.maximum(width, 0) * xp.maximum(height, 0)


def iou(first: Any, second: Any, xp: Any = np) -> Any:
    """Intersection over union, and 0 for two empty boxes."""
    shared = shared_area(first, second, xp)
    return shared / xp.maximum(area(first) + area(second) - shared, 1e-12)


def suppress(boxes: np.ndarray, scores: np.ndarray, overlap: float, count: int) -> np.ndarray:
    """Non-maximum suppression: returns the rows of up to `count` boxes, best first."""
    left = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while len(left) and len(kept) < count:
        kept.append(left[0])
        left = left[1:][iou(boxes[left[1:]], boxes[left[0]]) <= overlap]
    return np.array(kept, int)


def grow(box: np.ndarray, share: float) -> np.ndarray:
    """Equation 4 of the paper: each side moves out by a share of the box's own size."""
    margin = share * (box[2:] - box[:2])
    return np.clip(np.concatenate([box[:2] - margin, box[2:] + margin]), 0, 1)


def centred(box: np.ndarray) -> np.ndarray:
    half = (box[2:] - box[:2]) / 2
    return np.concatenate([0.5 - half, 0.5 + half])


def within(box: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Turns a box of a crop into a box of the photo, given the crop's own box."""
    return np.tile(frame[:2], 2) + box * np.tile(frame[2:] - frame[:2], 2)


def to_pixels(box: np.ndarray, size: Sequence[int]) -> tuple[int, int, int, int]:
    """Returns whole pixels inside a photo of this width and height, at least one each way."""
    x0, y0 = (min(round(float(box[n] * size[n])), size[n] - 1) for n in range(2))
    x1, y1 = (round(float(box[n + 2] * size[n])) for n in range(2))
    return x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)


def coverage(boxes: np.ndarray, cells: int) -> np.ndarray:
    """Returns [cells, cells]: the largest share of each cell that one of the boxes covers."""
    y, x = np.mgrid[:cells, :cells]
    grid = np.stack([x, y, x + 1, y + 1], axis=-1) / cells
    return np.asarray(shared_area(grid[:, :, None], boxes).max(axis=-1) * cells**2)


def around_peak(heat: np.ndarray, share: float, zoom: int = 4) -> np.ndarray:
    """The box of the connected area around a heat map's peak that reaches `share` of it."""
    from scipy import ndimage

    smooth = ndimage.zoom(heat, zoom, order=1, mode="nearest", grid_mode=True)
    areas, _ = ndimage.label(smooth >= share * smooth.max())
    ys, xs = np.nonzero(areas == areas.flat[smooth.argmax()])
    box = np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
    return box / np.tile(areas.shape[::-1], 2)


def greedy_cover(candidates: np.ndarray, objects: np.ndarray, count: int) -> np.ndarray:
    """Returns the candidates that in turn match most of the objects not matched yet."""
    matches = np.stack([iou(candidate, objects) >= 0.5 for candidate in candidates])
    chosen = []
    for _ in range(count):
        chosen.append(matches.sum(axis=1).argmax())
        matches = matches[:, ~matches[chosen[-1]]]
    return candidates[chosen]
