"""Calibrates the weight of SigLIP's photo-text score on COCO, for data that has no photos.

    python benchmarks/photo_weight.py COCO

It finds the weight under which a valid photo best picks its own VQA question among 100.
"""

import sys

import numpy as np

from imagechat_jax.core.sections import SIGLIP
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.pretrained import backbones, sentences
from imagechat_jax.pretrained.extraction import extract
from imagechat_jax.systems.retrieval import photo_text

PHOTOS = 300


def main(coco):
    folder, backbone = AnnotatedFolder(coco), backbones.load(SIGLIP)
    asked = {record["photo"]: record["text"] for record in folder.read(("vqa",), "valid")}
    photos = sorted(asked)[:PHOTOS]
    pooled = extract(backbone, folder.find_photos(photos)).arrays["pooled"]
    texts = sentences.open_encoder(SIGLIP).encode([asked[photo] for photo in photos])
    choices = (np.arange(len(photos))[:, None] + np.arange(100)) % len(photos)
    scores = np.take_along_axis(photo_text.unit_rows(pooled) @ texts.T, choices, axis=1)
    (weight,) = photo_text.fit_weights(scores[..., None], np.array([100.0]))
    print(f"Weight {weight:.0f}, R@1 {100 * np.mean(scores.argmax(axis=1) == 0):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
