"""Usage: imagechat selftest [--systems=retrieval,vlm]

Trains each system on made-up data, compares its losses with the CPU's, kills and resumes it, and
times it at full size. It needs no network, keeps no file, and prints a table in Markdown.
The status is 1 if a check fails.
"""

import math
from collections.abc import Sequence

from absl import flags

from imagechat_jax.cli import common
from imagechat_jax.errors import UserError
from imagechat_jax.selftest import runner


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    flags.DEFINE_list("systems", ",".join(runner.SYSTEMS), "Which systems to test.", values)
    flags.DEFINE_float("seconds", 10, "For how long to time each.", 0, 600, values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    common.positional(arguments)
    if not values.systems or set(values.systems) - set(runner.SYSTEMS):
        raise UserError(
            f"--systems is {','.join(values.systems)!r}. Choose among {', '.join(runner.SYSTEMS)}."
        )
    if math.isnan(values.seconds):
        raise UserError("--seconds is not a number. Give one from 0 to 600.")
    result = runner.run(list(dict.fromkeys(values.systems)), values.seconds)
    return common.Output(result, runner.markdown(result), status=0 if result["passed"] else 1)
