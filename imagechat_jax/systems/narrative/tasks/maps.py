"""The feature maps that the region and attention networks read."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from imagechat_jax.core import caches, storage
from imagechat_jax.data.examples import Lookup
from imagechat_jax.pretrained.extraction import extract
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.map_pca import MapPca
from imagechat_jax.systems.narrative.tasks.base import AnnotationTask, Split

_FIT_PHOTOS = 400


@dataclasses.dataclass(frozen=True)
class FeatureMap:
    """One map of one of a task's backbones, as its network is given it."""

    task: AnnotationTask
    scale: int
    output: str
    cells: int  # The most that a side keeps when the map is reduced.

    @property
    def name(self) -> str:
        return f"{self.output} map {self.scale}, {self.cells} cells"

    def build_metadata(self, train: Split) -> dict[str, Any]:
        """Fits the PCA, if the config asks for one."""
        if not (width := self.task.config.model.reduce_to):
            return {}
        cells = self._reduced_cells
        maps = self._raw(train.paths[:: max(len(train.paths) // _FIT_PHOTOS, 1)])
        key = storage.digest(self.task.backbones[self.scale].cache_key, train.key, self.name, width)
        # Cached, since another thread count would give other bits and so stop a run resuming.
        fitted = caches.array("axes", key, lambda: MapPca.fit(maps, cells, width).projection)
        return {self.name: MapPca(cells, fitted).to_json()}

    def blank_metadata(self) -> dict[str, Any]:
        channels = self.task.shape_of(self.output, self.scale)[-1]
        axes = np.zeros((channels + 1, min(self.task.config.model.reduce_to, channels)), np.float16)
        return {self.name: MapPca(self._reduced_cells, axes).to_json()} if axes.size else {}

    @property
    def _reduced_cells(self) -> int:
        side = self.task.shape_of(self.output, self.scale)[0]
        return max(n for n in range(1, min(side, self.cells) + 1) if side % n == 0)

    @functools.cached_property
    def reduction(self) -> MapPca | None:
        stored = self.task.metadata.get(self.name)
        return MapPca.from_json(stored) if stored else None

    def blank(self, rows: int) -> np.ndarray:
        shape = self.task.shape_of(self.output, self.scale)
        if reduction := self.reduction:
            shape = reduction.cells, reduction.cells, reduction.projection.shape[1]
        return np.ones((rows, *shape), np.float16)

    def column(self, split: Split) -> Lookup:
        if (reduction := self.reduction) is None:
            return Lookup(self._raw(split.paths), split.index)
        contents = [path and storage.file_digest(path) for path in split.paths]
        key = storage.digest(self.task.metadata[self.name], contents)
        table = caches.cached_on_all_hosts("maps", key, lambda: reduction(self._raw(split.paths)))
        return Lookup(table, split.index)

    def of(self, crop: PhotoCrop) -> np.ndarray:
        """Returns a batch of one."""
        raw = crop.features(self.task.backbones[self.scale], self.output)[None].astype(np.float16)
        return self.reduction(raw) if self.reduction else raw

    def _raw(self, paths: Sequence[Path | None]) -> np.ndarray:
        # One pass over the photos also caches the task's other outputs.
        outputs = ("pooled", *self.task.map_names)
        return extract(self.task.backbones[self.scale], paths, outputs).arrays[self.output]
