"""Training curves, as JSON Lines and for TensorBoard."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter

from imagechat_jax import sharding, storage


class Curves:
    """Appends one part's figures. Those past `start` are dropped: their steps will be redone."""

    def __init__(self, workdir: Path, part: str, start: int) -> None:
        self._path, self._part = workdir / "metrics.jsonl", part
        self._board = None
        if not sharding.is_lead():
            return
        if self._path.exists():
            # A kill or a full disk may have cut the last line short.
            lines = self._path.read_text(encoding="utf-8").split("\n")[:-1]
            rows = [json.loads(line) for line in lines]
            kept = [row for row in rows if row["part"] != part or row["step"] <= start]
            with storage.atomic(self._path) as scratch:
                scratch.write_text("".join(json.dumps(row) + "\n" for row in kept), "utf-8")
        self._board = SummaryWriter(str(workdir / "tensorboard" / part), purge_step=start + 1)

    def write(self, step: int, split: str, scores: Mapping[str, Any]) -> None:
        if self._board is None:
            return
        numbers = {name: value for name, value in scores.items() if isinstance(value, float)}
        row = {"part": self._part, "step": step, "split": split, **numbers}
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        for name, value in numbers.items():
            self._board.add_scalar(f"{split}/{name.replace('@', '_at_')}", value, step)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
