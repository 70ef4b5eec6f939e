"""Photos as the decoder's input tokens, computed once and cached by content."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from PIL import Image

from imagechat_jax.pretrained import (
    encoders,
    extraction,
    precision,
    smolvlm,
    smolvlm_files,
    smolvlm_inputs,
)


def cached(source: str, paths: Sequence[Path | None]) -> tuple[np.ndarray, np.ndarray]:
    """Returns memory-mapped float16 tokens [photos, tokens_per_tile, D], and which are present.

    Each photo is one tile, through the untuned tower of `source`. One that is None or unreadable
    has zeros. The work shows progress, is shared among devices and resumes.
    """
    found = extraction.extract(_Tower(source), paths, ("tokens",))  # type: ignore[arg-type]
    return found.arrays["tokens"], found.present


@dataclasses.dataclass(frozen=True)
class Tile:
    """The view of a whole photo that the tower takes."""

    config: smolvlm.Config

    @property
    def size(self) -> int:
        return self.config.tower.image_size

    def pixels(self, image: Image.Image) -> np.ndarray:
        return smolvlm_inputs.cut(image, self.config)[0][0]


class _Named(nn.Module):
    tower: smolvlm.Tower

    def __call__(self, tiles: jax.Array) -> dict[str, jax.Array]:
        return {"tokens": self.tower(tiles)}


class _Tower(encoders.HubEncoder):
    def __init__(self, source: str) -> None:
        super().__init__(source, None)
        self.config = smolvlm_files.read_config(self.source)
        self.view = Tile(self.config)
        self.dtype = jnp.dtype(jnp.bfloat16 if precision.uses_bfloat16() else jnp.float32)

    def build(self) -> encoders.Network:
        params = smolvlm_files.read_params(self.source, self.config, "tower")
        return _Named(smolvlm.Tower(self.config, self.dtype)), {"params": {"tower": params}}

    def blank_input(self) -> np.ndarray:
        return np.zeros((1, self.view.size, self.view.size, 3), np.uint8)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"tokens": (self.config.tokens_per_tile, self.config.decoder.hidden_size)}

    @property
    def batch_size(self) -> int:
        return 1 if jax.default_backend() == "cpu" else 16

    @property
    def identity(self) -> dict[str, Any]:
        settings = (self.config.tower, self.config.longest_edge, self.dtype.name)
        return {**super().identity, "settings": repr(settings)}
