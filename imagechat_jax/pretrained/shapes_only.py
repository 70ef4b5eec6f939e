"""Encoders that have the real ones' shapes and no weights, for compiling without a download."""

import functools
import re
from collections.abc import Sequence

import jax
import numpy as np
from flax import linen as nn

from imagechat_jax.core import storage
from imagechat_jax.core.sections import MINILM, SIGLIP
from imagechat_jax.data.photos import View
from imagechat_jax.pretrained import backbones, bert, image_modes, sentences, siglip
from imagechat_jax.pretrained.encoders import Encoder, Network
from imagechat_jax.pretrained.photo_encoders import Backbone
from imagechat_jax.pretrained.published import TextSettings


def backbone(name: str, size: int | None = None) -> Backbone:
    """A network whose name does not tell its layout is opened, to read the layout off it."""
    if name == SIGLIP:
        return _Siglip(name, siglip.ImageTower(siglip.Sizes()))
    found = re.fullmatch(r"(?:timm|microsoft)/resnet-?(\d+)(?:\.\w+)?", name)
    known = image_modes.MODES.get(f"resnet{found[1]}") if found else None
    if known is None or storage.user_path(name).is_dir():
        return backbones.load(name, "whole", size)
    blank = _Backbone(name, known.network)
    blank.view = View("whole", size or 224)
    return blank


def sentence_encoder(name: str) -> sentences.SentenceEncoder:
    if name == MINILM:
        sizes = bert.Sizes(hidden_size=384, intermediate_size=1536, num_hidden_layers=6)
        return _PackedText(name, bert.Bert(sizes))
    if name == SIGLIP:
        return _Text(name, siglip.TextTower(siglip.Sizes()))
    return sentences.open_encoder(name)


class _Blank(Encoder):
    weights_digest = ""

    def __init__(self, name: str, module: nn.Module) -> None:
        super().__init__(name)
        self._module = module

    def build(self) -> Network:
        blank = self.blank_input()
        return self._module, _variables(self._module, blank.shape, blank.dtype)

    @functools.cached_property
    def network(self) -> Network:
        return self.build()


@functools.cache
def _variables(module: nn.Module, shape: tuple[int, ...], dtype: np.dtype) -> object:
    return jax.eval_shape(module.init, jax.random.key(0), jax.ShapeDtypeStruct(shape, dtype))


class _Backbone(_Blank, Backbone):
    pass


class _Siglip(_Backbone):
    view = View("whole", siglip.Sizes().image_size)

    @property
    def text_tower(self) -> sentences.SentenceEncoder:
        return sentence_encoder(self.name)


class _Text(_Blank, sentences.SentenceEncoder):
    def tokens(self, texts: Sequence[str]) -> np.ndarray:
        lengths = np.array([len(text.split()) + 2 for text in texts])  # With the two markers.
        return (np.arange(TextSettings().max_tokens) < lengths[:, None]).astype(np.int32)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        return np.zeros((len(texts), self.width), np.float32)


class _PackedText(_Text):
    can_pack = True
