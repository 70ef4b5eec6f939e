"""Reading SmolVLM's published files, and naming our parameters as transformers and PEFT do.

A `source` is a folder or a hub name, as in `hub`.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import hub, llama, smolvlm

Path = tuple[str, ...]

_VISION, _TEXT = "model.vision_model", "model.text_model"
_MODULES = {
    "tower/patches": f"{_VISION}.embeddings.patch_embedding",
    "tower/norm": f"{_VISION}.post_layernorm",
    "tower/projection": "model.connector.modality_projection.proj",
    "tower": f"{_VISION}.embeddings.position_embedding",
    "decoder/embedding": f"{_TEXT}.embed_tokens",
    "decoder/norm": f"{_TEXT}.norm",
    "decoder/head": "lm_head",
    **{
        f"tower/blocks/{ours}": f"{_VISION}.encoder.layers.{{}}.{theirs}"
        for ours, theirs in {
            "attention_norm": "layer_norm1",
            "mlp_norm": "layer_norm2",
            **{name: f"self_attn.{name}" for name in ("q_proj", "k_proj", "v_proj", "out_proj")},
            **{name: f"mlp.{name}" for name in ("fc1", "fc2")},
        }.items()
    },
    **{
        f"decoder/blocks/{ours}": f"{_TEXT}.layers.{{}}.{theirs}"
        for ours, theirs in {
            "attention_norm": "input_layernorm",
            "mlp_norm": "post_attention_layernorm",
            **{name: f"self_attn.{name}" for name in llama.PROJECTIONS[:4]},
            **{name: f"mlp.{name}" for name in llama.PROJECTIONS[4:]},
        }.items()
    },
}
# The one value of each setting that this code reproduces. It is also the setting's default.
_FIXED: dict[str, dict[str, Any]] = {
    "config": {"tie_word_embeddings": False, "quantization_config": None},
    "vision_config": {"hidden_act": "gelu_pytorch_tanh", "num_channels": 3},
    "text_config": {
        "model_type": "llama",
        "hidden_act": "silu",
        "attention_bias": False,
        "mlp_bias": False,
        "rope_scaling": None,
        "rope_type": "default",
        "partial_rotary_factor": 1,
    },
    "preprocessor_config": {
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
        "rescale_factor": 1 / 255,
        "resample": 1,  # Lanczos.
        "do_resize": True,
        "do_rescale": True,
        "do_normalize": True,
    },
}


def read_config(source: str) -> smolvlm.Config:
    """Returns a model's architecture, refusing any that would not give transformers' results."""
    hub.refuse_adapter(source)
    config = hub.read_json(source, hub.CONFIG)
    kind = config.get("model_type") if isinstance(config, dict) else None
    if kind not in ("idefics3", "smolvlm"):
        raise UserError(
            f"{source} is a model of type {kind!r}, not a SmolVLM. "
            "Name one such as hf://HuggingFaceTB/SmolVLM-500M-Instruct."
        )
    # transformers 5 saves the photo settings inside the processor's file.
    photos = hub.read_json(source, "preprocessor_config.json", optional=True)
    photos = photos or hub.read_json(source, "processor_config.json").get("image_processor", {})
    try:
        vision, text = config["vision_config"], config["text_config"]
        heads = text["num_attention_heads"]
        text = {"num_key_value_heads": heads, "head_dim": text["hidden_size"] // heads, **text}
        text |= text.get("rope_parameters") or {}
        tower = hub.sizes(smolvlm.TowerSizes, vision)
        fixed = _FIXED["preprocessor_config"] | {
            "max_image_size": {"longest_edge": tower.image_size}
        }
        sections = (config, vision, text, photos)
        for (section, settings), found in zip(
            (_FIXED | {"preprocessor_config": fixed}).items(), sections, strict=True
        ):
            for name, value in settings.items():
                if found.get(name, value) != value:
                    raise UserError(
                        f"{source} sets {name} to {found[name]!r} in its {section}, and only "
                        f"{value!r} is supported. Name another model."
                    )
        return smolvlm.Config(
            tower,
            hub.sizes(llama.Sizes, text),
            config.get("scale_factor", 2),
            config["image_token_id"],
            photos["size"]["longest_edge"],
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"The configuration of {source} is incomplete ({error}). Fetch it again."
        ) from None


def photo_settings(config: smolvlm.Config) -> dict[str, Any]:
    """Returns the contents of a preprocessor_config.json that prepares photos as we do."""
    sides = {"size": config.longest_edge, "max_image_size": config.tower.image_size}
    return _FIXED["preprocessor_config"] | {name: {"longest_edge": n} for name, n in sides.items()}


def shapes(config: smolvlm.Config, part: str) -> dict[Path, tuple[int, ...]]:
    """Returns the shape of each parameter of the "tower" or the "decoder"."""
    key, side = jax.random.key(0), config.tower.image_size
    if part == "tower":
        tiles = jax.ShapeDtypeStruct((1, side, side, 3), np.uint8)
        found = jax.eval_shape(smolvlm.Tower(config).init, key, tiles)
    else:
        ids, mask = np.zeros((1, 1), np.int32), np.ones((1, 1, 1), bool)
        found = jax.eval_shape(llama.Decoder(config.decoder).init, key, ids, ids, mask)
    flat = traverse_util.flatten_dict({part: found["params"]})
    return {path: leaf.shape for path, leaf in flat.items()}


def read_leaves(
    source: str, config: smolvlm.Config, part: str, dtype: Any = np.float32
) -> Iterator[tuple[Path, np.ndarray]]:
    """Yields a part's parameters one by one, so that a caller need never hold them all."""
    files = {name: file for file in hub.open_weights(source) for name in list(file.keys())}
    for path, shape in shapes(config, part).items():
        leaf = aligned(shape, dtype)
        for name, place in _tensors(config, path, leaf):
            found = tuple(files[name].get_slice(name).get_shape()) if name in files else "absent"
            if found != place.shape:
                raise UserError(
                    f"In {source}, {name} is {found} and should be {place.shape}. "
                    "Its weights do not match its config.json: fetch both again."
                )
            place[...] = files[name].get_tensor(name)
        yield path, leaf


