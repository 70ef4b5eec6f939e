"""Opening a photo encoder by name, or from a model's record."""

from typing import Literal

from imagechat_jax.data.photos import View
from imagechat_jax.pretrained import encoders, hub, image_modes
from imagechat_jax.pretrained.encoders import Record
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
