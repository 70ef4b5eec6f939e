"""--dry-run: finding a command's mistakes with no data, no workdir and no accelerator."""

import math
from collections.abc import Iterator, Sequence

from absl import flags
from ml_collections import ConfigDict

from imagechat_jax.cli import common
from imagechat_jax.core import configs, storage
from imagechat_jax.errors import UserError


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_bool("dry-run", False, "Check the flags and any config, and run nothing.", values)
    summary = "With --dry-run, how many devices in all the batch has to fill."
    flags.DEFINE_integer("devices", None, summary, 1, flag_values=values)


def is_asked(values: flags.FlagValues) -> bool:
    if values.devices and not values["dry-run"].value:
        raise UserError("--devices goes with --dry-run. A run uses every device that JAX sees.")
    return bool(values["dry-run"].value)


def report(values: flags.FlagValues, runs: Sequence[ConfigDict] = ()) -> common.Output:
    """Checks the config of each run that the command would train."""
    notes: list[str] = []
    for config in map(configs.resolved, runs):
        if storage.is_url(config.data.source):
            raise UserError(f"config.data.source is {config.data.source}. Copy it to a disk.")
        notes += _batch_notes(config, values.devices or 1)
    notes = list(dict.fromkeys(notes))
    return common.Output({"notes": notes}, "\n".join([*notes, "The dry run found no mistake."]))


def _batch_notes(config: ConfigDict, devices: int) -> Iterator[str]:
    """Refuses a batch that leaves devices idle, and tells of one that is only padded."""
    for name, part in configs.parts(config).items():
        size, slices = part.train.batch_size, part.train.accumulate
        rows, unit = math.ceil(size / slices), devices * slices
        field = f"config.{name}.train" if "parts" in config else "config.train"
        batch = f"{field}.batch_size is {size}" + (f", in {slices} slices" if slices > 1 else "")
        if rows < devices:
            other = f"lower {field}.accumulate" if slices > 1 else "take fewer devices"
            raise UserError(
                f"{batch}, so {devices - rows} of the {devices} devices would hold only padding. "
                f"Make it a multiple of {unit}, or {other}."
            )
        if rows % devices:
            full = math.ceil(size / unit) * unit
            yield f"{batch}, which is padded to {full} on {devices} devices."
