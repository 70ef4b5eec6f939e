"""Usage: imagechat compile --config=NAME:VARIANT [--topology=v5e-8]

Compiles the training steps and beam searches for a TPU slice, with no TPU and no data.
It shows that they compile and fit, and says nothing of their speed.
"""

from collections.abc import Sequence

from absl import flags

from imagechat_jax.cli import common, config_flags


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    config_flags.define(values, argv)
    flags.DEFINE_string(
        "topology", "v5e-8", "A slice, such as v4-32, v5e-8, v5p-8 or v6e-64.", values
    )
    summary = "How many distinct tokens the data has. The default is Image-Chat's 46,371."
    flags.DEFINE_integer("vocabulary", 46_371, summary, 100, 5_000_000, values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    common.positional(arguments)
    config = common.required(values, "config")
    import jax

    from imagechat_jax.training import compilation

    jax.config.update("jax_platforms", "cpu")  # Leaves a real accelerator to whoever is using it.
    result = compilation.report(config, values.topology, values.vocabulary)
    rows = [
        (name, needs["bytes_per_device"] / 2**20, needs["flops"] / 1e9)
        for name, needs in result["programs"].items()
    ]
    table = common.table([("program", "MiB a device", "GFLOPs in all"), *rows])
    return common.Output(
        result, f"Compiled for the {result['devices']} devices of a {values.topology}.\n{table}"
    )
