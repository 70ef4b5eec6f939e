"""Training curves, as JSON Lines and for TensorBoard."""

import contextlib
import json
import time
from collections.abc import Mapping
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from imagechat_jax.core import sharding, storage
from imagechat_jax.core.folders import Folder

_LINES = "metrics.jsonl"


class Curves:
    """Appends one part's figures. Those past `start` are dropped: their steps will be redone.

    Every host must call `write`, so that all of them stop if the lead cannot write.
    """

    def __init__(self, workdir: Folder, part: str, start: int) -> None:
        self._workdir, self._part, self._board_name = workdir, part, f"tensorboard/{part}"
        self._board: Any = None
        sharding.on_lead(lambda: self._open(start))

    def write(self, step: int, split: str, scores: Mapping[str, Any]) -> None:
        numbers = {name: value for name, value in scores.items() if isinstance(value, float)}
        sharding.on_lead(lambda: self._append(step, split, numbers))

    def publish(self) -> None:
        """For the lead alone, in any thread. The files only grow, so it may overlap `write`."""
        self._workdir.publish(_LINES)
        self._workdir.publish(self._board_name)

    def close(self) -> None:
        if self._board is not None:
            with contextlib.suppress(OSError):  # `write` flushes, and has reported it.
                self._board.close()

    def _open(self, start: int) -> None:
        path = self._workdir.fetch(_LINES)
        if path.exists():
            kept = []
            for line in path.read_bytes().splitlines():
                with contextlib.suppress(ValueError):  # A kill or a full disk cuts a line short.
                    row = json.loads(line)
                    if row["part"] != self._part or row["step"] <= start:
                        kept.append(line + b"\n")
            storage.write_bytes(path, b"".join(kept))
        folder = self._workdir.path / self._board_name
        folder.mkdir(parents=True, exist_ok=True)
        # Not SummaryWriter, whose thread dies on a full disk and leaves the run hanging.
        self._board = EventsWriter(str(folder / "events"))
        self._record(start + 1, session_log=SessionLog(status=SessionLog.START))

    def _append(self, step: int, split: str, numbers: Mapping[str, float]) -> None:
        row = {"part": self._part, "step": step, "split": split, **numbers}
        with (self._workdir.path / _LINES).open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        values = [
            Summary.Value(tag=f"{split}/{name.replace('@', '_at_')}", simple_value=value)
            for name, value in numbers.items()
        ]
        self._record(step, summary=Summary(value=values))

    def _record(self, step: int, **content: Any) -> None:
        self._board.write_event(Event(wall_time=time.time(), step=step, **content))
        self._board.flush()