def read_params(
    source: str, config: smolvlm.Config, part: str, dtype: Any = np.float32
) -> dict[str, Any]:
    """Returns the parameters of the "tower" or the "decoder"."""
    return traverse_util.unflatten_dict(dict(read_leaves(source, config, part, dtype)))[part]


def add_update(path: Path, leaf: np.ndarray, adapter: Mapping[str, Any], lora: llama.Lora) -> None:
    """Adds the adapter's update, if it has one for this parameter, in place."""
    if path[:2] == ("decoder", "blocks") and path[2] in adapter:
        pair = jax.tree.map(np.asarray, adapter[path[2]])
        for kernel, a, b in zip(leaf[-len(pair["a"]) :], pair["a"], pair["b"], strict=True):
            kernel += lora.scale * b @ a


def merge(params: Mapping[str, Any], lora: llama.Lora) -> dict[str, Any]:
    """Returns a float32 copy with `decoder/lora` folded into the kernels."""
    flat = traverse_util.flatten_dict(params)
    flat = {p: np.array(leaf, np.float32) for p, leaf in flat.items() if not smolvlm.is_lora(p)}
    for path, leaf in flat.items():
        add_update(path, leaf, params["decoder"]["lora"], lora)
    return traverse_util.unflatten_dict(flat)


def to_transformers(config: smolvlm.Config, params: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Returns float parameters as the tensors of a model.safetensors."""
    flat = traverse_util.flatten_dict(params)
    if any(smolvlm.is_lora(path) or leaf.dtype == jnp.int8 for path, leaf in flat.items()):
        raise ValueError("Only float parameters can be named, and LoRA has to be merged first.")
    return {
        name: tensor
        for path, leaf in flat.items()
        for name, tensor in _tensors(config, path, np.ascontiguousarray(leaf))
    }


def to_peft(
    config: smolvlm.Config, adapter: Mapping[str, Any], lora: llama.Lora
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns `decoder/lora` as the contents of adapter_config.json and its safetensors file."""
    modules, tensors = [], {}
    for projection, pair in adapter.items():
        for layer, a, b in zip(lora.layers(config.decoder), pair["a"], pair["b"], strict=True):
            # Whole names, because the tower has projections with the same last names.
            modules.append(_MODULES[f"decoder/blocks/{projection}"].format(layer))
            tensors[f"base_model.model.{modules[-1]}.lora_A.weight"] = np.asarray(a)
            tensors[f"base_model.model.{modules[-1]}.lora_B.weight"] = np.asarray(b)
    settings = {"peft_type": "LORA", "r": lora.rank, "lora_alpha": lora.alpha}
    return {**settings, "target_modules": modules}, tensors


def _tensors(config: smolvlm.Config, path: Path, leaf: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Returns views of a parameter, with the names and shapes that they have in the files."""
    name = f"{_MODULES['/'.join(path[:-1])]}.{'bias' if path[-1] == 'bias' else 'weight'}"
    if path[1] == "blocks":
        return [(name.format(n), layer) for n, layer in enumerate(leaf)]
    if path == ("tower", "patches", "kernel"):
        return [(name, leaf.reshape(len(leaf), 3, config.tower.patch_size, -1))]
    return [(name, leaf)]


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Returns an empty array on a 64-byte boundary, which a CPU device uses without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
