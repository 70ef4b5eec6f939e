"""Our pooled features, from the photo's file and the peer's weights."""

import json

import numpy as np
from command import imagechat

from imagechat_jax.data.photos import open_photo
from imagechat_jax.pretrained import backbones, resnet
from imagechat_jax.pretrained.image_modes import MODES


def prepare(folder):
    names = [layout.hub_name for layout in MODES.values()]
    (folder / "hub_names.json").write_text(json.dumps(names))


def compare(folder, photo):
    theirs = json.loads((folder / "outputs.json").read_text())
    for name, pooled in theirs["pooled"].items():
        label = f"{name}, real weights"
        if (file := folder / f"{name}.pth").exists():
            label = f"{name}, random weights through convert"
            name = imagechat("convert", file, folder / name)["output"]
        yield label, backbones.load(name)([open_photo(photo)])["pooled"][0], pooled
    matches = []
    for network, name in MODES.values():
        # Views of one number, since the widest network has 829 million weights.
        shapes = theirs["shapes"][name].items()
        weights = {key: np.broadcast_to(np.float32(0), shape) for key, shape in shapes}
        matches.append(resnet.from_torch(weights)[0] == network)
    yield "ParlAI's image modes, layouts alone", matches, [True] * len(matches)
