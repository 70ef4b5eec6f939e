"""Usage: imagechat index [--model=DIR] --replies=FILE_OR_DATASET [--add] [--output=DIR]

Encodes the replies that a retrieval model chooses from. The earlier index is kept, for --restore.
"""

from collections.abc import Sequence

from absl import flags

from imagechat_jax import api
from imagechat_jax.cli import common, host_flags

_TEXT_FLAGS = {
    "model": "A model folder. The default is the retrieval starter, which needs --output.",
    "replies": "A data folder, a file of dialogues, a table, or a text file with a reply a line.",
    "subjects": "A JSON file of examples for the subjects that the replies name.",
    "output": "A new folder for the model and its index, leaving the original as it is.",
}


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    for name, summary in _TEXT_FLAGS.items():
        flags.DEFINE_string(name, None, summary, values)
    flags.DEFINE_bool("add", False, "Keep the model's replies beside these.", values)
    flags.DEFINE_float(
        "style_bonus", None, "What a reply gains in the style asked for.", flag_values=values
    )
    flags.DEFINE_integer("restore", None, "Go back to this earlier index.", flag_values=values)
    common.define_overwrite(values)
    host_flags.define(values)


@host_flags.on_all_hosts
def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    common.positional(arguments)
    names = (*_TEXT_FLAGS, "add", "style_bonus", "restore", "overwrite")
    result = api.index(**{name: getattr(values, name) for name in names})
    text = f"Indexed {result['replies']:,} replies in {result['model']}."
    if result["earlier"]:
        text += f" To have its earlier ones back, use --restore={result['earlier']}."
    return common.Output(result, text)
