"""Usage: imagechat convert SOURCE FOLDER
       imagechat convert MODEL FOLDER --to=peft|transformers

SOURCE is one of:
  a ParlAI retrieval or image_seq2seq checkpoint, with its .opt and .dict beside it;
  ParlAI's cached features: a folder such as yfcc_images/resnet152, or a dict of them in a file;
  a ResNet's or ResNeXt's weights from torchvision or torch.hub.
FOLDER becomes a model, or a backbone for --config.backbone.name. Features and weights of one
image mode may share a folder. It needs PyTorch, and runs no code from the files.

With --to, a tuned vlm MODEL is exported to FOLDER instead, which needs no PyTorch.
"""

from collections.abc import Sequence
from typing import Any

from absl import flags

from imagechat_jax.cli import common
from imagechat_jax.core import manifest, storage
from imagechat_jax.errors import UserError

_FLAGS = {
    "image_mode": "ParlAI's --image-mode, such as resnet152, where SOURCE does not tell it. "
    "Weights converted with it give ParlAI's features, and without it the usual ones.",
    "backbone": "For a checkpoint: the folder of its converted features or weights.",
    "styles": "For a checkpoint: the personalities.txt that it was trained with.",
}
_BACKBONE = "Give it to train as --config.backbone.name."
_SUMMARIES = {
    "retrieval": "{output} is a retrieval model with {words:,} words and {styles} styles. "
    "Before it can chat, give it replies with `imagechat index`.",
    "generative": "{output} is a generative model with {words:,} words.",
    "backbone": "{output} is a backbone. " + _BACKBONE,
    "features": "Read the {image_mode} features of {photos:,} photos, and skipped {skipped:,}. "
    "{output} now holds {total:,}. " + _BACKBONE,
}
_EXPORTED = "Wrote {output} for {kind}."


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    for name, summary in _FLAGS.items():
        flags.DEFINE_string(name, None, summary, values)
    summary = "Export MODEL: peft for a LoRA adapter, or transformers for a whole, merged model."
    flags.DEFINE_string("to", None, summary, values)
    common.define_overwrite(values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    source, output = common.positional(arguments, "SOURCE", "FOLDER")
    options = {name: values[name].value for name in _FLAGS}
    if values.to is not None:
        if given := [name for name, value in options.items() if value]:
            raise UserError(f"--{given[0]} is for importing, and --to exports. Leave one out.")
        result = _export(source, output, values.to, values.overwrite)
        return common.Output(result, _EXPORTED.format(**result))
    if (storage.user_path(source) / manifest.MANIFEST).is_file():
        raise UserError(f"{source} is an imagechat model already. To export it, give --to.")

    from imagechat_jax.parlai.convert import convert  # It imports JAX, and --help need not.

    result = convert(source, output, **options, overwrite=values.overwrite)
    return common.Output(result, _SUMMARIES[result["kind"]].format(**result))


def _export(model: str, output: str, to: str, overwrite: bool) -> dict[str, Any]:
    from imagechat_jax.training.model_folder import ModelFolder

    folder = ModelFolder(model)
    if not (export := getattr(folder.task_class, "export", None)):
        raise UserError(
            f"{model} is a {folder.kind} model, which other libraries cannot run. "
            "Give a vlm model to export."
        )
    return {**export(folder, output, to, overwrite), "kind": to}
