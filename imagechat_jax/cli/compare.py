"""Usage: imagechat compare BASELINE RESULT [RESULT...]

Gives each result's paired differences from the first, with 95% intervals. A result is a folder
that `evaluate --output` wrote. All must be on the same examples.
"""

from collections.abc import Sequence

from absl import flags

from imagechat_jax import api
from imagechat_jax.cli import common, scores


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    flags.DEFINE_list("parts", [], "Compare only these, as in ask,facts or replies.", values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    found = api.compare(arguments, parts=values.parts)
    tables: dict[str, list[list]] = {}
    for row in found["differences"]:
        head = ["", found["baseline"], row["result"], "difference", "examples"]
        cells = [scores.cell(row, name) for name in ("baseline", "score", "difference", "examples")]
        tables.setdefault(row["result"], [head]).append(
            [f"{row['part']}: {row['measure']}", *cells]
        )
    return common.Output(found, "\n\n".join(map(common.table, tables.values())))
