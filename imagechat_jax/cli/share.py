"""Usage: imagechat share OWNER/NAME --model=DIR --output=DIR [--evaluation=DIR] [--data=TEXT]

Writes a model and its card to a folder that is ready for the Hugging Face hub, and prints the
command that uploads it. Once there, it loads as --model=hf://OWNER/NAME.
"""

from collections.abc import Sequence

from absl import flags

from imagechat_jax.cli import common

_TEXT_FLAGS = {
    "model": "A model folder.",
    "output": "A new folder for the files to upload.",
    "evaluation": "A folder that `evaluate --output` wrote for this model, for the card's figures.",
    "data": "For the card: what the model was trained on, in your words.",
    "terms": "For the card: the terms of the model and its data, in your words.",
    "license": "The hub's identifier of a licence, such as mit. Without it the card names none.",
}


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    for name, summary in _TEXT_FLAGS.items():
        flags.DEFINE_string(name, "", summary, values)
    summary = "The hub name of a pretrained network that the model reads from a local folder."
    flags.DEFINE_multi_string("base", [], summary, values)
    summary = "Include a retrieval model's index, which holds its replies word for word."
    flags.DEFINE_bool("with_replies", False, summary, values)
    common.define_overwrite(values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    (repository,) = common.positional(arguments, "OWNER/NAME")
    common.required(values, "model")
    output = common.required(values, "output")
    from imagechat_jax.sharing.folder import share

    names = (*_TEXT_FLAGS, "base", "with_replies", "overwrite")
    result = share(repository=repository, **{name: getattr(values, name) for name in names})
    lines = [
        f"Wrote {', '.join(result['files'])} to {output}.",
        *result["contents"],
        "Read README.md, and then upload. A new repository is public unless you add --private.",
        f"  {result['upload']}",
    ]
    return common.Output(result, "\n".join(lines))
