"""Training and scoring the runs that a workdir lacks."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import jax

from imagechat_jax import api
from imagechat_jax.core import configs, sharding
from imagechat_jax.errors import DiskError, UserError
from imagechat_jax.sweeps.plan import Run, SweepPlan
from imagechat_jax.sweeps.workdir import Workdir

_log = logging.getLogger(__name__)


def state(run: Run, workdir: Workdir | None) -> str:
    if not run.scorings:
        return "not run"
    outcomes = [workdir.outcome(name) if workdir else {} for name in run.scorings]
    if all("scores" in outcome for outcome in outcomes):
        return "done"
    return "failed" if any("error" in outcome for outcome in outcomes) else "to do"


def chosen_runs(plan: SweepPlan, index: int | None) -> dict[int, Run]:
    """Returns every run, or the one at `index`, by its number."""
    if index is not None and not 0 <= index < len(plan.runs):
        raise UserError(f"There is no run {index}. Give an index from 0 to {len(plan.runs) - 1}.")
    return {number: run for number, run in enumerate(plan.runs) if index in (None, number)}


def run_all(
    plan: SweepPlan, workdir: Workdir, index: int | None = None, overwrite: bool = False
) -> list[int]:
    """Does every run, or the one at `index`, and returns the indices of those that failed."""
    last = len(plan.runs) - 1
    chosen = chosen_runs(plan, index)
    for run in chosen.values():
        configs.resolved(run.config)  # A plan can be listed without data, and not run.
    sharding.on_lead(partial(workdir.save_layout, plan.layout))
    failed = []
    for number, run in chosen.items():
        label = f"Run {number} of 0-{last} ({run.rows[0]}; seed {run.config.seed})"
        if names := sharding.on_lead(partial(_unscored, run, workdir)):
            _log.info("%s: %s", label, workdir.model(run.key))
            if not _train_and_score(run, names, workdir, overwrite):
                failed.append(number)
        else:
            _log.info("%s: %s.", label, "done before" if run.scorings else f"not run. {run.skip}")
    return failed


def _unscored(run: Run, workdir: Workdir) -> list[str]:
    return [name for name in run.scorings if "scores" not in workdir.outcome(name)]


def _train_and_score(run: Run, names: list[str], workdir: Workdir, overwrite: bool) -> bool:
    model, all_scored = workdir.model(run.key), True
    training = _attempt(partial(api.train, run.config, model, overwrite=overwrite))
    for name in names:
        score = partial(api.evaluate, model, **run.scorings[name])
        outcome = training if "error" in training else _attempt(score)
        sharding.on_lead(partial(workdir.save_outcome, name, outcome))
        all_scored &= "scores" in outcome
    jax.clear_caches()  # No compiled step serves a later run, and a long sweep would hoard them.
    return all_scored


def _attempt(work: Callable[[], Any]) -> dict[str, Any]:
    """A run that diverges, or is too big for the device, must not stop the others."""
    try:
        return {"scores": work()}
    except DiskError:
        raise  # Every other run would meet it too.
    except (UserError, jax.errors.JaxRuntimeError) as error:
        if not (isinstance(error, UserError) or sharding.is_alone()):
            raise  # A host may have been lost, and then nothing can go on.
        _log.error("The run failed: %s", error)
        return {"error": str(error)}
