"""The config that expresses a ParlAI model: a `paper` preset with its sizes and options."""

from typing import Any

from ml_collections import ConfigDict

from imagechat_jax.core import configs
from imagechat_jax.core.sections import changed
from imagechat_jax.parlai.options import OptFile
from imagechat_jax.parlai.weights import Weights

# ParlAI need not cut a text at all. These leave room for far longer turns than Image-Chat's.
_MAX_TOKENS, _HISTORY_TOKENS, _MAX_LENGTH = 128, 256, 256

_TRANSFORMER = {"variant": ("aiayn", "prelayernorm"), "activation": ("relu",), "n_segments": (0,)}
_GENERATOR = {
    "embeddings_scale": (True,),
    "output_scaling": (1,),
    "learn_positional_embeddings": (False,),
    "image_fusion_type": ("late",),
    "n_image_tokens": (1,),
    "n_image_channels": (1,),
    "delimiter": ("\n",),
    "person_tokens": (False,),
    "history_reversed": (False,),
    "history_add_global_end_token": (None,),
    "special_tok_lst": (None, ""),
}
_TEXT = {"dict_tokenizer": ("re",), "dict_max_ngram_size": (-1, 0, 1)}
_INPUTS = {
    "inputs.photo": "encode_image",
    "inputs.style": "encode_personality",
    "inputs.history": "encode_dialogue_history",
}


def for_retriever(options: OptFile, weights: Weights) -> ConfigDict:
    options.require(_TRANSFORMER | _TEXT)
    config = configs.load("retrieval:paper").unlock()
    encoders = [
        e for e in ("text_encoder", "context_encoder") if f"{e}.embeddings.weight" in weights
    ]
    changes = {
        **_common(options, weights, "text_encoder"),
        **{ours: options.get(theirs, True) for ours, theirs in _INPUTS.items()},
        "model.width": len(weights["additional_layer.lin.bias"]),
        "model.share_encoders": options.get("share_encoder", False),
        "model.text_dropout": options.get("additional_layer_dropout", 0.2),
        "model.photo_layers": len(weights.numbers("image_encoder")) - 1,
        "model.photo_dropout": options.get("dropout", 0.0),
        "model.style_dropout": options.get("dropout", 0.0),
    }
    changes["inputs.history"] &= "context_encoder" in encoders  # The captions model has none.
    if layers := weights.numbers("multimodal_encoder.layers"):
        # ParlAI keeps a blank place for an input that is off, and we leave the place out.
        options.require(
            {"multimodal_combo": ("concat",)} | dict.fromkeys(_INPUTS.values(), (True,))
        )
        changes |= {
            "model.combiner": "attention",
            "model.attention.layers": len(layers),
            "model.attention.heads": options.get("n_heads", 2),
            "model.attention.feed_forward": len(
                weights["multimodal_encoder.layers.0.ffn.lin1.bias"]
            ),
        }
    if not all(map(weights.has_fixed_positions, encoders)):
        length = len(weights["text_encoder.position_embeddings.weight"])
        config.model.encoder.stored_positions = length
        changes["text.max_tokens"] = min(_MAX_TOKENS, length)
        changes["text.history_tokens"] = min(_HISTORY_TOKENS, length)
    return changed(config, changes)


def for_generator(options: OptFile, weights: Weights) -> ConfigDict:
    options.require(_TRANSFORMER | _TEXT | _GENERATOR)
    if "image_chat:generation" not in options.get("task", "").lower():
        options.warn(
            "it was not trained on image_chat:Generation, but gets that task's input: "
            "the style, then the earlier turns."
        )
    has_photos = options.get("include_image", True) and options.get("load_images", True)
    has_style = options.get("include_personality", True) and options.get(
        "prepend_personality", True
    )
    changes = {
        **_common(options, weights, "encoder"),
        **{f"decoding.{name}": value for name, value in _decoding(options).items()},
        "inputs.photo": has_photos,
        "inputs.style": has_style,
        "inputs.history": options.get("include_dialogue_history", True),
        "model.decoder_layers": len(weights.numbers("decoder.layers")),
        "model.photo_layers": len(weights.numbers("encoder.image_encoder")),
        # Ours keeps one place free for the photo.
        "text.history_tokens": _cut(options, "text_truncate", _HISTORY_TOKENS - 1) + 1,
    }
    return changed(configs.load("generative:paper"), changes)


def _common(options: OptFile, weights: Weights, encoder: str) -> dict[str, Any]:
    feed_forward, width = weights[f"{encoder}.layers.0.ffn.lin1.weight"].shape
    dropouts = ("dropout", "attention_dropout", "relu_dropout")
    return {
        "model.encoder.width": width,
        "model.encoder.feed_forward": feed_forward,
        "model.encoder.layers": len(weights.numbers(f"{encoder}.layers")),
        "model.encoder.heads": options.get("n_heads", 2),
        "model.encoder.pre_norm": options.get("variant", "aiayn") == "prelayernorm",
        **{f"model.encoder.{name}": options.get(name, 0.0) for name in dropouts},
        "text.lowercase": options.get("dict_lower", False),
        "text.max_tokens": _MAX_TOKENS,
        "text.history_tokens": _HISTORY_TOKENS,
    }


def _cut(options: OptFile, name: str, most: int) -> int:
    length = options.get(name, 0) or options.get("truncate", -1)
    return min(length, most) if length > 0 else most


def _decoding(options: OptFile) -> dict[str, Any]:
    width = options.get("beam_size", 1)
    methods: dict[str, dict[str, Any]] = {
        "greedy": {"method": "greedy", "min_length": 0},
        "beam": {"method": "beam"},
        "topk": {"method": "sample", "top_k": options.get("topk", 10)},
        "nucleus": {"method": "sample", "top_p": options.get("topp", 0.9)},
    }
    inference = options.get("inference", "beam" if width > 1 else "greedy")
    if inference not in methods:
        options.warn(f"there is no {inference} decoding here, so beam search takes its place.")
    return {
        "width": width,
        "max_length": _cut(options, "label_truncate", _MAX_LENGTH),
        "min_length": options.get("beam_min_length", 1),
        "block_ngram": max(options.get("beam_block_ngram", -1), 0),
        "block_context_ngram": max(options.get("beam_context_block_ngram", -1), 0),
        "length_penalty": options.get("beam_length_penalty", 0.65),
        "temperature": options.get("temperature", 1.0),
        **methods.get(inference, methods["beam"]),
    }
