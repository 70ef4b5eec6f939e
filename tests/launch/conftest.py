import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
KINDS = {
    "tpu-vm": "ACCELERATOR=v6e-8",
    "queued": "ACCELERATOR=v5litepod-16",
    "gce": "ACCELERATOR=ct6e-standard-4t",
    "gce-slice": "ACCELERATOR=ct6e-standard-4t TOPOLOGY=2x4 HOSTS=2",
}


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a shell script first in PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def write(name, body):
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)

    return write


@pytest.fixture
def awkward():
    """Arguments that a shell would change if they were quoted badly."""
    return ['--note=it\'s  a "b"', "$HOME `id` $(id)", "*", "", "a\nb\n", "é & \\ ; ~", "x=(1,2)"]


class Cloud:
    """A checkout of launch/ beside a stub package, with a fake gcloud to talk to."""

    def __init__(self, folder, program, kind, settings):
        self.path, self._program = folder / "cloud", program
        self.workers = 1 if kind == "gce" else 2
        self.home = folder / "home"
        self.path.mkdir()
        self.fail()
        self.checkout = folder / "my checkout"
        shutil.copytree(ROOT / "launch", self.checkout / "launch")
        for name in ("imagechat_jax", "configs"):
            (self.checkout / name).mkdir()
        for name in ("setup.cfg", "pyproject.toml", "README.md", "constraints.txt", "secret.env"):
            (self.checkout / name).touch()
        lines = [f"NAME=pod PROJECT=lab ZONE=us-east5-b KIND={kind}", KINDS[kind], "POLL_SECONDS=0"]
        (self.checkout / "pod.env").write_text("\n".join([*lines, settings]))
        fake = [sys.executable, "-IS", str(Path(__file__).with_name("fake_gcloud.py"))]
        program("gcloud", f'exec {shlex.join(fake)} "$@"')
        program("curl", "exit 1")
        program("ssh-add", "exit 2")  # There is no agent.
        program("imagechat", 'printf "%s\\0" "$@" > "$FAKE_CLOUD/../checked"')
        program("uv", 'mkdir -p venv/bin && ln -sf "$(command -v job)" venv/bin/imagechat')
        self.job("exit 0")

    def job(self, body):
        """Sets what `imagechat` does on a worker, after it has recorded its arguments."""
        record = 'printf "%s\\0" "$@" > arguments; echo "$HOME" >> "$FAKE_CLOUD/starts"'
        self._program("job", f"{record}\n{body}")

    def fail(self, *commands):
        (self.path / "outages").write_text("\n".join(commands))

    def start(self, *argv):
        environment = {"FAKE_CLOUD": str(self.path), "FAKE_WORKERS": str(self.workers)}
        environment["HOME"] = str(self.home)
        return subprocess.Popen(
            ["bash", "launch/tpu.sh", *argv],
            cwd=self.checkout,
            env={**os.environ, **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def __call__(self, *argv, status=0, dry=False):
        process = self.start(*["--dry-run"] * dry, "pod.env", *argv)
        output = process.communicate(timeout=600)[0]
        assert process.returncode == status, output
        return output

    def calls(self, ending=""):
        log = self.path / "calls.jsonl"
        calls = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [flags for command, flags in calls if command.endswith(ending)]

    def file(self, worker, name):
        return self.path / "workers" / str(worker) / "imagechat" / name

    @property
    def checked(self):
        """The arguments of the last `imagechat` on the launching machine."""
        return (self.path.parent / "checked").read_text().split("\0")[:-1]

    @property
    def starts(self):
        return len((self.path / "starts").read_text().splitlines())


@pytest.fixture
def cloud(tmp_path, program):
    if not (shutil.which("flock") and shutil.which("setsid")):
        pytest.skip("The fake workers need util-linux, as real ones have.")
    return lambda kind="tpu-vm", settings="": Cloud(tmp_path, program, kind, settings)
