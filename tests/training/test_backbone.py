"""A backbone that trains along from pixels, and its batch statistics."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from imagechat_jax.core import sharding
from imagechat_jax.nn.layers import PhotoEncoder
from imagechat_jax.pretrained.resnet import ResNet
from imagechat_jax.training.model_folder import ModelFolder

ENCODER = PhotoEncoder(
    4, batch_norm=False, backbone=ResNet((1, 1, 1), stem=4), backbone_statistics=True
)


def photos(count):
    pixels = np.random.RandomState(0).randint(256, size=(count, 32, 32, 3), dtype=np.uint8)
    # Each photo has its own brightness, so that no device's statistics are the batch's.
    pixels = (pixels * np.linspace(0.1, 1, count)[:, None, None, None]).astype(np.uint8)
    return {"photo": pixels, "has_photo": np.ones(count, bool), "mask": np.ones(count, bool)}


def drawn():
    shapes = jax.eval_shape(ENCODER.init, jax.random.key(0), photos(2))
    random = np.random.RandomState(0)
    return jax.tree.map(lambda x: random.uniform(-1, 1, x.shape).astype(x.dtype), shapes)


@jax.jit
def gradients_and_statistics(variables, batch):
    def loss(params):
        options = {"rngs": {"dropout": jax.random.key(0)}, "mutable": ["batch_stats"]}
        output, updated = ENCODER.apply({**variables, "params": params}, batch, **options)
        return (output**2 * batch["mask"][:, None]).sum(), updated["batch_stats"]

    return jax.grad(loss, has_aux=True)(variables["params"])


def check_8_devices():
    """Five real photos, spread over 8 devices among missing ones and padding."""
    variables, batch, mesh = drawn(), photos(16), sharding.make_mesh()
    batch["has_photo"][[1, 4, 5]], batch["mask"][8:] = False, False
    real = {name: rows[batch["has_photo"] & batch["mask"]] for name, rows in batch.items()}
    assert mesh.size == 8 and len(real["photo"]) == 5
    found = gradients_and_statistics(variables, sharding.from_host_rows(batch, mesh))
    for ours, plain in zip(found, gradients_and_statistics(variables, real), strict=True):
        ours, plain = (np.concatenate(jax.tree.leaves(tree), axis=None) for tree in (ours, plain))
        np.testing.assert_allclose(ours, plain, atol=1e-4 * np.abs(plain).max())

    # The first layer's running statistics, by PyTorch's rule and in NumPy.
    x = (real["photo"] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = np.pad(x, ((0, 0), (3, 3), (3, 3), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(x, (7, 7), (1, 2))[:, ::2, ::2]
    kernel = variables["params"]["backbone"]["stem"]["conv"]["kernel"]
    cells = np.einsum("bhwcyx,yxcd->bhwd", windows, kernel).reshape(-1, 4)
    old, new = (stats["backbone"]["stem"]["norm"] for stats in (variables["batch_stats"], found[1]))
    for name, value in {"mean": cells.mean(0), "var": cells.var(0, ddof=1)}.items():
        np.testing.assert_allclose(new[name], 0.9 * old[name] + 0.1 * value, rtol=1e-4)

    batch["has_photo"][:] = False
    variables["batch_stats"] = jax.tree.map(np.abs, variables["batch_stats"])
    gradients, kept = gradients_and_statistics(variables, sharding.from_host_rows(batch, mesh))
    assert not any(np.asarray(gradient).any() for gradient in jax.tree.leaves(gradients))
    np.testing.assert_equal(jax.device_get(kept), variables["batch_stats"])


def test_statistics_span_all_devices_and_leave_out_padding_and_missing_photos():
    env = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    done = subprocess.run([sys.executable, __file__], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("tuning", ["full", "weights"])
def test_a_backbone_trains_along_and_then_chats(
    train, smoke, own_data, scene_records, scenes, imagechat, tmp_path, tuning
):
    source = str(own_data(train=scene_records("valid")[:2]))
    changes = {"data.source": source, "backbone.tuning": tuning, "train.steps": 1}
    train(changes | {"index_replies": 6})
    part = ModelFolder(tmp_path / "run").only_part()

    def moved(collection, *path):
        before = part.task.backbone.network[1][collection]["stem"]
        after = part.variables[collection]["photo_encoder"]["backbone"]["stem"]
        return np.abs(after[path[0]][path[1]] - before[path[0]][path[1]]).max()

    # Adam's first step moves a weight by the learning rate.
    settings = smoke("retrieval").train
    rate = settings.learning_rate * settings.pretrained_rate
    assert moved("params", "conv", "kernel") == pytest.approx(rate, rel=0.01)
    assert (moved("batch_stats", "norm", "mean") > 0) == (tuning == "full")
    photo, model = scenes / "images/test_000.png", f"--model={tmp_path / 'run'}"
    assert imagechat("chat", photo, "--style=Witty", model)["reply"]


if __name__ == "__main__":
    check_8_devices()
