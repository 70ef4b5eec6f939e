import json
import shutil
import tempfile

import pytest

from imagechat_jax.cli import main
from imagechat_jax.selftest import agreement, processes

GPU = {"platform": "gpu", "kind": "Fake", "devices": 2, "jax": "1", "flops_per_second": 1e14}


@pytest.fixture
def fake_gpu(monkeypatch, retriever):
    """Stands in for the child processes. Returns their faults, to be set, and their calls."""
    faults, calls = set(), []

    def run(module, arguments, variables, kill_when=None):
        calls.append((arguments, variables))
        if not arguments:
            return dict(GPU)
        if arguments[0] != "train":
            if "memory" in faults:
                raise processes.Failed("RESOURCE_EXHAUSTED")
            return {"examples_per_second": 1234.0, "flops_per_second": 4e13}
        workdir = dict(flag.split("=") for flag in arguments if "=" in flag)["--workdir"]
        shutil.copytree(retriever, workdir, dirs_exist_ok=True, ignore=lambda *_: ["checkpoints"])
        gap = 0.05 if "loss" in faults and "JAX_PLATFORMS" not in variables else 0
        with open(f"{workdir}/metrics.jsonl", "w") as file:
            for step, loss in ((1, 4.0), (2, 3.0 + gap)):
                row = {"part": "retrieval", "split": "train", "step": step, "loss": loss}
                print(json.dumps(row), file=file)
        if "weights" in faults and workdir.endswith("killed"):
            with open(f"{workdir}/retrieval.safetensors", "ab") as file:
                file.write(b" ")
        return {"resumed_from": 0 if "restart" in faults else 5}

    monkeypatch.setattr(processes, "run", run)
    return faults, calls


def test_a_gpu_is_checked_with_exact_kernels_and_timed_with_its_own(fake_gpu, capsys):
    assert main.run(["selftest", "--systems=retrieval"]) == 0
    row = (
        "| retrieval | 0.0e+00 | identical, from step 5 | retrieval:paper | 1,234.0 | 40 | 40.0% |"
    )
    assert row in capsys.readouterr().out
    _, *runs, (_, timing) = fake_gpu[1]
    (cpu,) = [variables for _, variables in runs if "JAX_PLATFORMS" in variables]
    assert (cpu["JAX_PLATFORMS"], cpu["JAX_NUM_CPU_DEVICES"]) == ("cpu", "2")
    assert sum(agreement.EXACT_GPU_FLAGS in v.get("XLA_FLAGS", "") for _, v in runs) == 3
    assert "XLA_FLAGS" not in timing


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("loss", "over 1% from the CPU's"),
        ("weights", "the resumed run differs"),
        ("restart", "went on from step 0"),
        ("memory", "timing failed. RESOURCE_EXHAUSTED"),
    ],
)
def test_each_fault_fails_it_and_the_table_still_comes(fake_gpu, capsys, fault, message):
    fake_gpu[0].add(fault)
    assert main.run(["selftest", "--systems=retrieval"]) == 1
    text = capsys.readouterr().out
    assert message in text and "| retrieval |" in text and "FAILED" in text


@pytest.mark.parametrize("flag", ["--systems=retreival", "--systems=", "--seconds=nan"])
def test_bad_flags_are_refused(imagechat, flag):
    assert flag.partition("=")[0] in imagechat("selftest", flag, status=2)


def test_a_child_that_fails_or_hangs_is_reported(monkeypatch):
    with pytest.raises(processes.Failed, match=r"status 1.\n.*No module named absent"):
        processes.run("absent", [], {})
    monkeypatch.setattr(processes, "_LIMIT_SECONDS", 0)
    with pytest.raises(processes.Failed, match="had not ended"):
        processes.run("timeit", ["import time; time.sleep(60)"], {})


@pytest.mark.slow
def test_it_stops_without_the_accelerator_that_was_asked_for(imagechat, monkeypatch):
    monkeypatch.setenv("IMAGECHAT_ACCELERATOR", "tpu")
    assert "asked for a TPU" in imagechat("selftest", status=2)


@pytest.mark.slow
def test_it_trains_kills_resumes_and_times_and_keeps_no_file(imagechat, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("IMAGECHAT_CACHE", str(tmp_path / "cache"))
    row = imagechat("selftest", "--systems=retrieval", "--seconds=0.1")["systems"]["retrieval"]
    assert row["resumes_exactly"] and 0 < row["resumed_from"] < agreement.STEPS
    assert row["loss_gap"] < 1e-4 and row["utilisation"] > 0
    assert not list(tmp_path.iterdir())
