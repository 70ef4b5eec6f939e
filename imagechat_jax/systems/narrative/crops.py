"""A photo or a crop of one, whose features are computed on first use."""

import numpy as np
from PIL import Image

from imagechat_jax.metrics import boxes
from imagechat_jax.pretrained.photo_encoders import Backbone

_ENOUGH_PIXELS = 1500  # Along a side, for the smallest region to fill a backbone's view.


class PhotoCrop:
    def __init__(self, image: Image.Image, size: tuple[int, int], box: np.ndarray) -> None:
        """`size` is the photo's own, of which `image` may be a smaller copy."""
        self._image, self._size, self.box = image, size, box
        self.pixel_box = boxes.to_pixels(box, size)
        self._features: dict[str, dict[str, np.ndarray]] = {}

    @classmethod
    def of(cls, photo: Image.Image) -> "PhotoCrop":
        factors = max(photo.width // _ENOUGH_PIXELS, 1), max(photo.height // _ENOUGH_PIXELS, 1)
        return cls(photo.reduce(factors), photo.size, boxes.WHOLE)

    def part(self, box: np.ndarray) -> "PhotoCrop":
        """Returns the crop of a box that is given in shares of this one."""
        part = PhotoCrop(self._image, self._size, boxes.within(box, self.box))
        return self if part.pixel_box == self.pixel_box else part

    def features(self, backbone: Backbone, output: str) -> np.ndarray:
        key = backbone.cache_key
        if key not in self._features:
            image = self._image.crop(boxes.to_pixels(self.box, self._image.size))
            self._features[key] = backbone([image])
        return self._features[key][output][0]
