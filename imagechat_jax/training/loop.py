"""The one training loop, for every task."""

import contextlib
import dataclasses
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from imagechat_jax.core import sharding
from imagechat_jax.core.folders import Folder
from imagechat_jax.core.progress import bar as progress_bar
from imagechat_jax.data.examples import BatchSchedule, Examples, sharded_batches
from imagechat_jax.errors import UserError
from imagechat_jax.training import step as steps
from imagechat_jax.training.checkpoints import Checkpoints
from imagechat_jax.training.logs import Curves
from imagechat_jax.training.task import Task, Variables

_TERMINATED = 143  # The shell's status for a process that SIGTERM ended.
_CHANCE_ROUNDS = 3

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Progress:
    """All that a checkpoint holds besides arrays."""

    step: int = 0
    loss: float | None = None
    best_step: int = 0
    valid: dict[str, Any] | None = None  # The scores at `best_step`.
    stale_rounds: int = 0  # Validations since the score last rose.
    chance_rounds: int = 0  # Validations in a row that guessing would match.


class Trainer:
    """Trains one part, from its last checkpoint if it has one."""

    def __init__(
        self, task: Task, train: Examples, valid: Examples | None, workdir: Folder, part: str
    ) -> None:
        self._task, self._train, self._valid = task, train, valid
        self._workdir, self._part = workdir, part
        self._settings = task.config.train
        self._schedule = BatchSchedule.of(task.config, len(train), train.mixture)
        self._mesh = sharding.make_mesh()
        self._optimizer = steps.make_optimizer(task, self._schedule.steps)
        frozen, self._is_sharded = task.frozen_params(), self._settings.sharding == "full"
        self._frozen = (
            sharding.to_devices(frozen, sharding.for_state(frozen, self._mesh, True))
            if self._is_sharded
            else sharding.on_all_devices(frozen)
        )
        self._checkpoints = Checkpoints(workdir, part)
        self._progress = Progress()

    def run(self, initial: Callable[[], Variables]) -> tuple[Variables, dict[str, Any]]:
        """Returns the weights that did best on validation, else the last ones, and a summary."""
        with _stop_requests() as stop, contextlib.closing(self._checkpoints):
            self._start(initial())
            resumed_from = self._progress.step
            with contextlib.closing(Curves(self._workdir, self._part, resumed_from)) as curves:
                self._loop(curves, stop)
                self._checkpoints.wait()
        # However the loop ended, its last step is saved.
        if _any_host_must_stop(stop):
            _log.warning("Saved step %d. Repeat the command to resume.", self._progress.step)
            raise SystemExit(_TERMINATED)
        progress = self._progress
        if progress.valid and progress.valid.get("at_chance"):
            self._warn_of_chance()
        kept = sharding.to_host(self._best if progress.valid else self._state.variables)
        return kept, {
            "step": progress.step,
            "loss": progress.loss,
            "resumed_from": resumed_from,
            "best_step": progress.best_step or progress.step,
            "valid": progress.valid,
        }

    def _start(self, variables: Variables) -> None:
        def new_state(variables: Variables) -> steps.TrainState:
            return steps.new_state(variables, self._optimizer)

        shapes = jax.eval_shape(new_state, variables)
        placed = sharding.for_state(shapes, self._mesh, self._is_sharded)
        self._step = steps.make_step(self._task, self._optimizer, placed, self._mesh)
        self._copy = jax.jit(lambda x: jax.tree.map(jnp.copy, x), out_shardings=placed.variables)
        abstract = jax.tree.map(lambda shape, place: shape.update(sharding=place), shapes, placed)
        if restored := self._checkpoints.restore({"state": abstract, "best": abstract.variables}):
            arrays, progress = restored
            self._state, self._best = arrays["state"], arrays["best"]
            self._progress = Progress(**progress)
            _log.info("Resuming %s from step %d.", self._part, self._progress.step)
        else:
            self._best = sharding.to_devices(variables, placed.variables)
            self._state = jax.jit(new_state, out_shardings=placed)(self._copy(self._best))

    def _loop(self, curves: Curves, stop: threading.Event) -> None:
        settings, schedule, progress = self._settings, self._schedule, self._progress
        eval_every = settings.eval_every or schedule.steps_per_epoch
        bar = progress_bar(
            f"Training {self._part}",
            total=schedule.steps,
            initial=progress.step,
            disable=not sharding.is_lead(),
        )
        # Metrics stay on the devices until they are logged, so steps are queued without a pause.
        window: list[dict[str, jax.Array]] = []
        since = time.monotonic()
        with bar:
            for batch in sharded_batches(self._train, schedule, progress.step, self._mesh):
                if self._is_stale():
                    break
                self._state, metrics = self._step(self._state, self._frozen, batch)
                jax.block_until_ready(window[-1:])  # Keeps the queue one step long.
                window.append(metrics)
                progress.step += 1
                bar.update()
                is_last, stopping = progress.step == schedule.steps, self._must_stop(stop)
                validating = is_last or progress.step % eval_every == 0
                is_due = progress.step % settings.checkpoint_every == 0
                if not (
                    validating or stopping or is_due or progress.step % settings.log_every == 0
                ):
                    continue
                self._checkpoints.poll()
                means = self._collect(window)
                speed = len(window) * schedule.batch_size / (time.monotonic() - since)
                curves.write(progress.step, "train", {**means, "examples_per_second": speed})
                if validating and self._valid is not None:
                    curves.write(progress.step, "valid", self._validate(self._valid))
                if is_last or stopping or self._is_stale() or (is_due and self._may_save()):
                    self._save(curves)
                if stopping:
                    break
                best = {f"best {self._task.goal}": self._best_score()} if progress.valid else {}
                bar.set_postfix({"loss": progress.loss, **best}, refresh=False)
                window, since = [], time.monotonic()

    def _must_stop(self, stop: threading.Event) -> bool:
        # Asking the other hosts costs a round trip, so it is not done at every step.
        if not sharding.is_alone() and self._progress.step % self._settings.log_every:
            return False
        return _any_host_must_stop(stop)

    def _collect(self, window: list[dict[str, jax.Array]]) -> dict[str, float]:
        rows = jax.device_get(window)
        for step, row in enumerate(rows, self._progress.step - len(rows) + 1):
            if not math.isfinite(row["loss"]):
                raise self._diverged(f"The loss is not finite ({row['loss']}) at step {step}")
        self._progress.loss = float(rows[-1]["loss"])
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}

    def _validate(self, valid: Examples) -> dict[str, Any]:
        task, progress = self._task, self._progress
        scores = task.validate({**self._state.variables, "frozen": self._frozen}, valid)
        sign = 1 if task.higher_is_better else -1
        gain = sign * (scores[task.goal] - self._best_score()) if progress.valid else math.inf
        progress.stale_rounds = 0 if gain > 0 else progress.stale_rounds + 1
        if gain >= 0:  # A small split ties often, and then the better trained weights should win.
            progress.valid, progress.best_step = scores, progress.step
            self._best = self._copy(self._state.variables)
        progress.chance_rounds = progress.chance_rounds + 1 if scores.get("at_chance") else 0
        if progress.chance_rounds == _CHANCE_ROUNDS:
            self._warn_of_chance()
        return scores

    def _best_score(self) -> float:
        assert self._progress.valid is not None
        return float(self._progress.valid[self._task.goal])

    def _is_stale(self) -> bool:
        return 0 < self._settings.patience <= self._progress.stale_rounds

    def _may_save(self) -> bool:
        return not self._settings.pace_checkpoints or self._checkpoints.is_ready()

    def _save(self, curves: Curves) -> None:
        if not steps.is_finite(self._state):
            raise self._diverged(f"The weights are not finite at step {self._progress.step}")
        arrays = {"state": self._state, "best": self._best}
        # The curves go first, so that a resumed run's have no gap.
        self._checkpoints.save(arrays, dataclasses.asdict(self._progress), first=curves.publish)

    def _diverged(self, what: str) -> UserError:
        self._checkpoints.wait()
        step = self._checkpoints.saved_step
        kept = f"The last good checkpoint, step {step}, is kept in {self._workdir}."
        return UserError(
            f"{what}, so training stopped. {kept if step else 'Nothing was saved.'} "
            "In a new workdir, try a lower config.train.learning_rate, or config.train.clip_norm=1."
        )

    def _warn_of_chance(self) -> None:
        _log.warning(
            "Validation %s of %s is still at chance at step %d. Check that the photos, styles and "
            "texts belong together; then try a larger batch or another learning rate.",
            self._task.goal,
            self._part,
            self._progress.step,
        )


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns SIGTERM, the notice of pre-emption, into a request to save and stop."""
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield requested  # Python lets only the main thread handle signals.
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: requested.set())
    try:
        yield requested
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL if previous is None else previous)


def _any_host_must_stop(stop: threading.Event) -> bool:
    return bool(sharding.any_host(np.array([stop.is_set()]))[0])
