"""Usage: imagechat sweep list --config=FILE:VARIANT [--seeds=N] [--workdir=DIR]
       imagechat sweep run --config=FILE:VARIANT --workdir=DIR [--seeds=N] [--index=N]
       imagechat sweep collect --workdir=DIR

Trains and scores the rows that a config file's sweep() yields. Repeating `run` resumes it.
`collect` writes tables.md and plot.png, as `run` does at its end unless it has an --index.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from absl import flags

from imagechat_jax.cli import common, config_flags, dry_run, host_flags
from imagechat_jax.core import sharding
from imagechat_jax.errors import UserError
from imagechat_jax.sweeps import plan, runner, tables
from imagechat_jax.sweeps.workdir import Workdir

_MAX_SEEDS = 100


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    config_flags.define(values, argv)
    values["config"].help = (
        "A .py file that defines get_config() and sweep(), then perhaps :variant. "
        "Change a field in every row with --config.train.epochs=3."
    )
    flags.DEFINE_string("workdir", None, "The folder or gs:// address for all the runs.", values)
    flags.DEFINE_integer("seeds", 1, "Seeds for each row.", 1, _MAX_SEEDS, flag_values=values)
    flags.DEFINE_integer("index", None, "Do only this run of those listed.", flag_values=values)
    summary = "The split to score on: valid (the default), test or train."
    flags.DEFINE_enum("split", "valid", ["train", "valid", "test"], summary, values)
    common.define_overwrite(values)
    host_flags.define(values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    (action,) = common.positional(arguments, "An action (list, run or collect)")
    if action not in ("list", "run", "collect"):
        raise UserError(f"sweep has no action {action!r}. Choose from list, run and collect.")
    if dry_run.is_asked(values):
        return _check(action, values)
    if action == "run":
        return _run(arguments, values)
    return _list(values) if action == "list" else _collect(values)


def _plan(values: flags.FlagValues, begun: Mapping[str, Any] | None) -> plan.SweepPlan:
    config = common.required(values, "config")
    return plan.resumed(vars(values["config"])["spec"], config, values.seeds, values.split, begun)


def _check(action: str, values: flags.FlagValues) -> common.Output:
    if action != "list":
        common.required(values, "workdir")
    if action == "collect":
        return dry_run.report(values)
    base = copy.deepcopy(common.required(values, "config"))
    source, base.data.source = base.data.source, ""  # A plan reads the data that it is given.
    whole = plan.make(vars(values["config"])["spec"], base, values.seeds, values.split)
    runs = [run.config for run in runner.chosen_runs(whole, values.index).values()]
    for config in runs:
        config.data.source = config.data.source or source
    return dry_run.report(values, runs if action == "run" else ())


def _list(values: flags.FlagValues) -> common.Output:
    workdir = Workdir(values.workdir) if values.workdir else None
    runs = [
        {
            "index": index,
            "seed": run.config.seed,
            "state": runner.state(run, workdir),
            "folder": f"runs/{run.key}",
            "rows": run.rows,
            "reason": "" if run.scorings else run.skip,
        }
        for index, run in enumerate(_plan(values, workdir.begun() if workdir else None).runs)
    ]
    lines = [
        f"{run['index']:>3}  seed {run['seed']}  {run['state']:<7}  {run['folder']}  "
        + "; ".join(run["rows"])
        + (f" ({run['reason']})" if run["reason"] else "")
        for run in runs
    ]
    return common.Output({"runs": runs}, "\n".join(lines))


@host_flags.on_all_hosts
def _run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    workdir = Workdir(common.required(values, "workdir"))
    sharding.on_lead(lambda: workdir.make_room(values.overwrite))
    failed = runner.run_all(
        _plan(values, sharding.on_lead(workdir.begun)), workdir, values.index, values.overwrite
    )
    data: dict[str, Any] = {}
    text = ""
    if values.index is None:
        data, text, _ = sharding.on_lead(lambda: _collect(values))
    return common.Output({**data, "failed": failed}, text, 2 if failed else 0)


def _collect(values: flags.FlagValues) -> common.Output:
    from imagechat_jax.sweeps import plot  # Matplotlib is slow to import.

    workdir = Workdir(common.required(values, "workdir"))
    summary = tables.summarise(workdir)
    workdir.make_room(values.overwrite)
    text = tables.markdown(summary)
    files = [
        workdir.save_file("tables.md", text.encode()),
        workdir.save_file("plot.png", plot.png(summary)),
    ]
    return common.Output({**summary, "files": files}, f"{text}\nWrote {' and '.join(files)}.")
