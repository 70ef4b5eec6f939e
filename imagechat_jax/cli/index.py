"""Usage: imagechat index [--model=DIR] --replies=FILE_OR_DATASET [--output=DIR]

Encodes the replies that a retrieval model chooses from, in place of its earlier ones.
"""

from collections.abc import Sequence

from absl import flags

from imagechat_jax import api
from imagechat_jax.cli import common, host_flags

_TEXT_FLAGS = {
    "model": "A model folder. The default is the retrieval starter, which needs --output.",
    "replies": "A data folder, a file of dialogues, a table, or a text file with a reply a line.",
    "output": "A new folder for the model and its index, leaving the original as it is.",
}


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    for name, summary in _TEXT_FLAGS.items():
        flags.DEFINE_string(name, None, summary, flag_values=values)
    host_flags.define(values)


@host_flags.on_all_hosts
def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    common.positional(arguments)
    result = api.index(
        values.model, replies=common.required(values, "replies"), output=values.output
    )
    return common.Output(result, f"Indexed {result['replies']:,} replies in {result['model']}.")
