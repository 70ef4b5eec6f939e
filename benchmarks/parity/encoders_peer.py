"""SigLIP's two towers and BERT sentence encoders in transformers, from a file and raw text."""

import json
import sys
from pathlib import Path

import torch
import transformers
from PIL import Image

SIGLIPS = ("google/siglip-base-patch16-224", "google/siglip2-base-patch16-224")
BERTS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
)
TEXTS = [
    "a girl on the stairs",
    "I'm SURE that café costs $3.50... Really?!",
    "Un chien et/ou un chat <3",
    "Far too long. " * 30,
]


def unit(vectors):
    return torch.nn.functional.normalize(vectors).tolist()


@torch.no_grad()
def main(folder, photo):
    options = {"padding": "max_length", "max_length": 64, "truncation": True}
    photos, vectors = {}, {}
    for name in SIGLIPS:
        siglip = transformers.AutoModel.from_pretrained(name).eval()
        processor = transformers.SiglipImageProcessorPil.from_pretrained(name)
        seen = siglip.vision_model(**processor(Image.open(photo), return_tensors="pt"))
        photos[name] = seen.pooler_output.tolist()
        # Both were trained on lower case, which SigLIP 2's tokenizer leaves to the caller.
        lower = [text.lower() for text in TEXTS]
        tokens = transformers.AutoTokenizer.from_pretrained(name)(lower, **options)
        vectors[name] = unit(siglip.text_model(torch.tensor(tokens["input_ids"])).pooler_output)
    for name in BERTS:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        tokens = tokenizer(TEXTS, return_tensors="pt", **options)
        states = transformers.AutoModel.from_pretrained(name).eval()(**tokens).last_hidden_state
        vectors[name] = unit((states * tokens["attention_mask"][..., None]).sum(1))
    outputs = {"photos": photos, "texts": TEXTS, "vectors": vectors}
    (folder / "outputs.json").write_text(json.dumps(outputs))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
