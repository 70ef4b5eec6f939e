"""Our pooled features, from the photo's file and the peer's weights."""

import json

import jax
import numpy as np

from imagechat_jax.data.photos import open_photo
from imagechat_jax.features import backbones
from imagechat_jax.models import resnet


def compare(folder, photo):
    theirs = json.loads((folder / "outputs.json").read_text())
    for name, pooled in theirs["pooled"].items():
        is_random = (folder / name).is_dir()
        backbone = backbones.load(str(folder / name) if is_random else name)
        label = f"{name}, {'random' if is_random else 'real'} weights"
        yield label, backbone([open_photo(photo)])["pooled"][0], pooled
    for name, shapes in theirs["shapes"].items():
        # Views of one number, since the widest network has 829 million weights.
        weights = {key: np.broadcast_to(np.float32(0), shape) for key, shape in shapes.items()}
        module, loaded = resnet.from_torch(weights)
        pixels = np.zeros((1, 64, 64, 3), np.uint8)
        needed = jax.eval_shape(module.init, jax.random.key(0), pixels)
        matches = jax.tree.leaves(jax.tree.map(lambda a, b: a.shape == b.shape, needed, loaded))
        yield f"{name}, shapes alone", matches, np.ones(len(matches))
