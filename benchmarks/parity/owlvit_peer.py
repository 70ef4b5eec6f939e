"""OWL-ViT in transformers, from a photo's file and raw text, for the model in source.txt."""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image
from transformers.image_transforms import center_to_corners_format

TEXTS = [
    "a photo of a hat",
    "a photo of the flag",
    "a photo",
    "I'm SURE  that café costs $3.50?",
    "Far too long. " * 30,
]


@torch.no_grad()
def main(folder, photo):
    source = (folder / "source.txt").read_text()
    name, _, revision = source.removeprefix("hf://").partition("@")
    options = {"pretrained_model_name_or_path": name, "revision": revision or "main"}
    model = transformers.OwlViTForObjectDetection.from_pretrained(**options).eval()
    photos = transformers.OwlViTImageProcessorPil.from_pretrained(**options)
    tokenizer = transformers.CLIPTokenizer.from_pretrained(**options)
    tokens = tokenizer(TEXTS, padding=True, truncation=True, max_length=16, return_tensors="pt")
    found = model(**tokens, **photos(Image.open(photo), return_tensors="pt"))
    np.savez(
        folder / "outputs.npz",
        texts=TEXTS,
        vectors=found.text_embeds[0],
        boxes=center_to_corners_format(found.pred_boxes[0]),
        logits=found.logits[0],
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
