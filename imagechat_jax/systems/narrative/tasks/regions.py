"""Proposing the regions of a photo that hold objects."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from imagechat_jax.data.examples import Examples
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import boxes
from imagechat_jax.nn.layers import Batch
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.networks.windows import Cascade, Lattice
from imagechat_jax.systems.narrative.tasks.base import AnnotationTask, Split
from imagechat_jax.systems.narrative.tasks.maps import FeatureMap
from imagechat_jax.systems.narrative.tasks.scoring import mean_score
from imagechat_jax.training.prediction import predict
from imagechat_jax.training.task import EvalOptions, LossOutput, Scores, Variables

SMALLEST_OBJECT = 0.02  # The share of its photo that an object must cover to count.

_SCORED_BOXES = 5
_MOST_OBJECTS = 16  # A photo's largest, in training.
_BASELINE_OBJECTS = 4000


class Regions(AnnotationTask):
    goal = "recall@5"
    can_mask_photos = False

    @functools.cached_property
    def maps(self) -> dict[str, FeatureMap]:
        model, maps = self.config.model, {}
        for scale in range(len(self.config.image_sizes)):
            side = self.shape_of(model.fine_map, scale)[0]
            maps[f"coarse{scale}"] = FeatureMap(self, scale, model.coarse_map, max(side // 2, 1))
            maps[f"fine{scale}"] = FeatureMap(self, scale, model.fine_map, side)
        return maps

    @functools.cached_property
    def lattices(self) -> tuple[Lattice, ...]:
        model, scales = self.config.model, range(len(self.config.image_sizes))
        sides = [self.shape_of(model.fine_map, scale)[0] for scale in scales]
        if not 0 < min(model.lengths, default=0) <= min(sides):
            raise UserError(f"Make the least of config.regions.model.lengths 1 to {min(sides)}.")
        return tuple(Lattice(side, tuple(model.lengths)) for side in sides)

    @functools.cached_property
    def windows(self) -> np.ndarray:
        return np.concatenate([lattice.boxes for lattice in self.lattices])

    def build_metadata(self, train: Split) -> dict[str, Any]:
        objects = np.concatenate(_objects(train))[:_BASELINE_OBJECTS]
        candidates = Lattice(10, tuple(range(1, 11))).boxes
        metadata = {"fixed_boxes": boxes.greedy_cover(candidates, objects, _SCORED_BOXES).tolist()}
        for feature_map in self.maps.values():
            metadata |= feature_map.build_metadata(train)
        return metadata

    def blank_metadata(self) -> dict[str, Any]:
        return {k: v for each in self.maps.values() for k, v in each.blank_metadata().items()}

    def build_module(self) -> nn.Module:
        model = self.config.model
        return Cascade(self.lattices, model.borders, model.normalise)

    def blank_batch(self, size: int) -> dict[str, np.ndarray]:
        return {
            **{name: feature_map.blank(size) for name, feature_map in self.maps.items()},
            "objects": np.zeros((size, _MOST_OBJECTS, 4), np.float32),
            "mask": np.ones(size, bool),
        }

    def examples_of(self, split: Split) -> Examples:
        padded = np.zeros((len(split.records), _MOST_OBJECTS, 4), np.float32)
        for row, found in zip(padded, _objects(split), strict=True):
            row[: len(found)] = found[:_MOST_OBJECTS]
        columns = {name: feature_map.column(split) for name, feature_map in self.maps.items()}
        return split.examples({**columns, "objects": padded})

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> LossOutput:
        """The squared hinge over all windows. Each object weighs the same, whatever its size."""
        margins, updated = self.apply_in_training(variables, key, batch)
        model = self.config.model
        overlaps = boxes.iou(batch["objects"][:, :, None], jnp.asarray(self.windows), jnp)
        matches = overlaps >= model.positive_iou
        counts = jnp.maximum(matches.sum(axis=2, keepdims=True), 1)
        positive = (matches / counts**model.balance).sum(axis=1)
        negative = overlaps.max(axis=1) < model.negative_iou

        def hinge(signed: jax.Array, weights: jax.Array) -> jax.Array:
            weights = weights * batch["mask"][:, None]
            total = (nn.relu(1 - signed) ** 2 * weights[:, None]).sum()
            return total / jnp.maximum(weights.sum(), 1)

        loss = hinge(margins, positive) + model.negative_weight * hinge(-margins, negative)
        return LossOutput(loss, {}, updated)

    def _cascade(self, variables: Variables, batch: Batch) -> tuple[jax.Array, jax.Array]:
        """The coarse stage's best windows, with the product of both stages' scores."""
        coarse, fine = jnp.unstack(nn.sigmoid(self.apply(variables, batch)), axis=1)
        scores, rows = jax.lax.top_k(coarse, min(self.config.model.survivors, len(self.windows)))
        return rows, scores * jnp.take_along_axis(fine, rows, axis=1)

    def _best(self, rows: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
        """Returns the whole photo, then up to `count` regions that differ from it."""
        candidates = np.vstack([boxes.WHOLE, self.windows[rows]])
        ranked = np.append(np.inf, scores)
        return candidates[boxes.suppress(candidates, ranked, self.config.model.overlap, count + 1)]

    def propose(self, variables: Variables, crop: PhotoCrop, count: int) -> list[PhotoCrop]:
        """Returns the crop itself, then its best regions."""
        columns = {name: feature_map.of(crop) for name, feature_map in self.maps.items()}
        (rows,), (scores,) = predict(self._cascade, variables, Examples(columns), 1)
        return [crop.part(box) for box in self._best(rows, scores, count)]

    def validate(self, variables: Variables, examples: Examples) -> Scores:
        return self.evaluate(variables, examples, EvalOptions())

    def evaluate(self, variables: Variables, examples: Examples, options: EvalOptions) -> Scores:
        rows = options.sample(len(examples))
        every = _objects(examples.info)
        objects = [every[row] for row in rows]
        if not any(map(len, objects)):
            raise UserError("No box covers 2% of its photo, so regions cannot be scored. Add some.")
        outputs = predict(self._cascade, variables, examples.select_rows(rows), 32)
        found = [
            self._best(kept, scores, _SCORED_BOXES) for kept, scores in zip(*outputs, strict=True)
        ]
        options.keep(
            examples.info.scored(
                row,
                boxes=best.tolist(),
                true_boxes=true.tolist(),
                scores={"recall@5": (100.0 * _hits(best[:_SCORED_BOXES], true)).tolist()},
            )
            for row, best, true in zip(rows, found, objects, strict=True)
        )
        fixed = [np.array(self.metadata["fixed_boxes"])] * len(rows)
        return {
            "examples": sum(map(len, objects)),
            **_recall("recall@5", [best[:_SCORED_BOXES] for best in found], objects),
            **_recall("recall@6", found, objects),
            "baselines": {"fixed boxes": _recall("recall@5", fixed, objects)},
        }


def _objects(split: Split) -> list[np.ndarray]:
    """Each photo's objects that are large enough, largest first."""
    every = (np.reshape(corners, (-1, 4)) for corners in split["corners"])
    large = (found[boxes.area(found) >= SMALLEST_OBJECT] for found in every)
    return [found[np.argsort(-boxes.area(found), kind="stable")] for found in large]


def _hits(proposed: np.ndarray, true: np.ndarray) -> np.ndarray:
    return boxes.iou(true[:, None], proposed).max(axis=1) >= 0.5


def _recall(name: str, found: Sequence[np.ndarray], objects: Sequence[np.ndarray]) -> Scores:
    hits = [_hits(proposed, true) for proposed, true in zip(found, objects, strict=True)]
    photos = np.repeat(np.arange(len(hits)), list(map(len, hits)))
    return mean_score(name, np.concatenate(hits), photos)
