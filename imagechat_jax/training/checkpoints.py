"""Saving checkpoints while training goes on, and restoring the newest sound one.

The loop waits only while the arrays are copied from the devices. A thread on each host then
writes and uploads them. That thread never talks to other hosts, since collectives must come in
the same order everywhere: the loop's own calls of `poll` and `wait` do.
"""

import contextlib
import dataclasses
import functools
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from imagechat_jax.core import sharding, storage
from imagechat_jax.core.folders import Folder
from imagechat_jax.errors import UserError
from imagechat_jax.training import checkpoint_files as files
from imagechat_jax.training import checkpoint_shards as shards

# The newest may be half uploaded and the one before it damaged.
_KEPT = 3
# `is_ready` spaces checkpoints so that copying them takes at most this share of the time.
_PAUSE_SHARE = 0.01
# And at least this far apart, since even a small one's writing competes with the loop for the GIL.
_LEAST_SECONDS = 30.0

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Stage:
    """Work in the background, and what follows once every host has its result."""

    work: Future[Any]
    then: Callable[[list[Any]], None]


class Checkpoints:
    """One part's checkpoints, of which one at most is being written. Every host makes each call.

    A failure in the background is raised, on all hosts, by the next call that learns of it.

    Attributes:
      saved_step: The step of the newest checkpoint that is known to be whole, or 0.
    """

    def __init__(self, workdir: Folder, part: str) -> None:
        self._workdir, self._root = workdir, f"checkpoints/{part}"
        self._shards = shards.Shards(workdir, self._root)
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._stage: _Stage | None = None
        self._closed = threading.Event()
        self._damaged: list[int] = []
        self._ready_at = 0.0
        self.saved_step = 0

    def save(
        self, arrays: Any, progress: dict[str, Any], first: Callable[[], None] = lambda: None
    ) -> None:
        """Waits for any earlier checkpoint, and begins one of `progress["step"]`.

        The arrays may be donated as soon as it returns. The lead's thread calls `first` before
        it makes the checkpoint whole.
        """
        self.wait()
        # They would otherwise count among those that are kept.
        while self._damaged:
            sharding.on_lead(functools.partial(self._remove, self._damaged.pop()))
        began, step = time.monotonic(), progress["step"]
        split = {name: x for name, x in shards.by_name(arrays).items() if shards.spans_hosts(x)}
        tree = _whole_arrays(arrays) if sharding.is_lead() else None

        def commit(stored: dict[str, Any] | None) -> None:
            def on_lead() -> None:
                if sharding.is_lead():
                    first()
                    self._write(tree, progress, stored)

            self._begin(on_lead, lambda _: setattr(self, "saved_step", step))

        if split:
            described = shards.describe(split)

            def list_shards(hosts: list[dict[str, Any]]) -> None:
                entries = {name: entry for host in hosts for name, entry in host.items()}
                commit({"arrays": described, "files": entries})

            self._begin(self._shards.prepare(step, split), list_shards)
        else:
            commit(None)
        self._ready_at = began + max(_LEAST_SECONDS, (time.monotonic() - began) / _PAUSE_SHARE)

    def is_ready(self) -> bool:
        """Whether the last checkpoint is whole, and training has made up for its pause."""
        self.poll()
        is_early = np.array([time.monotonic() < self._ready_at])
        return self._stage is None and not sharding.any_host(is_early)[0]

    def poll(self) -> None:
        """Moves the checkpoint on if all hosts have done their part of it, without waiting."""
        if self._stage:
            work = self._stage.work
            flags = [False, work.exception() is not None] if work.done() else [True, False]
            is_busy, has_failed = sharding.any_host(np.array(flags))
            if has_failed or not is_busy:
                self._finish_stage()

    def wait(self) -> None:
        """Returns once the checkpoint that was begun is whole in the workdir."""
        while self._stage:
            self._finish_stage()

    def close(self) -> None:
        """Ends this host's work, which must not outlast the workdir's lock. It asks no other."""
        try:
            if self._stage and not self._stage.work.done():
                _log.info("Finishing the checkpoint that is being written.")
            if self._stage and (error := self._stage.work.exception()):
                _log.warning("The last checkpoint was not saved: %s", error)
        finally:
            self._closed.set()  # If a second Ctrl-C ended the wait, the thread gives up.
            self._thread.shutdown(wait=False)

    def restore(self, target: Any) -> tuple[Any, dict[str, Any]] | None:
        """Returns the newest sound checkpoint, shaped and sharded like the abstract target."""
        self.wait()
        # A killed run may have left files that were never uploaded, or never finished.
        sharding.on_each_host(lambda: self._workdir.drop_copy(self._root))
        sharding.on_lead(lambda: storage.remove_scratch(self._workdir.path / self._root))
        steps, self._damaged = sharding.on_lead(self._steps), []
        while steps:
            step = steps.pop()
            if not isinstance(found := self._read(step, target), str):
                self.saved_step = step
                return found
            self._damaged.append(step)
            remedy = f"Going back to step {steps[-1]}." if steps else "Starting again from step 0."
            if sharding.is_lead():
                place = f"{self._workdir}/{self._root}/{step}"
                _log.warning("Checkpoint %s is damaged (%s). %s", place, found, remedy)
        return None

    def _begin(self, work: Callable[[], Any], then: Callable[[list[Any]], None]) -> None:
        self._stage = _Stage(self._thread.submit(work), then)

    def _finish_stage(self) -> None:
        stage = self._stage
        assert stage is not None
        stage.work.exception()  # Waits. If Ctrl-C ends that, `close` still knows of the work.
        self._stage = None
        stage.then(sharding.on_each_host(stage.work.result))

    def _steps(self) -> list[int]:
        return sorted(int(name) for name in self._workdir.names(self._root) if name.isdecimal())

    def _remove(self, step: int) -> None:
        self._workdir.remove(f"{self._root}/{step}")

    def _write(self, tree: Any, progress: dict[str, Any], stored: dict[str, Any] | None) -> None:
        workdir, step = self._workdir, progress["step"]
        name = f"{self._root}/{step}"
        # The hosts' shards are in the folder already, and then the record alone makes it whole.
        with (contextlib.nullcontext if stored else storage.atomic)(workdir.path / name) as folder:
            files.write(folder, tree, progress, stored)
            self._give_up_if_closed()
        workdir.publish(f"{name}/{files.TREE}")
        self._give_up_if_closed()
        workdir.publish(f"{name}/{files.RECORD}")
        for old in [other for other in self._steps() if other <= step][:-_KEPT]:
            self._give_up_if_closed()
            self._remove(old)

    def _give_up_if_closed(self) -> None:
        if self._closed.is_set():
            raise CancelledError

    def _read(self, step: int, target: Any) -> tuple[Any, dict[str, Any]] | str:
        """Returns a checkpoint's arrays and progress, or else what is damaged."""
        name = f"{self._root}/{step}"

        def read_record() -> dict[str, Any] | str:
            for part in (files.RECORD, files.TREE):
                self._workdir.fetch(f"{name}/{part}")
            return files.read_record(self._workdir.path / name)

        if isinstance(record := sharding.on_lead(read_record), str):
            return record
        shapes, structure = shards.by_name(target), jax.tree.structure(target)
        arrays: dict[str, jax.Array] = {}
        if stored := record.get("shards"):
            for key, about in stored["arrays"].items():
                if key not in shapes or list(shapes[key].shape) != about["shape"]:
                    raise self._misfit(step, f"the shapes differ at {key}")
            loaded = self._shards.load(step, stored, {key: shapes[key] for key in stored["arrays"]})
            if isinstance(loaded, str):
                return loaded
            arrays = loaded
        rest = jax.tree.unflatten(
            structure, [None if key in arrays else x for key, x in shapes.items()]
        )
        leaves = files.read_tree(self._workdir.path / name, rest)

        def next_leaf() -> bytes:
            try:
                return next(leaves).tobytes()
            except ValueError as error:
                raise self._misfit(step, str(error)[:200]) from None

        for key, shape in shapes.items():
            if key not in arrays:
                values = np.frombuffer(sharding.on_lead(next_leaf), shape.dtype)
                arrays[key] = sharding.to_devices(values.reshape(shape.shape), shape.sharding)
        return jax.tree.unflatten(structure, [arrays[key] for key in shapes]), record["progress"]

    def _misfit(self, step: int, cause: str) -> UserError:
        return UserError(
            f"Checkpoint {step} in {self._workdir} does not fit this model ({cause}). "
            "Resume with the release that began the run, or choose a new workdir."
        )


def _whole_arrays(arrays: Any) -> Any:
    """Returns the tree in this host's memory, with None for each array that spans hosts."""
    whole = jax.tree.map(lambda array: None if shards.spans_hosts(array) else array, arrays)
    return jax.tree.map(shards.host_copy, jax.copy_to_host_async(whole))
