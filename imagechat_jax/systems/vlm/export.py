"""Writing a tuned SmolVLM as a PEFT adapter, or as a transformers folder with all merged."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax import traverse_util

from imagechat_jax.core import manifest, outputs, storage
from imagechat_jax.core.folders import Folder
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import hub, llama, smolvlm, smolvlm_files
from imagechat_jax.pretrained import smolvlm_inputs as tokens
from imagechat_jax.systems.vlm import weights

FORMATS = ("peft", "transformers")

_ADAPTER_WEIGHTS = "adapter_model.safetensors"
# All that transformers reads in a folder. One left over from another model would change this one:
# an old adapter, for instance, would be added to weights that have it merged already.
_READ_BY_TRANSFORMERS = (
    *(hub.CONFIG, hub.WEIGHTS, hub.SHARDS, hub.ADAPTER_CONFIG, _ADAPTER_WEIGHTS),
    *("generation_config.json", "preprocessor_config.json", "processor_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("chat_template.jinja", "chat_template.json"),
)
# `ChatTokenizer.encode` in Jinja. The base's own template may differ from what was tuned on.
_TEMPLATE = """\
{{- '<|im_start|>' -}}
{%- for message in messages -%}
  {%- set parts = [{'type': 'text', 'text': message.content}]
      if message.content is string else message.content -%}
  {{- message.role | capitalize ~ (':' if parts and parts[0].type == 'image' else ': ') -}}
  {%- for part in parts -%}{{- '<image>' if part.type == 'image' else part.text -}}{%- endfor -%}
  {{- '<end_of_utterance>\\n' -}}
{%- endfor -%}
{{- 'Assistant:' if add_generation_prompt else '' -}}
"""


def export(
    source: str,
    tuned: Mapping[str, Any],
    lora: llama.Lora | None,
    output: storage.PathLike,
    to: str,
    inputs: outputs.Inputs = (),
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes one of `FORMATS`, with a processor that shows a photo as one tile, as tuning does.

    `source`, `tuned` and `lora` are as for `Engine`. `inputs` are never replaced.
    """
    _check(tuned, lora, to)
    folder = manifest.local_path(output).resolve()
    inputs = [*inputs, hub.locate(source, hub.CONFIG).parent]
    outputs.check_folder(Folder(folder), _READ_BY_TRANSFORMERS, inputs, overwrite)
    config = smolvlm_files.read_config(source)
    with outputs.filling(folder, inputs, overwrite) as scratch:
        _write_processor(scratch, source, config)
        (_write_adapter if to == "peft" else _write_merged)(scratch, source, config, tuned, lora)
        left_over = set(_READ_BY_TRANSFORMERS) - {path.name for path in scratch.iterdir()}
    outputs.make_room(Folder(folder), left_over, inputs, overwrite)
    return {"output": str(folder), "base": source}


def _check(tuned: Mapping[str, Any], lora: llama.Lora | None, to: str) -> None:
    """Refuses unless every trained array has its place in the format."""
    if to not in FORMATS:
        raise UserError(f"--to is {to!r}. Make it {' or '.join(FORMATS)}.")
    paths = set(traverse_util.flatten_dict(tuned))
    terms = (
        {("decoder", "lora", name, x) for name in lora.projections for x in "ab"} if lora else ()
    )
    others = paths.difference(terms)
    if strange := [p for p in others if smolvlm.is_lora(p) or p[0] not in ("tower", "decoder")]:
        raise UserError(
            f"The model has trained {'/'.join(min(strange))}, which neither PEFT nor transformers "
            "has a place for. It can be used only with imagechat."
        )
    if to == "peft" and (others or not lora):
        parts = " and ".join(sorted({path[0] for path in others}))
        why = f"the weights of its {parts} were tuned" if others else "it was not tuned"
        raise UserError(f"A PEFT adapter holds only LoRA terms, and {why}. Give --to=transformers.")


def _write_adapter(
    folder: Path, source: str, config: smolvlm.Config, tuned: Mapping[str, Any], lora: Any
) -> None:
    settings, tensors = smolvlm_files.to_peft(config, tuned["decoder"]["lora"], lora)
    commit = hub.revision(source)
    base = source.removeprefix("hf://").partition("@")[0] if commit else manifest.local_path(source)
    settings |= {"base_model_name_or_path": str(base), "revision": commit, "inference_mode": True}
    storage.write_json(folder / hub.ADAPTER_CONFIG, settings)
    _save(tensors, folder / _ADAPTER_WEIGHTS)


def _write_merged(
    folder: Path, source: str, config: smolvlm.Config, tuned: Mapping[str, Any], lora: Any
) -> None:
    parts = {
        p: weights.read(source, config, p, "float32", tuned, lora) for p in ("tower", "decoder")
    }
    _save(smolvlm_files.to_transformers(config, parts), folder / hub.WEIGHTS)
    # transformers loads in the type named here, and bfloat16 would round a small update away.
    described = hub.read_json(source, hub.CONFIG)
    for section in (described, described["text_config"], described["vision_config"]):
        section.update(dtype="float32", torch_dtype="float32")
    storage.write_json(folder / hub.CONFIG, described)
    tokenizer = tokens.ChatTokenizer(source, config)
    generation = {
        "bos_token_id": tokenizer.start,
        "eos_token_id": tokenizer.end,
        "pad_token_id": tokenizer.pad,
        "suppress_tokens": tokenizer.unspoken,
        "use_cache": True,
    }
    storage.write_json(folder / "generation_config.json", generation)


def _write_processor(folder: Path, source: str, config: smolvlm.Config) -> None:
    is_first = hub.read_json(source, hub.CONFIG)["model_type"] == "idefics3"
    family = "Idefics3" if is_first else "SmolVLM"
    files = {
        "processor_config.json": {"image_seq_len": config.tokens_per_tile},
        "preprocessor_config.json": {
            "image_processor_type": f"{family}ImageProcessor",
            "do_image_splitting": False,
            **smolvlm_files.photo_settings(config),
        },
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": tokens.START,
            "eos_token": tokens.END,
            "pad_token": tokens.PAD,
            "clean_up_tokenization_spaces": False,
            "model_max_length": config.decoder.max_position_embeddings,
        },
    }
    for name, settings in files.items():
        storage.write_json(folder / name, {**settings, "processor_class": f"{family}Processor"})
    (folder / "chat_template.jinja").write_text(_TEMPLATE)
    shutil.copyfile(hub.locate(source, "tokenizer.json"), folder / "tokenizer.json")


def _save(tensors: Mapping[str, np.ndarray], path: Path) -> None:
    # safetensors writes a buffer as it lies, and reports a full disk as an error of its own.
    arrays = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    path.write_bytes(safetensors.numpy.save(arrays, metadata={"format": "pt"}))
