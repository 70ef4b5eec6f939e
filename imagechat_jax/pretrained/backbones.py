"""Opening a photo encoder by name or from a model's record, and its features of a data set."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from imagechat_jax.data.photos import View
from imagechat_jax.pretrained import encoders, hub, image_modes
from imagechat_jax.pretrained.encoders import Record
from imagechat_jax.pretrained.extraction import extract
from imagechat_jax.pretrained.photo_encoders import Backbone, ResNetBackbone, SiglipImage


def load(
    name: str,
    framing: Literal["crop", "whole"] | None = None,
    size: int | None = None,
    revision: str | None = None,
    published: bool = True,
) -> Backbone:
    """Opens a backbone by registered name, hub name, folder or `parlai:MODE`.

    It follows the model's own files or, if not `published`, one fixed recipe for each kind of
    network. `framing` and `size` overrule either, unless the network takes only one size.
    """
    backbone: Backbone
    if encoders.is_plug_in(name):
        backbone = encoders.plug_in(name, Backbone)
    elif mode := image_modes.find(name):
        backbone = image_modes.ModeBackbone(name, mode)
    else:
        is_siglip = hub.has_tensor(hub.at(name, revision), "vision_model.head.probe")
        backbone = (SiglipImage if is_siglip else ResNetBackbone)(name, revision, published)
    if framing and size and not backbone.has_fixed_size:
        backbone.view = View(framing, size, backbone.view.resample)
    return backbone


def reopen(record: Record) -> Backbone:
    """Opens the backbone that a model was trained on, as it was then, refusing any other."""
    name = image_modes.surviving_name(record["name"], record["identity"]["weights"])
    backbone = load(name, revision=record.get(encoders.REVISION), published=False)
    encoders.check_weights(backbone, record)
    backbone.restore(record)
    return backbone


@dataclasses.dataclass(frozen=True, eq=False)
class _ImportedRows:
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


def has_imported_features(backbone: str, photos: Sequence[str]) -> bool:
    mode = image_modes.find(backbone)
    return mode is not None and not set(mode.table.photos).isdisjoint(photos)


def photo_features(
    backbone: Backbone, photos: Sequence[str], paths: Sequence[Path | None]
) -> tuple[np.ndarray | _ImportedRows, np.ndarray]:
    """Returns pooled features, imported or else computed, and whether each photo was found."""
    if not isinstance(backbone, image_modes.ModeBackbone) or not backbone.mode.table.photos:
        features = extract(backbone, paths)
        return features.arrays["pooled"], features.present
    known = {photo: place for place, photo in enumerate(backbone.mode.table.photos)}
    places = np.array([known.get(photo, -1) for photo in photos], int)
    rest = [path if place < 0 else None for path, place in zip(paths, places, strict=True)]
    if not any(rest):
        return _ImportedRows(backbone.mode.table.rows, places, None), places >= 0
    features = extract(backbone, rest)
    rows = _ImportedRows(backbone.mode.table.rows, places, features.arrays["pooled"])
    return rows, features.present | (places >= 0)
