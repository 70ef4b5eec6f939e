"""Our SigLIPs and BERTs with their real weights, from the photo's file and raw text."""

import json

from imagechat_jax.data.photos import open_photo
from imagechat_jax.pretrained import backbones, sentences


def compare(folder, photo):
    theirs = json.loads((folder / "outputs.json").read_text())
    for name, pooled in theirs["photos"].items():
        yield f"{name}, photo", backbones.load(name)([open_photo(photo)])["pooled"], pooled
    for name, vectors in theirs["vectors"].items():
        ours = sentences.open_encoder(name).encode(theirs["texts"])
        for number, pair in enumerate(zip(ours, vectors, strict=True), 1):
            yield f"{name}, text {number}", *pair
