"""ParlAI's state dicts as our variables."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.errors import UserError
from imagechat_jax.nn import transformer
from imagechat_jax.pretrained.hub import dense, norm
from imagechat_jax.training.task import Variables

# Second names for the same tensors, counters and constants.
_REDUNDANT = re.compile(
    r"label_encoder\..*|((en|de)coder\.)?embeddings\.weight|.*\.num_batches_tracked"
    r"|START|encoder\.(dummy_image_enc|ones_mask)"
)


class Weights(Mapping[str, np.ndarray]):
    """A state dict that notes what was read, so that no layer is left behind in silence."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays
        self._unread = {name for name in arrays if not _REDUNDANT.fullmatch(name)}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            raise UserError(f"it lacks {name}")
        self._unread.discard(name)
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def numbers(self, prefix: str) -> list[int]:
        """Returns the numbers of the layers named `prefix.N`."""
        found = (re.match(rf"{re.escape(prefix)}\.(\d+)\.", name) for name in self)
        return sorted({int(match[1]) for match in found if match})

    def has_fixed_positions(self, stack: str) -> bool:
        table = self[f"{stack}.position_embeddings.weight"]
        # The tolerance is that of half precision.
        return np.allclose(table, transformer.position_codes(*table.shape), rtol=0, atol=5e-4)

    def skip(self, prefix: str) -> None:
        self._unread = {name for name in self._unread if not name.startswith(f"{prefix}.")}

    def check_all_read(self) -> None:
        if self._unread:
            raise UserError(f"no model here has a layer such as its {min(self._unread)}")


def retriever(weights: Weights, config: ConfigDict, rows: np.ndarray) -> Variables:
    model, inputs = config.model, config.inputs

    def text_encoder(name: str) -> dict[str, Any]:
        params = {"words": weights[f"{name}.embeddings.weight"][rows]}
        positions = weights[f"{name}.position_embeddings.weight"]
        if model.encoder.get("stored_positions"):
            params["positions"] = positions
        return {**params, "stack": _stack(weights, name, model.encoder.pre_norm)}

    def statistics(name: str) -> dict[str, Any]:
        return {"norm": {key: weights[f"{name}.0.running_{key}"] for key in ("mean", "var")}}

    batch_stats = {}
    params = {
        "reply_encoder": text_encoder("text_encoder"),
        "text_projection": dense(weights, "additional_layer.lin"),
    }
    if inputs.history and not model.share_encoders:
        params["history_encoder"] = text_encoder("context_encoder")
    else:
        weights.skip("context_encoder")
    if inputs.photo:
        layers = _mlp(weights, "image_encoder", first=1)
        params["photo_encoder"] = {"norm": norm(weights, "image_encoder.0"), **layers}
        batch_stats["photo_encoder"] = statistics("image_encoder")
    else:
        weights.skip("image_encoder")
    if inputs.style:
        linear = dense(weights, "personality_encoder.2")
        params["style_encoder"] = {
            "norm": norm(weights, "personality_encoder.0"),
            "table": linear["kernel"],
            "bias": linear["bias"],
        }
        batch_stats["style_encoder"] = statistics("personality_encoder")
    else:
        weights.skip("personality_encoder")
    if model.combiner == "attention":
        _require_fixed_positions(weights, "multimodal_encoder")
        params["combiner"] = _stack(weights, "multimodal_encoder", pre_norm=False)
    return {"params": params, **({"batch_stats": batch_stats} if batch_stats else {})}


def generator(weights: Weights, config: ConfigDict, rows: np.ndarray) -> Variables:
    params: dict[str, Any] = {"words": weights["embeddings.weight"][rows]}
    for name in ("encoder", "decoder"):
        _require_fixed_positions(weights, name)
        params[name] = _stack(weights, name, config.model.encoder.pre_norm)
    if config.inputs.photo:
        params["photo_encoder"] = _mlp(weights, "encoder.image_encoder", first=0)
    else:
        weights.skip("encoder.image_encoder")
    return {"params": params}


def _require_fixed_positions(weights: Weights, stack: str) -> None:
    if not weights.has_fixed_positions(stack):
        raise UserError(f"its {stack} has learned positions")


def _mlp(weights: Weights, name: str, first: int) -> dict[str, Any]:
    numbers = weights.numbers(name)[first:]
    return {f"layer{n}": dense(weights, f"{name}.{theirs}") for n, theirs in enumerate(numbers)}


def _stack(weights: Weights, name: str, pre_norm: bool) -> dict[str, Any]:
    numbers = weights.numbers(f"{name}.layers")
    layers = {f"layers_{n}": _layer(weights, f"{name}.layers.{n}") for n in numbers}
    return layers | ({"final_norm": norm(weights, f"{name}.norm_embeddings")} if pre_norm else {})


def _layer(weights: Weights, name: str) -> dict[str, Any]:
    blocks, norms = {"attention": "attention"}, ["after_attention", "after_feed_forward"]
    if name.startswith("decoder"):
        blocks = {"attention": "self_attention", "memory_attention": "encoder_attention"}
        norms.insert(1, "after_memory")
    return {
        **{ours: _attention(weights, f"{name}.{theirs}") for ours, theirs in blocks.items()},
        **{ours: {"norm": norm(weights, f"{name}.norm{n}")} for n, ours in enumerate(norms, 1)},
        "up": dense(weights, f"{name}.ffn.lin1"),
        "down": dense(weights, f"{name}.ffn.lin2"),
    }


def _attention(weights: Weights, name: str) -> dict[str, Any]:
    names = {"query": "q", "key": "k", "value": "v", "out": "out"}
    return {ours: dense(weights, f"{name}.{theirs}_lin") for ours, theirs in names.items()}
