import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "launch" / "slurm.sbatch"


@pytest.fixture
def sbatch(program, tmp_path):
    """Runs the script as Slurm would. Returns it, srun's arguments and scontrol's."""

    def run(*argv, srun="exit 0", check="exit 0", **slurm):
        program("imagechat", check)
        program("srun", f'printf "%s\\0" "$@" > srun\n{srun}')
        program("scontrol", 'printf "%s\\0" "$@" > scontrol')
        outside = {k: v for k, v in os.environ.items() if not k.startswith("SLURM_")}
        inside = {f"SLURM_{k}": str(v) for k, v in {"JOB_ID": 7, "NTASKS": 1, **slurm}.items()}
        done = subprocess.run(
            ["bash", SCRIPT, *argv], cwd=tmp_path, env=outside | inside, capture_output=True
        )
        files = tmp_path / "srun", tmp_path / "scontrol"
        return done, *(f.read_text().split("\0")[:-1] if f.exists() else None for f in files)

    return run


@pytest.mark.parametrize(("tasks", "added"), [(1, []), (8, ["--distributed"])])
def test_arguments_reach_every_task_unchanged(sbatch, awkward, tasks, added):
    done, srun, scontrol = sbatch("train", *awkward, NTASKS=tasks, CPUS_PER_TASK=3)
    assert (done.returncode, scontrol) == (0, None)
    assert srun[srun.index("imagechat") + 1 :] == ["train", *awkward, *added]
    assert "--cpus-per-task=3" in srun


def test_the_tasks_are_counted_when_slurm_does_not(sbatch):
    assert "--distributed" in sbatch("train", NTASKS="", JOB_NUM_NODES=1, NTASKS_PER_NODE=4)[1]


def test_the_tasks_ask_for_a_gpu(sbatch):
    assert sbatch("train", srun="printenv IMAGECHAT_ACCELERATOR")[0].stdout == b"gpu\n"


def test_a_dry_run_stops_at_a_failed_check(sbatch):
    done, _, _ = sbatch("--dry-run", "train", "--config=x", NTASKS=8, check='echo "$@"; exit 2')
    assert (done.returncode, done.stdout) == (2, b"")
    assert done.stderr == b"train --dry-run --devices=8 --config=x --distributed\n"


def test_a_dry_run_prints_the_command_that_would_run(sbatch, awkward, tmp_path):
    done, srun, _ = sbatch("--dry-run", "train", *awkward)
    assert srun is None
    subprocess.run(["bash", "-c", done.stdout], cwd=tmp_path, check=True)
    assert (tmp_path / "srun").read_text().split("\0")[:-1] == sbatch("train", *awkward)[1]


@pytest.mark.parametrize(
    ("srun", "status", "requeued"),
    [
        ("exit 143", 143, ["requeue", "7"]),  # The time limit's signal.
        ("kill -TERM $PPID; exit 143", 143, None),  # scancel.
        ("exit 2", 2, None),
    ],
)
def test_only_the_time_limit_requeues(sbatch, srun, status, requeued):
    done, _, scontrol = sbatch("train", srun=srun)
    assert (done.returncode, scontrol) == (status, requeued)


def test_an_array_task_does_its_own_run_and_requeues_itself_alone(sbatch):
    _, srun, scontrol = sbatch("sweep", "run", srun="exit 143", ARRAY_JOB_ID=7, ARRAY_TASK_ID=4)
    assert srun[-3:] == ["sweep", "run", "--index=4"]
    assert scontrol == ["requeue", "7_4"]


@pytest.mark.parametrize(
    ("argv", "slurm", "message"),
    [
        ([], {}, b"Give the arguments"),
        (["train"], {"JOB_ID": ""}, b"with sbatch"),
        (["train"], {"ARRAY_TASK_ID": 0}, b"sweep run"),
    ],
)
def test_mistakes_start_nothing(sbatch, argv, slurm, message):
    done, srun, _ = sbatch(*argv, **slurm)
    assert (done.returncode, srun) == (2, None)
    assert message in done.stderr
