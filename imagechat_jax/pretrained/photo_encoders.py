"""Photo encoders: the class to subclass, ResNets, SigLIP's image tower and the toy network."""

import functools
import zlib
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np
from PIL import Image

from imagechat_jax.data.photos import View
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import hub, resnet, sentences, siglip
from imagechat_jax.pretrained import published as files
from imagechat_jax.pretrained.encoders import Encoder, HubEncoder, Network, Record


class Backbone(Encoder):
    """Gives features of photos.

    The module maps uint8 pixels [B, height, width, 3] to a dict: `pooled` [B, channels], and
    any maps [B, height, width, channels] that a task asks for by name, such as `grid`.

    Example:
      @imagechat_jax.register("encoder", "mine")  # For config.backbone.name.
      class Mine(Backbone):
          view = View("whole", 96)

          def build(self):
              return MyModule(), my_pretrained_variables()
    """

    view = View("crop", 224)
    has_fixed_size: ClassVar[bool] = False  # If not, a task may choose another view.

    @property
    def text_tower(self) -> sentences.SentenceEncoder | None:
        """An encoder whose vectors lie in the space of `pooled`, if there is one."""
        return None

    @property
    def identity(self) -> dict[str, Any]:
        view = {**files.departures(self.view), "resample": int(self.view.resample)}
        return {**super().identity, **view}

    @property
    def batch_size(self) -> int:
        # Small batches stay in a CPU's cache; accelerators want large ones.
        return 4 if jax.default_backend() == "cpu" else 32

    def blank_input(self) -> np.ndarray:
        return np.zeros((1, self.view.size, self.view.size, 3), np.uint8)

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "shapes": self.shapes()}

    def restore(self, record: Record) -> None:
        """Takes the preprocessing that `describe` recorded."""
        self.view = files.restored(View, record["identity"])

    def __call__(self, images: Sequence[Image.Image]) -> dict[str, np.ndarray]:
        """Returns all float32 features of a few opened photos, without the cache on disk."""
        rows = [self.features_of_one(self.view.pixels(image)) for image in images]
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


class SiglipImage(HubEncoder, Backbone):
    can_narrow = True
    has_fixed_size = True

    def __init__(self, name: str, revision: str | None, published: bool) -> None:
        super().__init__(name, revision)
        self._is_published = published
        with files.reading(name):
            config = hub.read_json(self.source, hub.CONFIG)
            self._sizes = hub.sizes(siglip.Sizes, config.get("vision_config", {}))
            fixed = View("whole", self._sizes.image_size, Image.Resampling.BICUBIC)
            self.view = files.siglip_view(self.source, self._sizes) if published else fixed

    @functools.cached_property
    def text_tower(self) -> sentences.SentenceEncoder:
        return sentences.open_encoder(self.name, self.revision, self._is_published)

    def describe(self) -> dict[str, Any]:
        return super().describe() | ({"text_tower": "published"} if self._is_published else {})

    def restore(self, record: Record) -> None:
        super().restore(record)
        self._is_published = record.get("text_tower") == "published"

    def build(self) -> Network:
        return _siglip(self.source, self.weights_digest, self._sizes)


class ResNetBackbone(HubEncoder, Backbone):
    colours = resnet.Colours()
    leaves_cores_idle = True

    def __init__(self, name: str, revision: str | None, published: bool) -> None:
        super().__init__(name, revision)
        if published:
            with files.reading(name):
                self.view, self.colours = files.resnet_inputs(self.source)

    @property
    def identity(self) -> dict[str, Any]:
        return {**super().identity, **files.departures(self.colours)}

    @property
    def batch_size(self) -> int:
        # A thread's heap keeps no block of over 64 MB, and four photos need more.
        return 2 if jax.default_backend() == "cpu" else super().batch_size

    def restore(self, record: Record) -> None:
        super().restore(record)
        self.colours = files.restored(resnet.Colours, record["identity"])

    def build(self) -> Network:
        module, variables = read_resnet(self.source, self.weights_digest)
        return module.clone(colours=self.colours), variables


class Toy(Backbone):
    """A tiny ResNet with fixed random weights: enough for synthetic scenes, with no download."""

    weights_digest = "toy"
    is_built_in = True

    def build(self) -> Network:
        return _toy()


# The parts of one model each open the backbone, and share its weights through these caches.
@functools.lru_cache(maxsize=2)
def read_resnet(source: str, digest: str) -> Network:
    weights = hub.read_weights(source)
    try:
        module, variables = resnet.from_torch(weights)
    except UserError as error:
        raise UserError(f"Cannot use {source} as a backbone: {error}.") from None
    return module, jax.device_put(variables)


@functools.lru_cache(maxsize=2)
def _siglip(source: str, digest: str, sizes: siglip.Sizes) -> Network:
    module, side = siglip.ImageTower(sizes), sizes.image_size
    with files.reading(source):
        weights = hub.read_weights(source, "vision_model.")
        variables = {"params": siglip.image_params(weights, sizes)}
    needed = jax.eval_shape(module.init, jax.random.key(0), np.zeros((1, side, side, 3), np.uint8))
    if not hub.same_shapes(needed, variables):
        raise UserError(f"The weights of {source} do not fit its config. Name another model.")
    return module, jax.device_put(variables)


@functools.cache
def _toy() -> Network:
    module = resnet.ResNet(depths=(1, 1, 1, 1), stem=8)

    def fill(path: tuple[Any, ...], leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        if path[-1].key != "kernel":
            return np.full(leaf.shape, path[-1].key in ("scale", "var"), np.float32)
        # RandomState's stream is frozen, so saved models stay valid in every release.
        random = np.random.RandomState(zlib.crc32("/".join(p.key for p in path).encode()))
        return random.normal(0, np.prod(leaf.shape[:-1]) ** -0.5, leaf.shape).astype(np.float32)

    return module, jax.device_put(jax.tree.map_with_path(fill, module.variable_shapes()))
