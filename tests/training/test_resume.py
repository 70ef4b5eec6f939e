"""A run that real signals stop, against the straight one."""

import json
import signal
import subprocess
import sys

import jax
import numpy as np
import orbax.checkpoint as ocp

# Runs the command, and signals itself as it reads the batch for a given step.
SIGNALLED = """
import glob, os, sys, time
from imagechat_jax.cli import main
from imagechat_jax.training import loop

def sharded_batches(examples, plan, start, mesh, read=loop.sharded_batches):
    for step, batch in enumerate(read(examples, plan, start, mesh), start + 1):
        if step == last:
            assert step % plan.steps_per_epoch
            while not glob.glob(sys.argv[-1].partition("=")[2] + "/checkpoints/*/[0-9]*"):
                time.sleep(0.01)  # The first checkpoint is still being written.
            os.kill(os.getpid(), number)
        yield batch

number, last = int(sys.argv.pop()), int(sys.argv.pop())
loop.sharded_batches = sharded_batches
main.main()
"""


def curves(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [(row["step"], row["r@1"]) for row in rows if row["split"] == "valid"]


def last_state(folder, step):
    with ocp.StandardCheckpointer() as reader:
        return jax.tree.leaves(reader.restore(folder / f"checkpoints/retrieval/{step}/default"))


def test_a_run_that_is_killed_and_then_terminated_ends_bit_for_bit_the_same(
    retriever, smoke, imagechat, tmp_path
):
    config = smoke("retrieval")
    assert config.model.word_dropout and config.model.photo_dropout
    saved = config.train.checkpoint_every
    command = ["train", "--config=retrieval:smoke", f"--workdir={tmp_path}"]

    def signalled(step, number):
        argv = [sys.executable, "-c", SIGNALLED, *command, str(step), str(int(number))]
        return subprocess.run(argv, capture_output=True, text=True)

    killed = signalled(2 * saved - 1, signal.SIGKILL)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert "Repeat its train command" in imagechat("evaluate", f"--model={tmp_path}", status=2)
    terminated = signalled(2 * saved + 1, signal.SIGTERM)
    assert terminated.returncode == 143, terminated.stderr
    assert f"from step {saved}" in terminated.stderr and "Traceback" not in terminated.stderr

    resumed = imagechat(*command)
    straight = imagechat(*command[:2], f"--workdir={retriever}")
    assert resumed.pop("resumed_from") == 2 * saved + 1
    assert straight.pop("resumed_from") == straight["step"]
    assert resumed == straight
    assert curves(tmp_path) == curves(retriever)
    for name in ("retrieval.safetensors", "replies.index"):
        assert (tmp_path / name).read_bytes() == (retriever / name).read_bytes()
    np.testing.assert_equal(*(last_state(f, straight["step"]) for f in (tmp_path, retriever)))
