"""ParlAI's image modes as backbones, and the folder that `convert` fills for one.

ParlAI never puts its network in evaluation mode and passes photos singly, so every batch norm
uses the photo's own statistics. Its features therefore differ from the same weights' usual ones.
"""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from imagechat_jax.core import storage
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import hub
from imagechat_jax.pretrained.encoders import Network
from imagechat_jax.pretrained.photo_encoders import Backbone, read_resnet
from imagechat_jax.pretrained.resnet import ResNet

PREFIX = "parlai:"
RECORD = "parlai.json"

_FORMAT, _VERSION = "imagechat image mode", 1

_log = logging.getLogger(__name__)


class _Mode(NamedTuple):
    network: ResNet
    hub_name: str  # timm's copy of the weights that ParlAI downloads.


MODES = {
    "resnet18": _Mode(ResNet((2, 2, 2, 2)), "timm/resnet18.tv_in1k"),
    "resnet34": _Mode(ResNet((3, 4, 6, 3)), "timm/resnet34.tv_in1k"),
    "resnet50": _Mode(ResNet((3, 4, 6, 3), inner=64), "timm/resnet50.tv_in1k"),
    "resnet101": _Mode(ResNet((3, 4, 23, 3), inner=64), "timm/resnet101.tv_in1k"),
    "resnet152": _Mode(ResNet((3, 8, 36, 3), inner=64), "timm/resnet152.tv_in1k"),
    **{
        f"resnext101_32x{width}d_wsl": _Mode(
            ResNet((3, 4, 23, 3), inner=32 * width, groups=32),
            f"timm/resnext101_32x{width}d.fb_wsl_ig1b_ft_in1k",
        )
        for width in (8, 16, 32, 48)
    },
}


class Table(NamedTuple):
    """Pooled features [len(photos), channels], found by the photo's name in the data."""

    photos: Sequence[str]
    rows: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class ImageMode:
    """A mode, with the folder that holds its weights, its cached features or both."""

    name: str
    folder: Path | None = None

    def __post_init__(self) -> None:
        if self.name not in MODES:
            raise UserError(f"There is no image mode {self.name!r}. Use {', '.join(MODES)}.")

    @property
    def layout(self) -> ResNet:
        return MODES[self.name].network

    @property
    def width(self) -> int:
        return self.layout.stem * (32 if self.layout.inner else 8)

    @property
    def has_own_weights(self) -> bool:
        return self.folder is not None and (self.folder / hub.WEIGHTS).is_file()

    @property
    def weights(self) -> str:
        return str(self.folder) if self.has_own_weights else MODES[self.name].hub_name

    def check_layout(self, network: object, source: storage.PathLike) -> None:
        if network != self.layout:
            raise UserError(f"{source} holds another network than {self.name}. Check the mode.")

    @functools.cached_property
    def table(self) -> Table:
        has_record = self.folder and (self.folder / RECORD).exists()
        photos = _read_record(self.folder)["photos"] if self.folder and has_record else []
        if not (self.folder and photos):
            return Table([], np.zeros((0, self.width), np.float32))
        path = self.folder / _table_file(photos)
        try:
            return Table(photos, np.load(path, mmap_mode="r"))
        except (FileNotFoundError, EOFError, ValueError):
            raise UserError(f"{path} is missing or cut short. Convert into a new folder.") from None

    def add(self, tables: Sequence[Table] = ()) -> int:
        """Writes the folder with these features added, and returns how many it now holds."""
        assert self.folder is not None
        tables = [self.table, *tables]
        photos = list(dict.fromkeys(photo for table in tables for photo in table.photos))
        places = {photo: place for place, photo in enumerate(photos)}
        path = self.folder / _table_file(photos)
        if len(tables) > 1:
            with storage.atomic(path) as scratch:
                pairs = (pair for t in tables for pair in zip(t.photos, t.rows, strict=True))
                rows = ((places[photo], row.astype(np.float32)) for photo, row in pairs)
                storage.write_rows(scratch, len(photos), rows)
        header = {"format": _FORMAT, "format_version": _VERSION, "image_mode": self.name}
        storage.write_json(self.folder / RECORD, {**header, "photos": photos}, indent=None)
        if self.table.photos and len(photos) > len(self.table.photos):
            (self.folder / _table_file(self.table.photos)).unlink()
        return len(photos)


class ModeBackbone(Backbone):
    """ParlAI's network, on XLA's default convolutions: Eigen's round four times as badly."""

    is_built_in = True

    def __init__(self, name: str, mode: ImageMode) -> None:
        super().__init__(name)
        self.mode = mode
        # The mode stands for the weights, so that features imported without them have an identity.
        self.weights_digest = PREFIX + mode.name

    def build(self) -> Network:
        source = self.mode.weights
        module, variables = read_resnet(source, hub.weights_digest(source))
        self.mode.check_layout(module, source)
        return module.clone(own_statistics=True), {"params": variables["params"]}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Traces the layout alone, since imported features may come without weights."""
        init = self.mode.layout.init_with_output
        outputs, _ = jax.eval_shape(init, jax.random.key(0), self.blank_input())
        return {name: output.shape[1:] for name, output in outputs.items()}


def surviving_name(name: str, weights: str) -> str:
    """Returns a stored backbone's name, or its mode's if the mode's folder is no longer there."""
    if not weights.startswith(PREFIX):
        return name
    if (mode := find(name)) and PREFIX + mode.name == weights:
        return name
    _log.warning("%s is gone or changed, so %s stands in.", name, weights)
    return weights


def find(backbone: str) -> ImageMode | None:
    """Returns the mode that a backbone's name stands for, if it is one of ParlAI's."""
    if backbone.startswith(PREFIX):
        return ImageMode(backbone.removeprefix(PREFIX))
    folder = storage.user_path(backbone)
    if not (folder / RECORD).is_file():
        return None
    return ImageMode(_read_record(folder)["image_mode"], folder)


def _read_record(folder: Path) -> dict:
    return storage.read_format(folder / RECORD, _FORMAT, _VERSION)


def _table_file(photos: Sequence[str]) -> str:
    # Named by its photos, so that a cut-off write never pairs the record with other rows.
    return f"features-{storage.digest(photos)}.npy"
