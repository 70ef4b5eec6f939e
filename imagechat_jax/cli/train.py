"""Usage: imagechat train --config=NAME:VARIANT --workdir=DIR [--config.data.source=DIR]

Trains a model. The workdir becomes its model folder. Repeating the command resumes it.
"""

from collections.abc import Sequence

from absl import flags

from imagechat_jax import api
from imagechat_jax.cli import common, config_flags, host_flags, scores


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    config_flags.define(values, argv)
    flags.DEFINE_string(
        "workdir", None, "The folder or gs:// address for the run and its model.", values
    )
    common.define_overwrite(values)
    host_flags.define(values)


@host_flags.on_all_hosts
def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    common.positional(arguments)
    config, workdir = (common.required(values, name) for name in ("config", "workdir"))
    result = api.train(config, workdir, overwrite=values.overwrite)
    lines = [
        f"{name}: {part['step']} steps, last loss {part['loss']:.3f}; kept step {part['best_step']}"
        + (f" (valid: {scores.headline(part['valid'])})" if part["valid"] else "")
        for name, part in result.get("parts", {"Trained": result}).items()
    ]
    return common.Output(result, "\n".join([*lines, f"The model is in {values.workdir}."]))
