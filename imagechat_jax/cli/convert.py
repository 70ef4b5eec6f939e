"""Usage: imagechat convert SOURCE FOLDER

SOURCE is one of:
  a ParlAI retrieval or image_seq2seq checkpoint, with its .opt and .dict beside it;
  ParlAI's cached features: a folder such as yfcc_images/resnet152, or a dict of them in a file;
  a ResNet's or ResNeXt's weights from torchvision or torch.hub.
FOLDER becomes a model, or a backbone for --config.backbone.name. Features and weights of one
image mode may share a folder. It needs PyTorch, and runs no code from the files.
"""

from collections.abc import Sequence

from absl import flags

from imagechat_jax.cli import common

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


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    for name, summary in _FLAGS.items():
        flags.DEFINE_string(name, None, summary, flag_values=values)
    common.define_overwrite(values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    from imagechat_jax.parlai.convert import convert  # It imports JAX, and --help need not.

    source, output = common.positional(arguments, "SOURCE", "FOLDER")
    options = {name: values[name].value for name in _FLAGS}
    result = convert(source, output, **options, overwrite=values.overwrite)
    return common.Output(result, _SUMMARIES[result["kind"]].format(**result))
