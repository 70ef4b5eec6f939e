"""Damaged files, full disks, kills and changes of hardware."""

import json
import os
import resource
import shutil
import signal
from pathlib import Path

import filelock
import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

from imagechat_jax.core import folders, sharding
from imagechat_jax.errors import UserError
from imagechat_jax.systems.retrieval.task import Retrieval
from imagechat_jax.training import checkpoint_files, loop
from imagechat_jax.training.checkpoints import Checkpoints

# Kills the process just before a file or folder gets a name that matches a pattern.
KILLED_AT_A_RENAME = """
import os, re, sys

def watch(event, arguments):
    if event == "os.rename" and re.search(%r, str(arguments[1])):
        os.kill(os.getpid(), 9)

sys.addaudithook(watch)
"""


def weights(folder):
    return (folder / "retrieval.safetensors").read_bytes()


def flip_a_bit(path, random):
    content = bytearray(path.read_bytes())
    content[random.randint(len(content))] ^= 1 << random.randint(8)
    path.write_bytes(content)


def test_one_bit_in_any_file_of_a_checkpoint_is_named_and_the_one_before_is_used(tmp_path, caplog):
    checkpoints, random = Checkpoints(folders.open_folder(tmp_path), "p"), np.random.RandomState(0)
    place = sharding.replicated(sharding.make_mesh())
    for step in range(1, 6):
        checkpoints.save({"w": jax.device_put(np.full(9, step, "f"), place)}, {"step": step})
    checkpoints.wait()
    assert sorted(os.listdir(tmp_path / "checkpoints/p")) == ["3", "4", "5"]
    newest, target = tmp_path / "checkpoints/p/5", jax.ShapeDtypeStruct((9,), "f", sharding=place)
    files = [path for path in sorted(newest.rglob("*")) if path.is_file() and path.stat().st_size]
    assert len(files) > 3
    for path in files:
        sound = path.read_bytes()
        flip_a_bit(path, random)
        arrays, progress = checkpoints.restore({"w": target})
        assert progress == {"step": 4} and (arrays["w"] == 4).all()
        assert f"{newest} is damaged ({path.relative_to(newest)}" in caplog.messages[-1]
        path.write_bytes(sound)
    assert checkpoints.restore({"w": target})[1] == {"step": 5}
    with pytest.raises(UserError, match="does not fit this model"):
        checkpoints.restore({"w": target.update(shape=(8,))})


def test_a_run_passes_over_damaged_checkpoints_and_cut_logs(train, unfinished, finished, caplog):
    checkpoints = unfinished / "checkpoints/retrieval"
    largest = max((checkpoints / "6").rglob("*"), key=lambda path: path.stat().st_size)
    flip_a_bit(largest, np.random.RandomState(0))
    (checkpoints / "4/checkpoint.json").unlink()
    shutil.copytree(checkpoints / "2", checkpoints / f".{'a' * 32}")  # A save that was killed.
    with (unfinished / "metrics.jsonl").open("ab") as file:
        file.write(b'{"part": "retr\0\0\0')
    assert train()["resumed_from"] == 2
    assert caplog.text.count("is damaged") == 2
    assert weights(unfinished) == weights(finished)
    assert sorted(os.listdir(checkpoints)) == ["2", "4", "6"]
    rows = map(json.loads, (unfinished / "metrics.jsonl").read_text().splitlines())
    assert [row["step"] for row in rows] == [2, 4, 6, 6]


def test_damaged_weights_are_written_again_from_the_last_checkpoint(train, finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    (run / "retrieval.safetensors").write_bytes(b"")
    assert train()["resumed_from"] == 6
    assert weights(run) == weights(finished)


def test_a_changed_config_is_refused_by_name(train, unfinished):
    with pytest.raises(UserError, match=r"config\.train\.steps: 6 -> 7"):
        train({"train.steps": 7})


def test_a_second_run_on_a_live_workdir_is_refused(train, unfinished):
    with filelock.FileLock(unfinished / ".lock"), pytest.raises(UserError, match="Another run"):
        train()


def test_a_checkpoint_that_finds_no_room_stops_a_run_that_then_resumes(
    train, finished, tmp_path, monkeypatch
):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def write(folder, tree, progress, shards, write=checkpoint_files.write):
        is_full = progress["step"] == 4
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]) if is_full else limits)
        try:
            write(folder, tree, progress, shards)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"checkpoint 4 .*space"):
        patch.setattr(checkpoint_files, "write", write)
        train()
    assert os.listdir(tmp_path / "run/checkpoints/retrieval") == ["2"]
    assert train()["resumed_from"] == 2
    assert weights(tmp_path / "run") == weights(finished)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's full device")
def test_a_log_that_finds_no_room_stops_a_run_that_then_resumes(train, tmp_path, monkeypatch):
    log = tmp_path / "run/metrics.jsonl"

    def filling(*arguments, read=loop.sharded_batches):
        for step, batch in enumerate(read(*arguments), 1):
            if step == 3:
                log.unlink()
                log.symlink_to("/dev/full")
            yield batch

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"No space.*repeat"):
        patch.setattr(loop, "sharded_batches", filling)
        train()
    log.unlink()
    assert train()["resumed_from"] == 2


def test_sigterm_during_the_last_validation_is_not_lost(train, monkeypatch):
    def signalled(*arguments, validate=Retrieval.validate):
        os.kill(os.getpid(), signal.SIGTERM)
        return validate(*arguments)

    monkeypatch.setattr(Retrieval, "validate", signalled)
    with pytest.raises(SystemExit, match="143"):
        train()
    assert train()["resumed_from"] == 6


@pytest.mark.slow
def test_kills_in_the_middle_of_writing_leave_a_run_that_ends_the_same(
    job, train, train_command, finished, tmp_path
):
    run = tmp_path / "run"
    for name, left in {
        "/run/checkpoints/.*/default$": [],  # Orbax's own last step.
        "/run/checkpoints/retrieval/4$": [2],
        "/run/checkpoints/.*/checkpoint.json$": [2],
        "/run/retrieval.safetensors$": [2, 4, 6],
        "/run/model.json$": [2, 4, 6],
    }.items():
        command = [*train_command(), f"--workdir={run}"]
        (killed,) = job(command, processes=1, before=KILLED_AT_A_RENAME % name)
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        assert "damaged" not in killed.stderr
        assert sorted(int(path.name) for path in run.glob("checkpoints/*/[0-9]*")) == left
    assert train()["resumed_from"] == 6
    assert weights(run) == weights(finished)
    assert not list(run.rglob(".????????????????*"))


@pytest.mark.slow
def test_a_checkpoint_from_8_devices_resumes_on_4_and_on_1(job, train_command, tmp_path):
    # Token dropout depends on the packing, and Adam would blow rounding up to a whole step.
    changes = {"train.sharding": "full", "train.optimizer": "sgd", "model.word_dropout": 0.0}

    def run(devices):
        command = [*train_command(changes), f"--workdir={tmp_path / str(devices)}"]
        (done,) = job(command, processes=1, devices=devices)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), load_file(tmp_path / f"{devices}/retrieval.safetensors")

    straight, expected = run(8)
    for devices in (4, 1):
        later = shutil.ignore_patterns("model.json", "*.safetensors", "4", "6")
        shutil.copytree(tmp_path / "8", tmp_path / str(devices), ignore=later)
        resumed, found = run(devices)
        assert resumed["resumed_from"] == 2
        assert resumed["loss"] == pytest.approx(straight["loss"], rel=1e-5)
        for name, array in expected.items():
            np.testing.assert_allclose(found[name], array, atol=1e-5, err_msg=name)
