"""The self-test's stages, in order, and its report."""

import contextlib
import json
import logging
import platform
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from imagechat_jax import __version__
from imagechat_jax.core import storage
from imagechat_jax.errors import UserError
from imagechat_jax.selftest import agreement, processes


class Timed(NamedTuple):
    variant: str
    part: str
    words: int  # Image-Chat's vocabulary, or about that of VQA's questions. SmolVLM has its own.


SYSTEMS = {
    "retrieval": Timed("paper", "retrieval", 46_371),
    "generative": Timed("paper", "generative", 46_371),
    "narrative": Timed("paper", "answers", 15_000),
    "vlm": Timed("best", "vlm", 0),
}
_SPEED = "imagechat_jax.selftest.speed"
_SMOKE_WORDS = 1000

_log = logging.getLogger(__name__)


def run(systems: Sequence[str], seconds: float) -> dict[str, Any]:
    """Returns the machine and a row for each system. A failure in one does not stop the rest."""
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="imagechat-selftest-") as scratch:
        folder, variables = Path(scratch), {storage.CACHE_VARIABLE: scratch}
        try:
            machine = processes.run(_SPEED, [], variables)
        except processes.Failed as error:
            raise UserError(f"JAX could not use the devices. {error}") from None
        _log.info("Devices: %d x %s.", machine["devices"], machine["kind"])
        rows = {system: _agreement(system, folder / system, machine) for system in systems}
        for system, row in rows.items():  # Last, with nothing else running.
            variant, part, words = SYSTEMS[system]
            if machine["platform"] == "cpu":  # One step of vlm:best would take it many minutes.
                variant, words = "smoke", _SMOKE_WORDS
            name = f"{system}:{variant}"
            row["timed"] = name if part == system else f"{name}, {part}"
            _log.info("Timing %s.", row["timed"])
            with _noting(row, "timing"):
                job = json.dumps({"name": name, "part": part, "words": words, "seconds": seconds})
                row |= processes.run(_SPEED, [job], variables)
                row["utilisation"] = row["flops_per_second"] / machine["flops_per_second"]
    machine |= {"python": platform.python_version(), "imagechat_jax": __version__}
    passed = not any(row["failures"] for row in rows.values())
    minutes = (time.monotonic() - start) / 60
    return {"passed": passed, "machine": machine, "systems": rows, "minutes": minutes}


def _agreement(system: str, folder: Path, machine: Mapping[str, Any]) -> dict[str, Any]:
    _log.info("Training, killing and resuming %s:smoke.", system)
    row: dict[str, Any] = {"failures": []}
    with ThreadPoolExecutor() as pool, _noting(row, "training"):
        reference = pool.submit(agreement.on_cpu, system, folder, machine)
        row |= agreement.on_devices(system, folder, machine)
        if not row["resumes_exactly"]:
            row["failures"].append("the resumed run differs from the straight one.")
        reference.result()
        row["loss_gap"] = agreement.loss_gap(folder)
        if row["loss_gap"] > agreement.TOLERANCE:
            row["failures"].append(f"the loss is over {agreement.TOLERANCE:.0%} from the CPU's.")
    return row


@contextlib.contextmanager
def _noting(row: dict[str, Any], stage: str) -> Iterator[None]:
    try:
        yield
    except processes.Failed as error:
        row["failures"].append(f"{stage} failed. {error}")


def markdown(result: Mapping[str, Any]) -> str:
    machine = result["machine"]
    lines = [
        f"{machine['devices']} x {machine['kind']}, with JAX {machine['jax']}, Python "
        f"{machine['python']} and imagechat_jax {machine['imagechat_jax']}. Utilisation is of the "
        f"{machine['flops_per_second'] / 1e12:,.2f} TFLOP/s of a bfloat16 matrix product.",
        "",
        "| System | Gap from the CPU's loss | After SIGKILL | Timed | Examples/s | TFLOP/s "
        "| Utilisation |",
        "|---|--:|---|---|--:|--:|--:|",
    ]
    for system, row in result["systems"].items():
        resumed = "failed"
        if "resumed_from" in row:
            outcome = "identical" if row["resumes_exactly"] else "DIFFERENT"
            resumed = f"{outcome}, from step {row['resumed_from']}"
        gap = f"{row['loss_gap']:.1e}" if "loss_gap" in row else "failed"
        speed = ["failed"] * 3
        if "utilisation" in row:
            examples, flops = row["examples_per_second"], row["flops_per_second"] / 1e12
            speed = [f"{examples:,.1f}", f"{flops:.3g}", f"{row['utilisation']:.1%}"]
        lines.append(f"| {' | '.join([system, gap, resumed, row['timed'], *speed])} |")
    if machine["platform"] == "cpu":
        lines += ["", "JAX found no accelerator: this compares the CPU with itself, at toy sizes."]
    for system, row in result["systems"].items():
        lines += [f"\n```\n{system}: {failure}\n```" for failure in row["failures"]]
    verdict = "Passed" if result["passed"] else "FAILED"
    return "\n".join([*lines, "", f"{verdict}, in {result['minutes']:.1f} minutes."])
