"""A tiny SmolVLM with random weights, in the files of a real one. It needs no network."""

import math
from pathlib import Path

import numpy as np
import safetensors.numpy
from flax import traverse_util

from imagechat_jax.core import caches, storage
from imagechat_jax.pretrained import hub, smolvlm_files
from imagechat_jax.pretrained import smolvlm_inputs as inputs

# Byte-level BPE writes a space as Ġ and a newline as Ċ.
_WORDS = "User Assistant Ġa Ġthe Ġis Ġit Ġwhat Ġred Ġgreen Ġblue Ġyes Ġno ĊĊ"


def folder() -> str:
    """Returns the model's folder, making it if the cache lacks it."""
    path = storage.cache_dir("tiny_vlm") / storage.file_digest(__file__)[:24]
    return str(caches.folder(path, _write))


def _write(path: Path) -> None:
    tokenizer = _tokenizer()
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    # Sizes differ wherever they may, so that a transposed kernel or a swapped axis cannot pass.
    vision = {"hidden_size": 24, "intermediate_size": 40, "image_size": 32, "patch_size": 8}
    text = {"hidden_size": 36, "intermediate_size": 56, "head_dim": 8, "rope_theta": 1000.0}
    config = {
        "model_type": "idefics3",
        "image_token_id": special[inputs.IMAGE],
        "pad_token_id": special[inputs.PAD],
        "scale_factor": 2,
        "tie_word_embeddings": False,
        "vision_config": {**vision, "num_hidden_layers": 2, "num_attention_heads": 3},
        "text_config": {
            **text,
            "model_type": "llama",
            "vocab_size": max(special.values()) + 1,
            "num_hidden_layers": 3,
            "num_attention_heads": 6,
            "num_key_value_heads": 2,
            "max_position_embeddings": 1024,
        },
    }
    photos = {"size": {"longest_edge": 96}, "max_image_size": {"longest_edge": 32}}
    storage.write_json(path / hub.CONFIG, config)
    storage.write_json(path / "preprocessor_config.json", photos)
    storage.write_json(path / "tokenizer.json", tokenizer)

    sizes, random = smolvlm_files.read_config(str(path)), np.random.RandomState(0)
    shapes = smolvlm_files.shapes(sizes, "tower") | smolvlm_files.shapes(sizes, "decoder")
    params = {}
    for name, shape in sorted(shapes.items()):
        spread = 1 / math.sqrt(shape[-1]) if name[-1] == "kernel" else 0.2
        params[name] = random.normal(name[-1] == "scale", spread, shape).astype(np.float32)
    tensors = smolvlm_files.to_transformers(sizes, traverse_util.unflatten_dict(params))
    safetensors.numpy.save_file(tensors, path / hub.WEIGHTS, metadata={"format": "pt"})


def _tokenizer() -> dict:
    """A byte-level BPE that knows a few words."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [chr(code) for code in (*printable, *range(256, 512 - len(printable)))]
    merges = {w[: n + 1]: [w[:n], w[n]] for w in _WORDS.split() for n in range(1, len(w))}
    vocabulary = {token: number for number, token in enumerate([*letters, *merges])}
    special = [inputs.START, inputs.PAD, inputs.END, inputs.BORDER, inputs.GLOBAL, inputs.IMAGE]
    special += [f"<row_{row}_col_{column}>" for row in (1, 2, 3) for column in (1, 2, 3)]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": number, "content": token, "special": True, **flags}
            for number, token in enumerate(special, len(vocabulary))
        ],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": list(merges.values())},
    }
