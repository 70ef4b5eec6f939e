"""SigLIP's photo-text similarity, and fitting its weight beside the other scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import sentences
from imagechat_jax.pretrained.photo_encoders import Backbone
from imagechat_jax.training.dialogue_task import DialogueTask, Turns

# How strongly a weight is held to its starting value, in examples' worth of evidence.
_PRIOR = 2.0
_RIDGE = 0.3


class PhotoText:
    """Vectors of texts, whose dot product with a photo's unit vector is SigLIP's cosine.

    `fitted` may hold `student`, a linear map that stands in for the slow text tower.
    """

    def __init__(self, backbone: Backbone, small: sentences.SentenceEncoder) -> None:
        if backbone.text_tower is None:
            raise UserError(
                f"{backbone.name} has no text tower. Use SigLIP as config.backbone.name, "
                "or set config.photo_text.weight=0."
            )
        self.tower, self._small = backbone.text_tower, small

    def texts(self, fitted: Mapping[str, Any], texts: Sequence[str]) -> np.ndarray:
        if "student" not in fitted:
            return self.tower.encode(texts)
        return unit_rows(_with_ones(self._small.encode(texts)) @ np.asarray(fitted["student"]))

    def distil(self, texts: Sequence[str]) -> np.ndarray:
        """Returns the ridge regression from the small encoder's vectors to the tower's."""
        x, y = _with_ones(self._small.encode(texts)), self.tower.encode(texts)
        return np.linalg.solve(x.T @ x + _RIDGE * np.eye(x.shape[1]), x.T @ y).astype(np.float32)


def fit_weights(scores: Sequence[np.ndarray], start: np.ndarray) -> np.ndarray:
    """Fits weights on each turn's [C, scores], by softmax regression on its first candidate.

    A score that never varies keeps its starting weight.
    """
    from scipy import optimize

    scaled = np.concatenate(scores).astype(np.float64) * start
    sizes = np.array([len(turn) for turn in scores])
    firsts = np.cumsum(sizes) - sizes

    def loss(factors: np.ndarray) -> tuple[float, np.ndarray]:
        logits = scaled @ factors
        log_odds = logits - np.repeat(np.logaddexp.reduceat(logits, firsts), sizes)
        slope = np.exp(log_odds) @ scaled - scaled[firsts].sum(axis=0)
        drift = factors - 1
        return _PRIOR * drift @ drift - log_odds[firsts].sum(), slope + 2 * _PRIOR * drift

    bounds = [(0.05, None)] * len(start)
    found = optimize.minimize(loss, np.ones(len(start)), jac=True, bounds=bounds)
    return (found.x * start).astype(np.float32)


def unit_photos(task: DialogueTask, turns: Turns) -> np.ndarray:
    """Returns each turn's photo as a unit vector, or zeros where it has none."""
    pooled = task.photo_columns(turns)["photo"][np.arange(len(turns.corpus))]
    return unit_rows(pooled) * turns.has_photo[:, None]


def unit_rows(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)


def _with_ones(x: np.ndarray) -> np.ndarray:
    return np.pad(x, ((0, 0), (0, 1)), constant_values=1)
