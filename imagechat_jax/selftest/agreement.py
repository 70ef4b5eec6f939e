"""Short runs of `imagechat train` that must agree: with the CPU's, and after a kill."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from imagechat_jax.core import configs, devices, manifest, storage
from imagechat_jax.selftest import processes

STEPS, COMPARED_STEPS = 30, 10
TOLERANCE = 0.01
# XLA's default GPU kernels add in any order, and are picked by timing them.
EXACT_GPU_FLAGS = "--xla_gpu_exclude_nondeterministic_ops=true --xla_gpu_autotune_level=0"

_SETTINGS = {"steps": STEPS, "eval_every": STEPS, "checkpoint_every": 5, "log_every": 1}


def on_cpu(system: str, folder: Path, machine: Mapping[str, Any]) -> None:
    """Trains the reference. It takes as many devices, since packed tokens' dropout follows them."""
    variables = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(machine["devices"])}
    _train(system, folder / "cpu" / "straight", {**variables, devices.ACCELERATOR_VARIABLE: ""})


def on_devices(system: str, folder: Path, machine: Mapping[str, Any]) -> dict[str, Any]:
    """Trains once straight, and once with a SIGKILL as soon as there is a checkpoint."""
    variables = {"JAX_DEFAULT_MATMUL_PRECISION": "highest"}
    if machine["platform"] == "gpu":
        variables["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {EXACT_GPU_FLAGS}".strip()
    straight, killed = folder / "devices" / "straight", folder / "devices" / "killed"
    _train(system, straight, variables)
    _train(system, killed, variables, lambda: _has_checkpoint(killed))
    step = _train(system, killed, variables)["resumed_from"]
    if not 0 < step < STEPS:
        raise processes.Failed(f"The killed run went on from step {step} of {STEPS}.")
    return {"resumed_from": step, "resumes_exactly": are_identical(straight, killed)}


def loss_gap(folder: Path) -> float:
    """Returns the largest gap from the CPU's loss, as a share of the part's first loss.

    Only the first steps count, since training amplifies rounding.
    """
    found, expected = _losses(folder / "devices" / "straight"), _losses(folder / "cpu" / "straight")
    return max(
        abs(found[part, step] - loss) / abs(expected[part, 1])
        for (part, step), loss in expected.items()
        if step <= COMPARED_STEPS
    )


def are_identical(first: Path, second: Path) -> bool:
    """Whether two runs have the same loss at every step, and the same bytes in their weights."""

    def weights(workdir: Path) -> list[str]:
        parts = manifest.read_manifest(workdir)["parts"]
        return [storage.file_digest(workdir / manifest.weights_file(part)) for part in parts]

    return _losses(first) == _losses(second) and weights(first) == weights(second)


def _train(
    system: str,
    workdir: Path,
    variables: Mapping[str, str],
    kill_when: Callable[[], bool] = lambda: False,
) -> Any:
    config = configs.load(name := f"{system}:smoke")
    sections = [f"{part}.train" for part in config.parts] if "parts" in config else ["train"]
    flags = [f"--config.{s}.{field}={x}" for s in sections for field, x in _SETTINGS.items()]
    # The CPU and the devices have a cache each, so that both compute the photos' features.
    flags += [f"--workdir={workdir}", f"--cache_dir={workdir.parent / 'cache'}", "--json"]
    arguments = ["train", f"--config={name}", *flags]
    return processes.run("imagechat_jax", arguments, variables, kill_when)


def _has_checkpoint(workdir: Path) -> bool:
    return any(path.name.isdecimal() for path in workdir.glob("checkpoints/*/*"))


def _losses(workdir: Path) -> dict[tuple[str, int], float]:
    rows = map(json.loads, (workdir / "metrics.jsonl").read_text("utf-8").splitlines())
    return {(row["part"], row["step"]): row["loss"] for row in rows if row["split"] == "train"}
