"""A backbone's cached features of many photo files."""

import dataclasses
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from imagechat_jax.data import photo_contents
from imagechat_jax.data.photos import View, open_photo
from imagechat_jax.errors import PhotoError
from imagechat_jax.features import extraction
from imagechat_jax.features.photo_encoders import Backbone

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class PhotoFeatures:
    """Row i belongs to photo i. Where `present` is False the row is zero."""

    arrays: dict[str, np.ndarray]
    present: np.ndarray


def extract(
    backbone: Backbone,
    paths: Sequence[Path | None],
    outputs: tuple[str, ...] = ("pooled",),
) -> PhotoFeatures:
    """Returns memory-mapped features: `pooled` as float32 and maps as float16.

    A photo that is None or unreadable is marked absent; an unreadable one is also named.
    """
    keys = photo_contents.digests(paths)
    unique = {key: path for key, path in zip(keys, paths, strict=True) if key}

    def read(batch: Sequence[Path | None], mine: slice) -> tuple[np.ndarray, np.ndarray]:
        pixels, ok = zip(*pool.map(lambda p: _decode(backbone.view, p), batch[mine]), strict=True)
        return np.stack(pixels), np.array(ok)

    with ThreadPoolExecutor() as pool:
        stores = extraction.cached(backbone, unique, read, "photo", outputs)
    found = [key if key and all(key in s for s in stores.values()) else None for key in keys]
    present = np.array([key is not None for key in found], bool)
    if present.any():
        return PhotoFeatures({name: stores[name].gather(found) for name in outputs}, present)
    shapes = backbone.shapes()
    zeros: dict[str, np.ndarray] = {
        name: np.zeros((len(paths), *shapes[name]), extraction.dtype(name)) for name in outputs
    }
    return PhotoFeatures(zeros, present)


def _decode(view: View, path: Path | None) -> tuple[np.ndarray, bool]:
    if path:
        try:
            return view.pixels(open_photo(path)), True
        except PhotoError as error:
            _log.warning("%s It counts as missing.", error)
    return np.zeros((view.size, view.size, 3), np.uint8), False
