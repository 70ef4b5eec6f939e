"""Pooled features by photo name: imported ones where there are any, else computed."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from imagechat_jax.pretrained import image_modes
from imagechat_jax.pretrained.extraction import extract
from imagechat_jax.pretrained.photo_encoders import Backbone


@dataclasses.dataclass(frozen=True, eq=False)
class _Rows:
    """Reads the imported table in place, since a copy would take gigabytes."""

    table: np.ndarray
    places: np.ndarray  # Each photo's row in `table`, or -1.
    computed: np.ndarray | None  # A row for every photo, if any had to be computed.

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, photos: np.ndarray) -> np.ndarray:
        places = self.places[photos]
        others = 0 if self.computed is None else self.computed[photos]
        return np.where(places[..., None] >= 0, self.table[places], others)


def covers_any(backbone: str, photos: Sequence[str]) -> bool:
    mode = image_modes.find(backbone)
    return mode is not None and not set(mode.table.photos).isdisjoint(photos)


def pooled(
    backbone: Backbone, photos: Sequence[str], paths: Sequence[Path | None]
) -> tuple[np.ndarray | _Rows, np.ndarray]:
    """Returns a row for each photo, and whether the photo was found."""
    if not isinstance(backbone, image_modes.ModeBackbone) or not backbone.mode.table.photos:
        features = extract(backbone, paths)
        return features.arrays["pooled"], features.present
    known = {photo: place for place, photo in enumerate(backbone.mode.table.photos)}
    places = np.array([known.get(photo, -1) for photo in photos], int)
    rest = [path if place < 0 else None for path, place in zip(paths, places, strict=True)]
    if not any(rest):
        return _Rows(backbone.mode.table.rows, places, None), places >= 0
    features = extract(backbone, rest)
    rows = _Rows(backbone.mode.table.rows, places, features.arrays["pooled"])
    return rows, features.present | (places >= 0)
