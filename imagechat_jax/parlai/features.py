"""ParlAI's cached photo features: a folder with a file for each photo, or one dict of them."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from imagechat_jax.core import progress, storage
from imagechat_jax.core.caches import RowStore
from imagechat_jax.data.photo_files import find_photos
from imagechat_jax.errors import UserError
from imagechat_jax.parlai import torch_files
from imagechat_jax.pretrained import backbones
from imagechat_jax.pretrained.extraction import extract
from imagechat_jax.pretrained.image_modes import MODES, ImageMode, Table

_CHUNK = 4096
_PHOTOS_TO_CHECK = 4

_log = logging.getLogger(__name__)


def mode_in_name(source: Path) -> str | None:
    """ParlAI names a folder `resnet152`, and a file `resnet152_test_features_dict`."""
    return next((name for name in MODES if f"_{name}_" in f"_{source.name}_"), None)


def is_features(arrays: Mapping[str, Any]) -> bool:
    return bool(arrays) and len({np.shape(array) for array in arrays.values()}) == 1


def convert_dict(source: Path, arrays: Mapping[str, np.ndarray], mode: ImageMode) -> dict[str, Any]:
    rows = [_pooled(array, mode, f"{source}: {photo}") for photo, array in arrays.items()]
    return _add(mode, Table(list(arrays), np.stack(rows)), skipped=0)


def convert_folder(source: Path, mode: ImageMode) -> dict[str, Any]:
    """Passes over damaged files, naming them. An interrupted conversion keeps what it has read."""
    assert mode.folder is not None
    # ParlAI cuts a photo's name at the first dot, so a name with one is something else.
    photos = sorted(
        path.name for path in source.iterdir() if "." not in path.name and path.is_file()
    )
    if not photos:
        raise UserError(
            f"{source} holds no cached features. Give a folder such as yfcc_images/{mode.name}."
        )
    staging = mode.folder / f".unfinished-{storage.digest(str(source), mode.name)}"
    store = RowStore(staging)
    todo = [photo for photo in photos if photo not in store]
    with progress.bar("Reading features", total=len(todo), unit="photo", delay=2) as bar:
        for start in range(0, len(todo), _CHUNK):
            chunk = todo[start : start + _CHUNK]
            if rows := _read(source, chunk, mode):
                store.add(list(rows), np.stack(list(rows.values())))
            bar.update(len(chunk))
    found = [photo for photo in photos if photo in store]
    if not found:
        raise UserError(f"No file in {source} could be read. Check the folder.")
    table = Table(found, store.gather(found))
    if mode.has_own_weights and _contradicts_weights(table, source.parent, mode):
        shutil.rmtree(staging, ignore_errors=True)
        raise UserError(
            f"The weights in {mode.folder} do not give the features in {source} from the photos "
            "beside them. Convert the weights that ParlAI used, or name a new folder."
        )
    result = _add(mode, table, skipped=len(photos) - len(found))
    shutil.rmtree(staging, ignore_errors=True)
    return result


def _read(source: Path, photos: Sequence[str], mode: ImageMode) -> dict[str, np.ndarray]:
    rows = {}
    for photo in photos:
        try:
            rows[photo] = _pooled(torch_files.load(source / photo), mode, source / photo)
        except torch_files.UnreadableError as error:
            _log.warning("%s It is left out.", error)
    return rows


def _pooled(array: Any, mode: ImageMode, place: storage.PathLike) -> np.ndarray:
    if not isinstance(array, np.ndarray) or not np.isfinite(array).all():
        raise torch_files.UnreadableError(f"{place} is not a tensor of finite numbers.")
    # A spatial mode stops just before the pooling, so its mean is the plain mode's vector.
    row = array.mean(axis=(0, 2, 3)) if array.ndim == 4 else array.reshape(-1)
    if len(row) != mode.width:
        raise UserError(
            f"{place} has shape {array.shape}, but {mode.name} gives {mode.width} features. "
            "Check the image mode."
        )
    return row


def _add(mode: ImageMode, table: Table, skipped: int) -> dict[str, Any]:
    counts = {"photos": len(table.photos), "skipped": skipped, "total": mode.add([table])}
    return {"kind": "features", "image_mode": mode.name, **counts}


def _contradicts_weights(table: Table, photo_folder: Path, mode: ImageMode) -> bool:
    paths = find_photos(table.photos, [photo_folder])
    places = [place for place, path in enumerate(paths) if path][:_PHOTOS_TO_CHECK]
    ours = extract(backbones.load(str(mode.folder)), [paths[place] for place in places])
    theirs = table.rows[places]
    gaps = np.linalg.norm(ours.arrays["pooled"] - theirs, axis=1)
    # One match is enough: ParlAI ignores a photo's EXIF rotation, and JPEG decoders differ.
    return bool(ours.present.any() and not (gaps < 0.02 * np.linalg.norm(theirs, axis=1)).any())
