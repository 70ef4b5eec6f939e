"""One training step on 1 and on 8 virtual devices, which need a process of their own."""

import os
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest

from imagechat_jax import registry
from imagechat_jax.core import configs, sharding
from imagechat_jax.core.sections import changed
from imagechat_jax.data.examples import BatchSchedule
from imagechat_jax.training import step as steps

# Dropout by row stays on. Dropout by token is off, since packing moves the tokens.
CHANGES = {
    "retrieval": {"model.word_dropout": 0.0, "model.style_batch_norm": True},
    "generative": {"model.context_dropout": 0.2, "model.copy": True},
}
NO_TOKEN_DROPOUT = {f"model.encoder.{kind}dropout": 0.0 for kind in ("", "attention_", "relu_")}


def results(name, devices, pack, fully_sharded):
    """Returns the loss and changes of state on a batch of 500, and on the short last one."""
    changes = {**CHANGES[name], **NO_TOKEN_DROPOUT, "train.pack": pack, "model.photo_dropout": 0.2}
    config = changed(configs.load(f"{name}:smoke"), changes)
    task = registry.lookup("task", name).prepare(config, None)
    examples, mesh = task.examples("train", config.data), sharding.make_mesh(devices)
    optimizer, random = optax.sgd(1.0), np.random.RandomState(0)  # The change is the gradient.
    shapes = jax.eval_shape(task.module.init, jax.random.key(0), task.blank_batch(2))
    variables = jax.tree.map(lambda x: random.normal(0, 0.3, x.shape).astype(x.dtype), shapes)
    start = steps.new_state(variables, optimizer)
    placed = sharding.for_state(start, mesh, fully_sharded)
    assert fully_sharded == any(not s.is_fully_replicated for s in jax.tree.leaves(placed))
    step, plan = (
        steps.make_step(task, optimizer, placed, mesh),
        BatchSchedule(len(examples), 500, 2, 0),
    )
    assert len(plan.rows(1)) % 8 and len(plan.rows(1)) < 500
    found = []
    for number in range(2):
        batch = sharding.from_host_rows(examples.host_batch(plan.rows(number), 500, mesh), mesh)
        state, metrics = step(sharding.to_devices(start, placed), {}, batch)
        moved = jax.tree.map(np.subtract, variables, sharding.to_host(state.variables))
        found.append(np.array(metrics["loss"]))
        found += [np.concatenate(jax.tree.leaves(tree), axis=None) for tree in moved.values()]
    return found


def compare(name, *kinds):
    assert jax.device_count() == 8
    expected = results(name, jax.devices()[:1], pack=False, fully_sharded=False)
    for kind in kinds:
        found = results(name, jax.devices(), pack=True, fully_sharded=kind == "full")
        for ours, plain in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, plain, atol=1e-4 * np.abs(plain).max(), err_msg=kind)


@pytest.mark.parametrize("name", ["retrieval", pytest.param("generative", marks=pytest.mark.slow)])
def test_packing_changes_loss_and_gradients_by_under_1e_5(name):
    packed, plain = (results(name, jax.devices()[:1], pack, False) for pack in (True, False))
    for ours, expected in zip(packed, plain, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    "case",
    [
        "retrieval data",
        pytest.param("retrieval full", marks=pytest.mark.slow),
        pytest.param("generative data full", marks=pytest.mark.slow),
    ],
)
def test_a_packed_batch_of_500_on_8_devices_equals_an_unpacked_one_on_1(case):
    env = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    command = [sys.executable, __file__, *case.split()]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    compare(*sys.argv[1:])
