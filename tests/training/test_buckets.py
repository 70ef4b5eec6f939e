"""Workdirs on gs://, through Google's client and a stand-in server."""

import contextlib
import json
import os
import shutil
import time

import pytest
import requests

from imagechat_jax import api
from imagechat_jax.core import folders
from imagechat_jax.core.folders import lease
from imagechat_jax.core.folders.bucket import BucketFolder
from imagechat_jax.errors import UserError
from imagechat_jax.training import run_record

RUN = "gs://stand-in/runs/first try"


@pytest.fixture
def machine(bucket, tmp_path, monkeypatch):
    """Opens the workdir as another machine would, with a local copy of its own."""
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.05)
    return lambda name: BucketFolder(RUN, tmp_path / name)


def write(folder, name, content):
    (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
    (folder.path / name).write_bytes(content)
    folder.publish(name)


def test_a_copy_follows_the_bucket(machine, bucket):
    writer, reader, large = machine("a"), machine("b"), os.urandom(9 << 20)
    for name, content in {"c/1/x": b"old", "c/1/y": large, "c/10/x": b"", "top": b"t"}.items():
        write(writer, name, content)
    bucket.objects["runs/first try/c/1/"] = b"", 99  # As the web console marks a folder.
    assert (reader.names(), reader.names("c"), reader.names("d")) == (["c", "top"], ["1", "10"], [])
    assert (reader.fetch("c/1") / "y").read_bytes() == large
    assert not (reader.path / "c/10").exists()
    write(writer, "c/1/x", b"new")
    writer.remove("c/1/y")
    assert {path.name: path.read_bytes() for path in reader.fetch("c/1").iterdir()} == {"x": b"new"}
    writer.remove("c/1")
    assert not reader.fetch("c/1").exists() and reader.fetch("c/10/x").exists()


def test_a_renewal_that_hangs_ends_well_before_the_lease_lapses(machine, monkeypatch):
    folder, sent, send = machine("a"), [], requests.Session.send

    def recorded(session, request, **options):
        if "/b/stand-in/o" in request.url:  # The client also asks about the bucket, on the side.
            sent.append((request.method, options["timeout"]))
        return send(session, request, **options)

    with folder.lock(), monkeypatch.context() as patch:
        patch.setattr(requests.Session, "send", recorded)
        while len(sent) < 2:
            time.sleep(0.01)
    assert dict(sent[:2]).keys() == {"GET", "POST"}
    assert sum(seconds for _, seconds in sent[:2]) < lease.LAPSE_SECONDS / 2


def test_a_users_object_in_the_workdir_needs_overwrite(machine, bucket, smoke):
    for name in ("metrics.jsonl", "notes.txt"):
        write(machine("a"), name, b"mine")
    with pytest.raises(UserError, match=rf"{RUN} already holds metrics\.jsonl"):
        api.train("retrieval:smoke", RUN)
    assert [content for content, _ in bucket.objects.values()] == [b"mine", b"mine"]
    run_record.make_room(smoke("retrieval"), RUN, overwrite=True)
    assert list(bucket.objects) == ["runs/first try/notes.txt"]


def test_a_live_run_keeps_another_machine_out_until_it_ends(machine, bucket):
    with machine("a").lock(), pytest.raises(UserError, match=f"Another run is using {RUN}"):
        machine("b").lock().__enter__()
    assert not bucket.objects
    with machine("b").lock():
        assert list(bucket.objects) == ["runs/first try/.lock"]


def test_a_silent_run_loses_the_workdir_and_can_write_no_more(machine, bucket, monkeypatch):
    first, second = machine("a"), machine("b")
    with contextlib.ExitStack() as stack:
        monkeypatch.setattr(lease.Lease, "_keep_renewing", lambda _: None)
        monkeypatch.setattr(lease, "LAPSE_SECONDS", 0.3)
        stack.enter_context(first.lock())
        began = time.monotonic()
        with second.lock():
            assert time.monotonic() - began >= 0.3
            write(second, "model.json", b"second")
            for act in (
                lambda: write(first, "model.json", b"1"),
                lambda: first.remove("model.json"),
            ):
                with pytest.raises(UserError, match="took over"):
                    act()
            stack.close()
            write(second, "more", b"The first run's end left this one's lease alone.")
    assert bucket.objects["runs/first try/model.json"][0] == b"second"


def test_a_run_cut_off_in_mid_upload_resumes_from_the_bucket_alone(
    train, finished, bucket, cache, caplog
):
    bucket.refuses = lambda name: name.endswith("/4/checkpoint.json")
    with pytest.raises(UserError, match=f"Cannot use {RUN}"):
        train(workdir=RUN)
    bucket.refuses = lambda name: False
    shutil.rmtree(cache / "buckets")
    with pytest.raises(UserError, match=r"config\.seed: 0 -> 1"):
        train({"seed": 1}, RUN)
    assert train(workdir=RUN + "/")["resumed_from"] == 2
    assert f"{RUN}/checkpoints/retrieval/4 is damaged" in caplog.text
    stored = {name.removeprefix("runs/first try/"): x for name, (x, _) in bucket.objects.items()}
    assert stored["retrieval.safetensors"] == (finished / "retrieval.safetensors").read_bytes()
    assert [json.loads(row)["step"] for row in stored["metrics.jsonl"].splitlines()] == [2, 4, 6, 6]
    assert any(name.startswith("tensorboard/") for name in stored) and ".lock" not in stored
    assert train(workdir=RUN)["resumed_from"] == 6


def test_a_model_in_a_bucket_is_indexed_scored_and_chatted_with(
    finished, bucket, imagechat, scenes, tmp_path
):
    replies, model = tmp_path / "replies.txt", f"--model={RUN}"
    chat = ["chat", scenes / "images/test_000.png", "--style=Witty", model]
    assert f"{RUN} does not exist" in imagechat(*chat, status=2)
    for reply, place in (("Red!", [f"--model={finished}", f"--output={RUN}"]), ("Blue!", [model])):
        replies.write_text(reply)
        assert imagechat("index", *place, f"--replies={replies}")["model"] == RUN
        assert imagechat(*chat)["reply"] == reply
    assert imagechat("evaluate", model) == imagechat("evaluate", f"--model={finished}")


@pytest.mark.parametrize(
    "location, message",
    [("gs://absent/run", "bucket's name"), ("gs://", "names no bucket"), ("s3://a/b", "neither")],
)
def test_a_wrong_address_is_named(bucket, location, message):
    with pytest.raises(UserError, match=message):
        folders.open_folder(location).names()
