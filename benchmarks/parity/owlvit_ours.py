"""Our OWL-ViT with its real weights, from the photo's file and raw text."""

import numpy as np

from imagechat_jax.data.photos import open_photo
from imagechat_jax.pretrained import owlvit_files
from imagechat_jax.pretrained.owlvit_runner import OwlVit


def prepare(folder):
    (folder / "source.txt").write_text(owlvit_files.BASE)


def compare(folder, photo):
    theirs, model = np.load(folder / "outputs.npz"), OwlVit(owlvit_files.BASE)
    found, vectors = model.detect(open_photo(photo)), model.encode(theirs["texts"].tolist())
    yield "OWL-ViT, texts", vectors, theirs["vectors"]
    yield "OWL-ViT, boxes", found.boxes, theirs["boxes"]
    yield "OWL-ViT, logits", found.logits(vectors), theirs["logits"]
