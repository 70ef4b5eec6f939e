"""SigLIP's two towers and MiniLM in transformers, from a photo's file and raw text."""

import json
import sys
from pathlib import Path

import torch
import transformers
from PIL import Image

SIGLIP, MINILM = "google/siglip-base-patch16-224", "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "a girl on the stairs",
    "I'm SURE that café costs $3.50... Really?!",
    "Far too long. " * 30,
]


def unit(vectors):
    return torch.nn.functional.normalize(vectors).tolist()


@torch.no_grad()
def main(folder, photo):
    siglip = transformers.AutoModel.from_pretrained(SIGLIP).eval()
    processor = transformers.SiglipImageProcessorPil.from_pretrained(SIGLIP)
    seen = siglip.vision_model(**processor(Image.open(photo), return_tensors="pt"))
    options = {"padding": "max_length", "max_length": 64, "truncation": True}
    tokens = transformers.AutoTokenizer.from_pretrained(SIGLIP)(TEXTS, **options)
    vectors = {SIGLIP: unit(siglip.text_model(torch.tensor(tokens["input_ids"])).pooler_output)}

    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    tokens = tokenizer(TEXTS, return_tensors="pt", **options)
    states = transformers.AutoModel.from_pretrained(MINILM).eval()(**tokens).last_hidden_state
    vectors[MINILM] = unit((states * tokens["attention_mask"][..., None]).sum(1))
    outputs = {
        "photos": {SIGLIP: seen.pooler_output.tolist()},
        "texts": TEXTS,
        "vectors": vectors,
    }
    (folder / "outputs.json").write_text(json.dumps(outputs))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
