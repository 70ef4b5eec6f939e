"""Image backbones by name: their weights, their view of a photo and their identity."""

import dataclasses
import functools
import logging
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import einops
import jax
import numpy as np
from flax import linen as nn
from PIL import Image

from imagechat_jax import storage
from imagechat_jax.data.photos import View
from imagechat_jax.errors import UserError
from imagechat_jax.features import image_modes
from imagechat_jax.models import hub, resnet, siglip

# A tiny ResNet with fixed random weights: enough for synthetic scenes, with no download.
TOY = "toy"

_OTHER_LAYOUT = "its layout is not that of a plain ResNet, ResNeXt or SigLIP"
_UNUSED = re.compile(r"^(fc|classifier)\.|num_batches_tracked$")

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    """A frozen image network. Its weights are read only when something needs them."""

    name: str
    weights_digest: str
    view: View
    siglip_sizes: siglip.Sizes | None = None
    mode: image_modes.ImageMode | None = None  # Set if the features are ParlAI's.

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides its features. The name is left out: a folder may hold a copy."""
        return {"weights": self.weights_digest, **dataclasses.asdict(self.view)}

    @property
    def network(self) -> tuple[nn.Module, Any]:
        """The module and its variables."""
        if self.mode is None:
            return _network(self.name, self.siglip_sizes)
        module, variables = _network(self.mode.weights, None)
        self.mode.check_layout(module, self.mode.weights)
        return module.clone(own_statistics=True), {"params": variables["params"]}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Returns each output's shape for one photo."""
        pixels = _blank(self.view.size)
        if self.mode:  # Imported features must do without the weights.
            init = self.mode.layout.init_with_output
            outputs, _ = jax.eval_shape(init, jax.random.key(0), pixels)
        else:
            module, variables = self.network
            outputs = jax.eval_shape(module.apply, variables, pixels)
        return {name: output.shape[1:] for name, output in outputs.items()}

    def describe(self) -> dict[str, Any]:
        """Returns what a model stores of its backbone, for `reopen`."""
        return {"name": self.name, "identity": self.identity, "shapes": self.shapes()}

    def __call__(
        self, images: Sequence[Image.Image], outputs: tuple[str, ...] = ("pooled",)
    ) -> dict[str, np.ndarray]:
        """Returns float32 features of a few opened photos, without the cache."""
        module, variables = self.network
        # One at a time: no batch size is compiled twice, and a CPU gains little from more.
        rows = [run(module, outputs, variables, self.view.pixels(im)[None]) for im in images]
        return {name: np.concatenate([row[name] for row in rows]) for name in outputs}


@functools.partial(jax.jit, static_argnums=(0, 1))
def run(
    module: nn.Module, outputs: tuple[str, ...], variables: Any, pixels: jax.Array
) -> dict[str, jax.Array]:
    # Accelerators would otherwise round to 16 bits, and features would differ by machine.
    with jax.default_matmul_precision("highest"):
        features: Any = module.apply(variables, pixels)
    return {name: features[name] for name in outputs}


def load(name: str, framing: Literal["crop", "whole"] = "crop", size: int = 224) -> Backbone:
    """Opens a backbone by hub name, folder or `parlai:MODE`.

    SigLIP always sees the whole photo at its own size.
    """
    if name == TOY:
        return Backbone(name, TOY, View(framing, size))
    if mode := image_modes.find(name):
        # The mode stands for the weights, so that features imported without them have an identity.
        return Backbone(name, image_modes.PREFIX + mode.name, View(framing, size), mode=mode)
    weights_digest = hub.weights_digest(name)
    if not hub.has_tensor(name, "vision_model.head.probe"):
        return Backbone(name, weights_digest, View(framing, size))
    config = storage.read_json(hub.locate(name, "config.json"))
    sizes = hub.sizes(siglip.Sizes, config.get("vision_config", {}))
    view = View("whole", sizes.image_size, Image.Resampling.BICUBIC)
    return Backbone(name, weights_digest, view, sizes)


def reopen(described: Mapping[str, Any]) -> Backbone:
    """Opens the backbone that a model was trained on, refusing any other."""
    name, identity = described["name"], described["identity"]
    if identity["weights"].startswith(image_modes.PREFIX):
        mode = image_modes.find(name)
        if mode is None or image_modes.PREFIX + mode.name != identity["weights"]:
            _log.warning("%s is gone or changed, so %s stands in.", name, identity["weights"])
            name = identity["weights"]
    elif name != TOY:
        hub.check_weights(name, identity["weights"])
    return load(name, identity["framing"], identity["size"])


def checked_resnet(weights: Mapping[str, np.ndarray]) -> tuple[resnet.ResNet, Any]:
    """Refuses a relative, such as an SE-ResNet, whose further layers would be lost in silence."""
    try:
        module, variables = resnet.from_torch(weights)
    except (KeyError, einops.EinopsError):
        raise UserError(_OTHER_LAYOUT) from None
    needed = [name for name in weights if not _UNUSED.search(name)]
    if len(needed) != len(jax.tree.leaves(variables)):
        raise UserError(_OTHER_LAYOUT)
    _check_shapes(module, variables, 64)
    return module, variables


def _check_shapes(module: nn.Module, variables: Any, size: int) -> None:
    if not hub.same_shapes(jax.eval_shape(module.init, jax.random.key(0), _blank(size)), variables):
        raise UserError(_OTHER_LAYOUT)


def _blank(size: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((1, size, size, 3), np.uint8)


@functools.lru_cache(maxsize=2)
def _network(name: str, sizes: siglip.Sizes | None) -> tuple[nn.Module, Any]:
    if name == TOY:
        return _toy()
    module: nn.Module
    try:
        if sizes:
            params = siglip.image_params(hub.read_weights(name, "vision_model."), sizes)
            module, variables = siglip.ImageTower(sizes), {"params": params}
            _check_shapes(module, variables, sizes.image_size)
        else:
            module, variables = checked_resnet(hub.read_weights(name))
    except UserError as error:
        raise UserError(f"Cannot use {name} as a backbone: {error}.") from None
    return module, jax.device_put(variables)


def _toy() -> tuple[nn.Module, Any]:
    module = resnet.ResNet(depths=(1, 1, 1, 1), stem=8)

    def fill(path: tuple[Any, ...], leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        if path[-1].key != "kernel":
            return np.full(leaf.shape, path[-1].key in ("scale", "var"), np.float32)
        # RandomState's stream is frozen, so saved models stay valid in every release.
        random = np.random.RandomState(zlib.crc32("/".join(p.key for p in path).encode()))
        return random.normal(0, np.prod(leaf.shape[:-1]) ** -0.5, leaf.shape).astype(np.float32)

    shapes = jax.eval_shape(module.init, jax.random.key(0), _blank(64))
    return module, jax.device_put(jax.tree.map_with_path(fill, shapes))
