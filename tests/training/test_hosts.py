"""Real processes on loopback, which share neither a workdir nor a cache, against one process."""

import json
import re
import shutil
import signal

import numpy as np
import pytest
from safetensors.numpy import load_file

from imagechat_jax import api
from imagechat_jax.core import storage

# Token dropout depends on the packing, and Adam would blow rounding up to a whole step.
STEADY = {"train.optimizer": "sgd", "model.word_dropout": 0.0, "index_replies": 100}

COUNTING = """
import atexit, sys
from imagechat_jax.pretrained import extraction as photos
from imagechat_jax.data.examples import Examples
opened, rows = [], set()

def open_photo(path, open_photo=photos.open_photo):
    opened.append(path)
    return open_photo(path)

def host_batch(*arguments, host_batch=Examples.host_batch):
    batch = host_batch(*arguments)
    if "reply_id" in batch:
        rows.add(len(batch["reply_id"]))
    return batch

photos.open_photo, Examples.host_batch = open_photo, host_batch
atexit.register(lambda: print(f"Decoded {len(opened)}, loaded {rows}", file=sys.stderr))
"""

SIGNALLED = """
import os
from imagechat_jax.training import loop

def sharded_batches(examples, plan, start, mesh, read=loop.sharded_batches):
    for step, batch in enumerate(read(examples, plan, start, mesh), start + 1):
        if (me, step) == (%d, %d):
            os.kill(os.getpid(), %d)
        yield batch

def save(self, *arguments, save=loop.Checkpoints.save, **options):
    save(self, *arguments, **options)
    self.wait()  # So that what a kill leaves is known.

loop.sharded_batches, loop.Checkpoints.save = sharded_batches, save
"""


def result_of(processes):
    assert [p.returncode for p in processes] == [0, 0], "\n".join(p.stderr for p in processes)
    assert processes[1].stdout == ""
    return json.loads(processes[0].stdout)


def assert_close(ours, theirs):
    found, expected = load_file(ours), load_file(theirs)
    assert found.keys() == expected.keys()
    for name in (name for name, array in expected.items() if array.dtype.kind == "f"):
        np.testing.assert_allclose(found[name], expected[name], atol=1e-4, err_msg=name)


def test_two_hosts_extract_train_and_index_their_own_rows_and_equal_one(
    job, train, train_command, scenes, tmp_path
):
    command = [*train_command(STEADY | {"train.sharding": "full"}), "--workdir=run"]
    hosts = job(command, devices=2, before=COUNTING)
    result, alone = result_of(hosts), train(STEADY)
    assert result["loss"] == pytest.approx(alone["loss"], rel=1e-4)
    assert result["valid"]["r@1"] == alone["valid"]["r@1"]
    for name in ("retrieval.safetensors", "replies.index"):
        assert_close(tmp_path / "host0/run" / name, tmp_path / "run" / name)
    assert not (tmp_path / "host1/run").exists()
    counts = [re.search(r"Decoded (\d+), loaded \{32\}", host.stderr) for host in hosts]
    photos = [*scenes.glob("images/train_*"), *scenes.glob("images/valid_*")]
    distinct = len({path.read_bytes() for path in photos})
    assert all(counts) and min(int(count[1]) for count in counts) > 120
    assert sum(int(count[1]) for count in counts) == distinct


@pytest.mark.slow
def test_sigterm_on_one_host_and_then_a_lost_host_leave_a_run_that_resumes(
    job, train, train_command, bucket, tmp_path
):
    changes = STEADY | {"train.steps": 8, "train.log_every": 3}
    command = [*train_command(changes), "--workdir=gs://stand-in/run"]
    stopped = job(command, before=SIGNALLED % (1, 1, signal.SIGTERM))
    assert [host.returncode for host in stopped] == [143, 143], stopped[0].stderr
    assert "Saved step 3" in stopped[0].stderr
    lead, lost = job(command, before=SIGNALLED % (1, 6, signal.SIGKILL))
    assert lost.returncode == -signal.SIGKILL and lead.returncode not in (0, 2), lead.stderr
    assert "from step 3" in lead.stderr and not lead.stdout
    result = result_of(job(command))
    assert result["resumed_from"] == 4
    assert result["loss"] == pytest.approx(train(changes)["loss"], rel=1e-4)
    (tmp_path / "weights").write_bytes(bucket.objects["run/retrieval.safetensors"][0])
    assert_close(tmp_path / "weights", tmp_path / "run/retrieval.safetensors")


@pytest.mark.slow
@pytest.mark.parametrize("name, scores", [("retriever", "r@1 r@5"), ("generator", "f1 ppl")])
def test_two_hosts_score_a_model_that_only_the_lead_has(job, request, tmp_path, name, scores):
    model = shutil.copytree(request.getfixturevalue(name), tmp_path / "host0/model")
    result = result_of(job(["evaluate", "--model=model", "--limit=37"]))
    alone = api.evaluate(model, limit=37)
    assert result["examples"] == 37
    for score in scores.split():
        assert result[score] == pytest.approx(alone[score], rel=1e-4)


@pytest.mark.slow
def test_hosts_index_with_unequal_caches_and_refuse_unequal_replies(job, finished, tmp_path):
    for me in (0, 1):
        lines = (f"My {n} red rooms" for n in range(4100 + me))  # Enough to fill a cached chunk.
        (tmp_path / f"{me}.txt").write_text("\n".join(lines))
    command = ["index", f"--model={finished}", "--output=new"]
    for host in job([*command, f"--replies={tmp_path}/{{me}}.txt"]):
        assert host.returncode == 2 and "differ in their replies" in host.stderr
    replies = tmp_path / "0.txt"
    api.index(finished, replies=replies, output=tmp_path / "alone")
    cached = tmp_path / "host1/cache/reply_vectors"
    shutil.copytree(storage.cache_dir("reply_vectors"), cached)
    assert result_of(job([*command, f"--replies={replies}"]))["replies"] == 4100
    assert_close(tmp_path / "host0/new/replies.index", tmp_path / "alone/replies.index")


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--processes=2", "together"),
        ("--coordinator=127.0.0.1:9 --processes=2 --process_id=0", "together"),
        ("--distributed --coordinator=127.0.0.1 --processes=2 --process_id=0", "HOST:PORT"),
        ("--distributed --coordinator=127.0.0.1:9 --processes=2 --process_id=2", "0 to 1"),
    ],
)
def test_flags_that_make_no_job_are_refused(imagechat, flags, message):
    assert message in imagechat("index", "--replies=x", *flags.split(), status=2)
