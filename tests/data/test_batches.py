"""Batches as hosts and devices get them. Hosts are simulated, and no model runs."""

import importlib
import threading
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh

from imagechat_jax.core import sharding
from imagechat_jax.data.examples import BatchSchedule, Examples, host_step, sharded_batches
from imagechat_jax.data.packing import Packing
from imagechat_jax.training.prediction import predict

SLICE = AbstractMesh((16,), (sharding.AXIS,))


@pytest.mark.parametrize(("size", "slices"), [(30, 1), (512, 1), (30, 3), (1024, 2)])
def test_the_shares_of_any_number_of_hosts_make_up_one_devices_batch(size, slices, monkeypatch):
    """Dropout goes by a token's place, so the loss would differ if any token moved."""
    lengths = np.random.RandomState(0).randint(1, 9, (2, 2 * size - 7))
    plan = BatchSchedule(lengths.shape[1], size, 2, seed=0, slices=slices)
    lengths[:, plan.rows(0)[: size // slices]] += 16  # The first slice overflows the usual rows.
    packing = Packing(dict(zip("ab", lengths, strict=True)), {"a": 24, "b": 24})
    examples = Examples({"number": np.arange(plan.examples)}, [packing])
    alone = [host_step(examples, plan, step, AbstractMesh((1,), ("data",))) for step in (0, 1)]
    assert len(alone[0]["a_indices"]) > len(alone[1]["a_indices"])
    for hosts in (1, 4, 16):
        monkeypatch.setattr(jax, "process_count", lambda hosts=hosts: hosts)
        for step, whole in enumerate(alone):
            shares = []
            for host in range(hosts):
                monkeypatch.setattr(jax, "process_index", lambda host=host: host)
                shares.append(host_step(examples, plan, step, SLICE))
            for name, expected in whole.items():
                joined = np.concatenate(np.stack([share[name] for share in shares]))
                assert len(joined) == sharding.round_up(len(expected), 16)
                np.testing.assert_array_equal(joined[: len(expected)], expected, name)
                padding = {"mask": False, "number": 0}.get(name, -1)
                assert (joined[len(expected) :] == padding).all()


def test_batches_are_placed_ahead_of_the_step_and_come_in_order(monkeypatch):
    placed = threading.Semaphore(0)

    def from_host_rows(*arguments, place=sharding.from_host_rows):
        assert threading.current_thread() is not threading.main_thread()
        placed.release()
        return place(*arguments)

    monkeypatch.setattr(sharding, "from_host_rows", from_host_rows)
    plan, examples = BatchSchedule(64, 8, 30, seed=0), Examples({"number": np.arange(64)})
    loader = sharded_batches(examples, plan, 5, sharding.make_mesh())
    first = next(loader)
    assert all(placed.acquire(timeout=30) for _ in range(3))
    found = [batch["number"].tolist() for batch in (first, *loader)]
    assert found == [plan.rows(step).tolist() for step in range(5, 30)]


def test_predict_reads_a_batch_before_it_waits_for_the_last(monkeypatch):
    events = []

    class Numbers:
        def __len__(self):
            return 11

        def __getitem__(self, rows):
            events.append("read")
            return rows

    def device_get(tree, get=jax.device_get):
        events.extend(["wait"] * len(jax.tree.leaves(tree)))
        return get(tree)

    monkeypatch.setattr(jax, "device_get", device_get)
    found = predict(lambda _, batch: 2 * batch["number"], {}, Examples({"number": Numbers()}), 4)
    assert found.tolist() == list(range(0, 22, 2))
    assert events == ["read", "read", "wait", "read", "wait", "wait"]


def test_each_slice_config_fills_16_devices(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks/speed")
    fill = importlib.import_module("fill")
    fill.made_up.write_dialogues(tmp_path, 600, ["train"])
    configs = fill.slice_configs(str(tmp_path))
    for name, config in configs.items():
        found = fill.shares(config, SLICE)
        assert found["batch"] == config.train.batch_size, name
        assert found["tokens"] >= found["emptiest"] > 0.8, name
    papers = configs["tpu_slice.py:generative"]
    papers.train.batch_size = 32
    assert fill.shares(papers, SLICE)["emptiest"] == 0
