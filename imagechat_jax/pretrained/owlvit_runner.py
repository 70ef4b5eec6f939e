"""Running OWL-ViT on photos and texts."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from PIL import Image

from imagechat_jax.pretrained import owlvit, owlvit_files
from imagechat_jax.pretrained.tokenizer import Tokenizer

Ids = tuple[int, ...]

_ROW_LENGTHS = (32, 256)  # Each is compiled: one for a few phrases, and one for a vocabulary.


class OwlVit:
    """Each tower is read when it is first used. Threads may share this, and take turns.

    Example:
      model = OwlVit(owlvit_files.BASE)
      found = model.detect(photo)
      box = found.boxes[found.logits(model.encode(["a red kite"])).argmax()]
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self._lock = threading.Lock()

    def detect(self, photo: Image.Image) -> owlvit.Detections:
        """Takes an RGB photo, which is squashed to a square as in training."""
        with self._lock:
            side = self._towers[0].sizes.image_size
            pixels = np.asarray(photo.resize((side, side), Image.Resampling.BICUBIC))
            return jax.device_get(self._image_tower(pixels))

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Returns unit vectors [N, D]. A text is cut to the 14 tokens that the model can read."""
        with self._lock:
            all_ids, vectors = [self._ids(text) for text in texts], dict[Ids, np.ndarray]()
            for row in _rows(all_ids):
                vectors.update(zip(row, self._encode_row(row), strict=False))
            return np.stack([vectors[ids] for ids in all_ids])

    def _ids(self, text: str) -> Ids:
        # The tokeniser refuses lone surrogates, which a mistyped command line can hold.
        *ids, end = self._tokenizer.encode(text)
        return (*ids[: self._towers[1].sizes.max_position_embeddings - 1], end)

    def _encode_row(self, row: dict[Ids, int]) -> np.ndarray:
        length = next(length for length in _ROW_LENGTHS if length >= len(row))
        ids, positions = np.zeros((2, length), np.int32)
        mask = np.eye(length, dtype=bool)
        for start, place in row.items():
            ids[place], positions[place] = start[-1], len(start) - 1
            mask[place, [row[start[:n]] for n in range(1, len(start))]] = True
        embeddings = owlvit_files.read_embeddings(self.source, ids.tolist())
        return np.asarray(self._text_tower(embeddings, positions, mask))

    @functools.cached_property
    def _towers(self) -> tuple[owlvit.ImageTower, owlvit.TextTower]:
        return owlvit_files.towers(self.source)

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        return owlvit_files.read_tokenizer(self.source)

    @functools.cached_property
    def _image_tower(self) -> Callable[..., Any]:
        return self._load(self._towers[0])

    @functools.cached_property
    def _text_tower(self) -> Callable[..., Any]:
        return self._load(self._towers[1])

    def _load(self, tower: owlvit_files.Tower) -> Callable[..., Any]:
        params = jax.device_put(owlvit_files.read_params(self.source, tower))
        return functools.partial(jax.jit(tower.apply), {"params": params})


def _rows(texts: Sequence[Ids]) -> Iterator[dict[Ids, int]]:
    """Packs texts into rows. A row gives the place of each token, keyed by the ids up to it."""
    row: dict[Ids, int] = {}
    for ids in texts:
        if len(row) + len(ids) > _ROW_LENGTHS[-1]:
            yield row
            row = {}
        for n in range(len(ids)):
            row.setdefault(ids[: n + 1], len(row))
    yield row
