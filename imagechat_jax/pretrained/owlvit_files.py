"""Reading OWL-ViT's published files. A `source` is a folder or a hub name, as in `hub`."""

import json
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import hub, owlvit, smolvlm_files
from imagechat_jax.pretrained.tokenizer import Tokenizer

BASE = "hf://google/owlvit-base-patch32@cbc355fb364588351c5d51c7f74465e8e7ec6f72"
START, END = "<|startoftext|>", "<|endoftext|>"
TOKEN_EMBEDDING = "owlvit.text_model.embeddings.token_embedding.weight"

Tower = owlvit.ImageTower | owlvit.TextTower
Path = tuple[str, ...]

# Other modules have their own names at the top of the file. {} is the tower.
_NAMES = {
    "blocks": "{}.encoder.layers",
    "patches": "{}.embeddings.patch_embedding",
    "class_token": "{}.embeddings.class_embedding",
    "positions": "{}.embeddings.position_embedding.weight",
    "text_projection": "owlvit.text_projection",
    "kernel": "weight",
    "scale": "weight",
    **{name: f"{{}}.{name}" for name in ("pre_layernorm", "post_layernorm", "final_layer_norm")},
}


def towers(source: str) -> tuple[owlvit.ImageTower, owlvit.TextTower]:
    config = hub.read_json(source, hub.CONFIG)
    if config.get("model_type") != "owlvit":
        raise UserError(f"{source} is not an OWL-ViT. Name one such as google/owlvit-base-patch32.")
    vision, text = (hub.sizes(owlvit.Sizes, config[f"{n}_config"]) for n in ("vision", "text"))
    return owlvit.ImageTower(vision, text.hidden_size), owlvit.TextTower(text)


def shapes(tower: Tower) -> dict[Path, tuple[int, ...]]:
    inputs: tuple[np.ndarray, ...]
    if isinstance(tower, owlvit.ImageTower):
        inputs = (np.zeros((tower.sizes.image_size, tower.sizes.image_size, 3), np.uint8),)
    else:
        inputs = (np.zeros((1, tower.sizes.hidden_size)), np.zeros(1, int), np.ones((1, 1), bool))
    found = jax.eval_shape(tower.init, jax.random.key(0), *inputs)["params"]
    return {path: leaf.shape for path, leaf in traverse_util.flatten_dict(found).items()}


def tensors(tower: Tower, path: Path, leaf: np.ndarray) -> dict[str, np.ndarray]:
    """Returns views of a parameter, with the names and shapes that they have in the file."""
    owner = f"owlvit.{'vision' if isinstance(tower, owlvit.ImageTower) else 'text'}_model"
    first, *rest = (_NAMES.get(part, part).format(owner) for part in path)
    if path[0] == "blocks":
        return {".".join((first, str(n), *rest)): layer for n, layer in enumerate(leaf)}
    if path[0] == "patches":
        leaf = leaf.reshape(len(leaf), 3, tower.sizes.patch_size, -1)
    return {".".join((first, *rest)): leaf}


def read_params(source: str, tower: Tower) -> dict[str, Any]:
    params = {}
    for path, shape in shapes(tower).items():
        params[path] = smolvlm_files.aligned(shape, np.float32)
        # What has been read counts as memory until the file is closed, so it is opened each time.
        files = _files(source)
        for name, place in tensors(tower, path, params[path]).items():
            if name not in files or tuple(files[name].get_slice(name).get_shape()) != place.shape:
                raise UserError(
                    f"In {source}, {name} does not match config.json. Fetch both again."
                )
            place[...] = files[name].get_tensor(name)
    return traverse_util.unflatten_dict(params)


def read_embeddings(source: str, ids: Sequence[int]) -> np.ndarray:
    """Returns the tokens' rows. The whole table would take 100 MB, and few of them are used."""
    table = _files(source)[TOKEN_EMBEDDING].get_slice(TOKEN_EMBEDDING)
    return np.concatenate([table[n : n + 1] for n in ids], dtype=np.float32)


def read_tokenizer(source: str) -> Tokenizer:
    """Returns CLIP's BPE, which is published as two files. It takes special tokens for text."""
    vocabulary = hub.read_json(source, "vocab.json")
    merges = hub.locate(source, "merges.txt").read_text(encoding="utf-8").splitlines()[1:]
    words = {"Regex": r"'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"}
    offsets = {"add_prefix_space": False, "trim_offsets": False}
    ends = {"cls": [START, vocabulary[START]], "sep": [END, vocabulary[END]]}
    description = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Lowercase"}]},
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [
                {"type": "Split", "pattern": words, "behavior": "Removed", "invert": True},
                {"type": "ByteLevel", "use_regex": True, **offsets},
            ],
        },
        "post_processor": {"type": "RobertaProcessing", **ends, **offsets},
        "model": {
            "type": "BPE",
            "vocab": vocabulary,
            "merges": [merge.split() for merge in merges],
            "end_of_word_suffix": "</w>",
        },
    }
    return Tokenizer(json.dumps(description))


def _files(source: str) -> dict[str, Any]:
    return {name: file for file in hub.open_weights(source) for name in list(file.keys())}
