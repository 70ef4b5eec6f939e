"""Tiny SigLIP and BERT folders with random weights, in the hub's layout."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from imagechat_jax.core import configs, sections
from imagechat_jax.data.replies import read_replies

WIDTH = 32
SIZES = {
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "vocab_size": 1000,
    "max_position_embeddings": 16,
}


def write(folder, config, dense, norms, others):
    random = np.random.RandomState(0)
    shapes = {f"{name}.weight": (WIDTH, WIDTH) for name in dense} | others
    weights = {name: random.normal(0, 0.15, shape) for name, shape in shapes.items()}
    weights |= {f"{name}.bias": np.zeros(WIDTH) for name in [*dense, *norms]}
    weights |= {f"{name}.weight": np.ones(WIDTH) for name in norms}
    save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    texts = [f"{reply.style} {reply.text}".lower() for reply in read_replies("synthetic")]
    words = sorted({word.strip(".,!?") for text in texts for word in text.split()})
    vocabulary = {word: n for n, word in enumerate(["[PAD]", "[END]", "[UNK]", *words])}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[END]", 1], "sep": ["[END]", 1]},
        "model": {"type": "WordLevel", "unk_token": "[UNK]", "vocab": vocabulary},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return str(folder)


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    layer = "encoder.layer.0"
    dense = [f"{layer}.attention.self.{name}" for name in ("query", "key", "value")]
    dense += [f"{layer}.{name}.dense" for name in ("attention.output", "intermediate", "output")]
    blocks = ("embeddings", f"{layer}.attention.output", f"{layer}.output")
    tables = {"word": 1000, "position": 16, "token_type": 2}
    others = {f"embeddings.{name}_embeddings.weight": (n, WIDTH) for name, n in tables.items()}
    norms, config = [f"{name}.LayerNorm" for name in blocks], {"model_type": "bert", **SIZES}
    return write(tmp_path_factory.mktemp("bert"), config, dense, norms, others)


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    layers, head = [f"{x}_model.encoder.layers.0" for x in ("text", "vision")], "vision_model.head"
    dense = [f"{at}.self_attn.{name}_proj" for at in layers for name in ("q", "k", "v", "out")]
    dense += [f"{at}.mlp.fc{n}" for at in [*layers, head] for n in (1, 2)]
    dense += ["text_model.head", f"{head}.attention.out_proj"]
    norms = [f"{at}.layer_norm{n}" for at in layers for n in (1, 2)]
    norms += ["text_model.final_layer_norm", "vision_model.post_layernorm", f"{head}.layernorm"]
    others = {
        "text_model.embeddings.token_embedding.weight": (1000, WIDTH),
        "text_model.embeddings.position_embedding.weight": (16, WIDTH),
        "vision_model.embeddings.patch_embedding.weight": (WIDTH, 3, 8, 8),
        "vision_model.embeddings.patch_embedding.bias": (WIDTH,),
        "vision_model.embeddings.position_embedding.weight": (16, WIDTH),
        f"{head}.probe": (1, 1, WIDTH),
        f"{head}.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        f"{head}.attention.in_proj_bias": (3 * WIDTH,),
    }
    vision = {**SIZES, "patch_size": 8, "image_size": 32}
    config = {"model_type": "siglip", "text_config": SIZES, "vision_config": vision}
    return write(tmp_path_factory.mktemp("siglip"), config, dense, norms, others)


@pytest.fixture(scope="session")
def best(bert, siglip):
    """Returns a `best` config at smoke size, on the tiny encoders."""

    def make(name, changes=()):
        tiny = {"backbone.name": siglip, "sentences.name": bert, "model.head_width": 32}
        tiny |= {"model.encoder.width": 32, "train.steps": 40, "train.learning_rate": 1e-2}
        config = configs.load(f"{name}:best")
        return sections.changed(config, {**sections.SMOKE, **tiny, **dict(changes)})

    return make
