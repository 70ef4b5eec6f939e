"""Checkpoints that are written while training goes on."""

import json
import os
import signal
import threading
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from imagechat_jax.core import folders, sharding
from imagechat_jax.errors import UserError
from imagechat_jax.training import checkpoint_files, checkpoints, loop
from imagechat_jax.training.checkpoints import Checkpoints

PACED = {"train.pace_checkpoints": True}


@pytest.fixture
def saver(tmp_path):
    return Checkpoints(folders.open_folder(tmp_path / "run"), "retrieval")


@pytest.fixture
def gate(monkeypatch):
    """Holds every write until it is set."""
    opened = threading.Event()

    def write(*arguments, write=checkpoint_files.write):
        assert opened.wait(120)
        write(*arguments)

    monkeypatch.setattr(checkpoint_files, "write", write)
    yield opened
    opened.set()


@pytest.fixture
def before_step(monkeypatch):
    """Takes what to do before some steps, and gives the steps that were begun."""

    def watch(actions):
        begun = []

        def batches(examples, plan, start, mesh, read=loop.sharded_batches):
            for step, batch in enumerate(read(examples, plan, start, mesh), start + 1):
                actions.pop(step, lambda: None)()
                begun.append(step)
                yield batch

        monkeypatch.setattr(loop, "sharded_batches", batches)
        return begun

    return watch


def stored(tmp_path):
    return sorted(os.listdir(tmp_path / "run/checkpoints/retrieval"))


def abstract(tree):
    place = sharding.replicated(sharding.make_mesh())
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place), tree)


def weights(folder):
    return (folder / "retrieval.safetensors").read_bytes()


def test_arrays_may_be_donated_while_they_are_written(saver, gate):
    array = jnp.ones(4096) * 7
    address = array.unsafe_buffer_pointer()
    saver.save({"w": array}, {"step": 1})
    later = jax.jit(lambda x: x + 1, donate_argnums=0)(array).block_until_ready()
    assert later.unsafe_buffer_pointer() == address
    assert not saver.is_ready() and saver.saved_step == 0
    gate.set()
    saver.wait()
    assert saver.saved_step == 1
    assert (saver.restore(abstract({"w": later}))[0]["w"] == 7).all()


@pytest.mark.parametrize("pause, gap", [(0.01, 30), (0.5, 50)])
def test_checkpoints_are_spaced_by_their_pause(saver, monkeypatch, pause, gap):
    clock = iter([10, 10 + pause, 9 + gap, 11 + gap])
    monkeypatch.setattr(checkpoints, "time", types.SimpleNamespace(monotonic=clock.__next__))
    saver.save({"w": jnp.ones(2)}, {"step": 1})
    saver.wait()
    assert [saver.is_ready(), saver.is_ready()] == [False, True]


def test_a_slow_write_skips_checkpoints_but_not_the_last(
    train, finished, gate, before_step, tmp_path, monkeypatch
):
    monkeypatch.setattr(checkpoints, "_PAUSE_SHARE", np.inf)
    monkeypatch.setattr(checkpoints, "_LEAST_SECONDS", 0)
    before_step({6: gate.set})
    train(PACED)
    assert stored(tmp_path) == ["2", "6"]
    assert weights(tmp_path / "run") == weights(finished)
    ours, theirs = (
        [json.loads(row).get("loss") for row in (run / "metrics.jsonl").read_text().splitlines()]
        for run in (tmp_path / "run", finished)
    )
    assert ours == theirs


def test_sigterm_during_a_write_saves_its_own_step_too(
    train, finished, gate, before_step, tmp_path
):
    before_step({3: lambda: (os.kill(os.getpid(), signal.SIGTERM), gate.set())})
    with pytest.raises(SystemExit, match="143"):
        train(PACED)
    assert stored(tmp_path) == ["2", "3"]
    assert train(PACED)["resumed_from"] == 3
    assert weights(tmp_path / "run") == weights(finished)


