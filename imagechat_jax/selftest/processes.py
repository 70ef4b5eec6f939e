"""The self-test's child processes. The parent leaves JAX alone: a TPU serves one process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_LIMIT_SECONDS = 900


class Failed(Exception):
    """A child failed or hung. The message is the end of what it wrote."""


def run(
    module: str,
    arguments: Sequence[str],
    variables: Mapping[str, str],
    kill_when: Callable[[], bool] = lambda: False,
) -> Any:
    """Returns the JSON that a module prints last, or None if `kill_when` had it killed."""
    command, deadline = [sys.executable, "-m", module, *arguments], time.time() + _LIMIT_SECONDS
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", **variables}
    with (
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, env=environment, stdout=output, stderr=log) as child,
    ):
        try:
            while child.poll() is None:
                if kill_when():
                    return None
                if time.time() > deadline:
                    raise Failed(f"It had not ended after {_LIMIT_SECONDS} s.\n{_last_lines(log)}")
                time.sleep(0.01)
        finally:
            child.kill()
        if child.returncode:
            raise Failed(f"It ended with status {child.returncode}.\n{_last_lines(log)}")
        return json.loads(_last_lines(output, 1))


def _last_lines(file: Any, count: int = 8) -> str:
    file.seek(0)
    return "\n".join(file.read().decode(errors="replace").strip().splitlines()[-count:])
