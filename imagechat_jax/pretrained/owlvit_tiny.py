"""A tiny OWL-ViT with random weights, in the files of a real one. It needs no network."""

import math
from pathlib import Path

import numpy as np
import safetensors.numpy

from imagechat_jax.core import caches, storage
from imagechat_jax.pretrained import hub, owlvit_files


def folder() -> str:
    """Returns the model's folder, making it if the cache lacks it."""
    path = storage.cache_dir("tiny_owlvit") / storage.file_digest(__file__)[:24]
    return str(caches.folder(path, _write))


def _write(path: Path) -> None:
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [chr(code) for code in (*printable, *range(256, 512 - len(printable)))]
    merges = ["p h", "ph o", "pho t", "phot o</w>", "o f</w>", "t h", "th e</w>"]
    tokens = [*letters, *(f"{letter}</w>" for letter in letters)]
    tokens += [*(merge.replace(" ", "") for merge in merges), owlvit_files.START, owlvit_files.END]
    storage.write_json(path / "vocab.json", {token: n for n, token in enumerate(tokens)})
    (path / "merges.txt").write_text("\n".join(["#version: 0.2", *merges, ""]))

    # Sizes differ wherever they may, so that a transposed kernel or a swapped axis cannot pass.
    vision = {"hidden_size": 24, "intermediate_size": 40, "image_size": 48, "patch_size": 8}
    text = {"hidden_size": 20, "intermediate_size": 28, "vocab_size": len(tokens)}
    config = {
        "model_type": "owlvit",
        "projection_dim": text["hidden_size"],
        "vision_config": {**vision, "num_hidden_layers": 2, "num_attention_heads": 3},
        "text_config": {**text, "num_hidden_layers": 3, "num_attention_heads": 2},
    }
    storage.write_json(path / hub.CONFIG, config)
    storage.write_json(path / "preprocessor_config.json", {"size": [vision["image_size"]] * 2})

    random = np.random.RandomState(0)
    table = random.normal(0, 1, (len(tokens), text["hidden_size"])).astype(np.float32)
    tensors = {owlvit_files.TOKEN_EMBEDDING: table}
    for tower in owlvit_files.towers(str(path)):
        for name, shape in sorted(owlvit_files.shapes(tower).items()):
            spread = 1 / math.sqrt(shape[-1]) if name[-1] == "kernel" else 0.2
            leaf = random.normal(name[-1] == "scale", spread, shape).astype(np.float32)
            tensors |= owlvit_files.tensors(tower, name, leaf)
    safetensors.numpy.save_file(tensors, path / hub.WEIGHTS, metadata={"format": "pt"})
