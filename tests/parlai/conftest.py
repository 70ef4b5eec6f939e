"""ParlAI's files with seeded weights. Arrays stand in for tensors, so no PyTorch is needed."""

import json
import pickle
import zlib

import numpy as np
import pytest

WIDTH, HIDDEN, FEATURES = 8, 12, 16
WORDS = ["dog", "a", "Witty", "Shy", "cute", "!", "is", "so"]
STYLES = ["Witty", "Shy"]
SPECIALS = ["__null__", "__start__", "__end__", "__unk__"]


def drawn(shapes):
    def draw(name, shape):
        random = np.random.RandomState(zlib.crc32(name.encode()))
        if len(shape) == 1 and name.endswith(("weight", "var")):
            return random.uniform(0.5, 1.5, shape)
        return random.normal(0, 0.3, shape)

    return {name: draw(name, shape).astype(np.float32) for name, shape in shapes.items()}


def linear(name, inputs, outputs):
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def norm(name, width, *more):
    return {f"{name}.{part}": (width,) for part in ("weight", "bias", *more)}


def batch_norm(name, width):
    return norm(name, width, "running_mean", "running_var")


def stack(name, attentions=("attention",)):
    at = f"{name}.layers.0"
    shapes = linear(f"{at}.ffn.lin1", WIDTH, 10) | linear(f"{at}.ffn.lin2", 10, WIDTH)
    for attention in attentions:
        for part in ("q", "k", "v", "out"):
            shapes |= linear(f"{at}.{attention}.{part}_lin", WIDTH, WIDTH)
    for number in range(len(attentions) + 1):
        shapes |= norm(f"{at}.norm{number + 1}", WIDTH)
    angles = np.arange(300)[:, None] / 10000 ** (np.arange(0, WIDTH, 2) / WIDTH)
    positions = np.stack([np.sin(angles), np.cos(angles)], -1).reshape(300, -1)
    return drawn(shapes) | {f"{name}.position_embeddings.weight": positions.astype(np.float32)}


def retriever_weights(words):
    encoders = ("text_encoder", "context_encoder")
    weights = drawn(
        {f"{name}.embeddings.weight": (words, WIDTH) for name in encoders}
        | linear("additional_layer.lin", WIDTH, HIDDEN)
        | batch_norm("image_encoder.0", FEATURES)
        | linear("image_encoder.2", FEATURES, HIDDEN)
        | linear("image_encoder.5", HIDDEN, HIDDEN)
        | batch_norm("personality_encoder.0", len(STYLES) + 1)
        | linear("personality_encoder.2", len(STYLES) + 1, HIDDEN)
    )
    weights |= stack(encoders[0]) | stack(encoders[1])
    weights |= {
        name.replace("text_e", "label_e", 1): value
        for name, value in weights.items()
        if name.startswith("text_e")
    }
    return weights | {"embeddings.weight": weights["text_encoder.embeddings.weight"]}


def generator_weights(words):
    weights = drawn(
        {"embeddings.weight": (words, WIDTH)} | linear("encoder.image_encoder.0", FEATURES, WIDTH)
    )
    for name in ("encoder", "decoder"):
        weights[f"{name}.embeddings.weight"] = weights["embeddings.weight"]
    return weights | stack("encoder") | stack("decoder", ("self_attention", "encoder_attention"))


def write_side_files(path, words, options):
    defaults = {"n_heads": 2, "image_mode": "resnet18", "task": "image_chat:Generation"}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".opt").write_text(json.dumps(defaults | options))
    path.with_suffix(".dict").write_text("".join(f"{word}\t5\n" for word in words))


@pytest.fixture(autouse=True)
def save(monkeypatch):
    """Stands in for torch.save and torch.load, and shrinks the mode resnet18."""
    from imagechat_jax.parlai import torch_files
    from imagechat_jax.pretrained import image_modes
    from imagechat_jax.pretrained.resnet import ResNet

    def load(path):
        try:
            return pickle.loads(path.read_bytes())
        except pickle.UnpicklingError:
            raise torch_files.UnreadableError(f"{path} is cut short.") from None

    def save(content, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(content))
        return path

    network = ResNet((1, 1, 1, 1), stem=2)
    tiny = image_modes.MODES["resnet18"]._replace(network=network, hub_name="nobody/nothing")
    monkeypatch.setitem(image_modes.MODES, "resnet18", tiny)
    monkeypatch.setattr(torch_files, "load", load)
    return save


@pytest.fixture
def checkpoint(tmp_path, save):
    """Writes a model into a ParlAI data folder. `edit` changes its weights in place."""

    def write(kind="retrieval", words=(*SPECIALS, *WORDS), rows=None, edit=None, **options):
        path = tmp_path / "parlai/models/mine/model"
        make = retriever_weights if kind == "retrieval" else generator_weights
        weights = make(rows or len(words))
        if edit:
            edit(weights)
        write_side_files(path, words, options)
        styles = tmp_path / "parlai/personality_captions/personalities.txt"
        styles.parent.mkdir(exist_ok=True)
        styles.write_text("".join(f"{name}\n" for name in ["Positive Traits", *STYLES]))
        return save({"model": weights, "optimizer_type": "adam"}, path)

    return write


@pytest.fixture
def resnet():
    """The state dict of the shrunken resnet18."""
    shapes = {"conv1.weight": (2, 3, 7, 7), **batch_norm("bn1", 2), **linear("fc", FEATURES, 5)}
    for stage in range(4):
        at, width, before = f"layer{stage + 1}.0", 2 << stage, max(1 << stage, 2)
        shapes |= {f"{at}.conv1.weight": (width, before, 3, 3), **batch_norm(f"{at}.bn1", width)}
        shapes |= {f"{at}.conv2.weight": (width, width, 3, 3), **batch_norm(f"{at}.bn2", width)}
        if stage:
            shapes[f"{at}.downsample.0.weight"] = (width, before, 1, 1)
            shapes |= batch_norm(f"{at}.downsample.1", width)
    return drawn(shapes)
