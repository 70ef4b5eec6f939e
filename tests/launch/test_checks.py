"""What tpu.sh finds before it rents a machine."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TRAIN = ("train", "--workdir=gs://bucket/run")
needs_ssh = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")


@pytest.mark.parametrize(
    ("kind", "settings", "devices"),
    [
        ("queued", "", 16),
        ("tpu-vm", "ACCELERATOR=v3-8", 8),
        ("tpu-vm", "ACCELERATOR=v4-32", 16),
        ("gce", "HOSTS=4", 4),
        ("gce-slice", "", 8),
        ("gce-slice", "ACCELERATOR=tpu7x-standard-4t TOPOLOGY=2x2x2", 16),
    ],
)
def test_the_job_is_checked_for_the_machines_devices(cloud, awkward, kind, settings, devices):
    pod = cloud(kind, settings)
    pod("run", *TRAIN, *awkward, dry=True)
    assert pod.checked == ["train", "--dry-run", f"--devices={devices}", TRAIN[1], *awkward]


@pytest.mark.parametrize("dry", [False, True])
@pytest.mark.parametrize("action", ["run", "watch"])
def test_a_job_that_fails_its_check_starts_nothing(cloud, program, action, dry):
    pod = cloud()
    program("imagechat", "echo the remedy >&2; exit 2")
    output = pod(action, *TRAIN, status=2, dry=dry)
    assert "the remedy" in output and "gcloud" not in output
    assert not pod.calls()


def test_the_check_can_be_turned_off(cloud, program):
    pod = cloud(settings="CHECK=no")
    program("imagechat", "exit 2")
    assert "worker.sh start" in pod("run", *TRAIN, dry=True)


@pytest.mark.slow
def test_the_real_check_sees_what_a_worker_will(cloud, program):
    pod = cloud("queued", "DATA=gs://nowhere/data")
    program("imagechat", f'exec {shlex.quote(sys.executable)} -m imagechat_jax "$@"')
    (pod.checkout / "imagechat_jax").rmdir()
    (pod.checkout / "imagechat_jax").symlink_to(ROOT / "imagechat_jax")
    for folder in (pod.checkout, pod.checkout / "configs"):
        shutil.copy(ROOT / "configs/tpu_slice.py", folder)
    job = ("watch", *TRAIN, "--config.data.source=data")
    assert "no mistake" in pod(*job, "--config=configs/tpu_slice.py:retrieval", dry=True)
    assert "neither a .py file" in pod(*job, "--config=tpu_slice.py", dry=True, status=2)


@pytest.mark.parametrize(
    ("settings", "flag", "message"),
    [
        ("", "--workdir=gs://bukcet/run", "buckets create gs://bukcet"),
        ("DATA=gs://bucket/dtaa", "--seed=0", "Mend DATA"),
        ("", "--config.data.source=data", "Set DATA"),
        ("DATA='gs://bucket/my data'", "--config.data.source=photos", "A worker has no photos"),
        ("", "--config={home}/mine.py", "Keep the config there"),
    ],
)
def test_a_wrong_place_is_named_before_renting(cloud, settings, flag, message):
    pod = cloud(settings=settings)
    assert message in pod("watch", *TRAIN, flag.format(home=pod.home), status=2)
    assert not pod.calls()


def test_an_empty_bucket_will_do(cloud):
    pod = cloud(settings="MAX_FAILURES=1")
    pod.fail("tpus tpu-vm list")
    assert "Gave up" in pod("watch", "train", "--workdir", "gs://empty/run", status=1)


def make_key(pod, passphrase=""):
    key = pod.home / ".ssh/google_compute_engine"
    key.parent.mkdir(parents=True)
    subprocess.run(
        ["ssh-keygen", "-q", "-ted25519", "-a1", "-N", passphrase, "-f", key], check=True
    )
    return key


@needs_ssh
def test_a_slice_needs_its_key_in_an_agent_that_holds_others(cloud, program):
    pod = cloud(settings="ACCELERATOR=v6e-16")
    program("ssh-add", "echo 256 SHA256:another me@laptop")
    assert "Run: ssh-keygen" in pod("create", status=2)
    key = make_key(pod)
    assert f"Run: ssh-add {key}" in pod("watch", *TRAIN, status=2)
    assert not pod.calls()
    program("ssh-add", f"ssh-keygen -lf {shlex.quote(str(key))}")
    pod("create")


@needs_ssh
def test_a_locked_key_must_be_in_the_agent(cloud):
    pod = cloud("gce")
    make_key(pod, "open sesame")
    assert "passphrase" in pod("create", status=2)
    assert not pod.calls()