@pytest.mark.parametrize(
    "error, raised", [(OSError("worn out"), UserError), (MemoryError("worn out"), MemoryError)]
)
def test_a_failed_write_stops_the_run_at_the_next_log_with_its_cause(
    train, before_step, tmp_path, monkeypatch, error, raised
):
    threads = []

    def save(self, *arguments, save=Checkpoints.save, **options):
        save(self, *arguments, **options)
        threads.append(self._thread)

    def write(*_):
        raise error

    monkeypatch.setattr(Checkpoints, "save", save)
    monkeypatch.setattr(checkpoint_files, "write", write)
    begun = before_step({4: lambda: threads[0].submit(int).result()})
    with pytest.raises(raised, match="worn out"):
        train(PACED | {"train.checkpoint_every": 3, "train.log_every": 1})
    assert begun[-1] == 4 and stored(tmp_path) == []


def test_an_interrupted_run_keeps_its_lease_until_the_upload_ends(train, bucket, gate, before_step):
    def interrupt():
        threading.Timer(0.2, gate.set).start()
        raise KeyboardInterrupt

    uploads = {}
    bucket.refuses = lambda name: uploads.update({name: "run/.lock" in bucket.objects})
    before_step({3: interrupt})
    with pytest.raises(KeyboardInterrupt):
        train(workdir="gs://stand-in/run")
    names = [name for name in uploads if name != "run/.lock"]
    assert names[-1] == "run/checkpoints/retrieval/2/checkpoint.json"
    assert "run/metrics.jsonl" in names and all(uploads[name] for name in names)


def test_a_second_interrupt_gives_the_checkpoint_up(saver, gate, tmp_path, monkeypatch):
    def interrupted():
        raise KeyboardInterrupt

    saver.save({"w": jnp.ones(2)}, {"step": 1})
    monkeypatch.setattr(saver._stage.work, "exception", interrupted)
    with pytest.raises(KeyboardInterrupt):
        saver.close()
    gate.set()
    saver._thread.shutdown()
    assert stored(tmp_path) == []


def test_damaged_checkpoints_do_not_count_among_those_kept(saver, tmp_path):
    tree = {"w": jnp.ones(2)}
    saver.save(tree, {"step": 1})
    saver.wait()
    for step in (2, 3, 9):
        (tmp_path / f"run/checkpoints/retrieval/{step}").mkdir()
    assert saver.restore(abstract(tree))[1] == {"step": 1}
    saver.save(tree, {"step": 4})
    saver.wait()
    assert stored(tmp_path) == ["1", "4"]


def test_a_large_tree_is_stored_in_small_files_and_read_a_few_arrays_at_a_time(
    saver, tmp_path, monkeypatch
):
    random, sizes = np.random.RandomState(0), []
    tree = {name: jnp.asarray(random.normal(size=(50, 100))) for name in "abcdef"}
    tree["half"] = tree["a"].astype(jnp.bfloat16)

    def restore(self, *arguments, restore=checkpoint_files.ocp.Checkpointer.restore, **options):
        found = restore(self, *arguments, **options)
        sizes.append(sum(getattr(leaf, "nbytes", 0) for leaf in found.values()))
        return found

    monkeypatch.setattr(checkpoint_files.ocp.Checkpointer, "restore", restore)
    monkeypatch.setattr(checkpoint_files, "_FILE_BYTES", 10_000)
    monkeypatch.setattr(checkpoint_files, "_READ_BYTES", 40_000)
    saver.save(tree, {"step": 1})
    found, _ = saver.restore(abstract(tree))
    assert all(
        found[name].dtype == x.dtype and (found[name] == x).all() for name, x in tree.items()
    )
    assert max(sizes) == 40_000 and sum(sizes) == 130_000
    assert max(path.stat().st_size for path in tmp_path.rglob("*")) < 20_000
    for other in (tree | {"new": tree["a"]}, {"a": tree["a"]}):
        with pytest.raises(UserError, match="does not fit this model"):
            saver.restore(abstract(other))
