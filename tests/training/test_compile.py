"""Compiling with the real TPU compiler. Nothing here runs on a TPU."""

import importlib.util
import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from imagechat_jax import registry
from imagechat_jax.core import configs
from imagechat_jax.core.sections import MINILM, SIGLIP, changed, pretrained_section
from imagechat_jax.errors import UserError
from imagechat_jax.training import compilation, topologies

HAS_LIBTPU = bool(importlib.util.find_spec("libtpu"))
needs_libtpu = pytest.mark.skipif(not HAS_LIBTPU, reason="needs `make test-tpu-compiler`")
without_libtpu = pytest.mark.skipif(HAS_LIBTPU, reason="the TPU compiler checks the same")

BAG_OF_WORDS = {"inputs.history": False, "inputs.photo": False}
CONFIGS = (
    "retrieval:smoke",
    "retrieval:best",
    "pretrain:smoke",
    "generative:smoke",
    "narrative:smoke",
    "vlm:smoke",
)


def test_the_compiled_configs_hold_every_task():
    found = {part.task for name in CONFIGS for part in configs.parts(configs.load(name)).values()}
    assert found == set(registry.names("task"))


def test_an_unknown_topology_is_refused():
    with pytest.raises(UserError, match="v5e-8"):
        compilation.report(configs.load("retrieval:smoke"), "v5e-7", 1000)


# The counts are those of the published checkpoints, less ResNet's classifier and BERT's pooler.
@pytest.mark.slow
@pytest.mark.parametrize(
    "backbone, count",
    [
        ("timm/resnet18.a1_in1k", 11_176_512),
        ("microsoft/resnet-50", 23_508_032),
        ("timm/resnet152.tv_in1k", 58_143_808),
        (SIGLIP, 92_884_224),
    ],
)
def test_stand_in_networks_have_the_real_ones_sizes(smoke, backbone, count):
    config = smoke("retrieval", {"backbone.name": backbone})
    config.sentences = pretrained_section(MINILM)
    task = registry.lookup("task", "retrieval").for_compiling(config, 100)
    for (_, variables), expected in (
        (task.backbone.network, count),
        (task.sentences.encoder.network, 22_565_376 - 2 * 384),  # Token types are folded in.
    ):
        assert sum(np.prod(x.shape) for x in jax.tree.leaves(variables["params"])) == expected


@pytest.mark.slow
@needs_libtpu
@pytest.mark.parametrize("name", CONFIGS)
def test_every_step_and_search_compiles_for_a_v5e_8(name):
    _check_report(name)


@pytest.mark.slow
@without_libtpu
@pytest.mark.parametrize("name", CONFIGS)
def test_without_libtpu_they_still_compile_for_8_virtual_cpus(name):
    _on_virtual_cpus(8, _check_report, name)


def _on_virtual_cpus(count, check, *arguments):
    """A process's device count is fixed when it starts, so the check runs in a new one."""
    env = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(count)}
    command = [sys.executable, __file__, check.__name__, *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def _check_report(name):
    result = compilation.report(configs.load(name), "v5e-8", 1000)
    parts = configs.parts(configs.load(name))
    searches = {f"{part} search" for part in parts.keys() & {"generative", "questions"}}
    assert result["devices"] == 8
    assert result["programs"].keys() >= {f"{part} step" for part in parts} | searches
    assert 0 < result["bytes_per_device"] < 2**30 and result["flops"] > 0


@pytest.mark.slow
@needs_libtpu
def test_the_command_needs_no_data(job):
    flags = ["--config.inputs.history=False", "--config.data.source=", "--topology=v5litepod-4"]
    (done,) = job(["compile", "--config=retrieval:small", *flags], processes=1)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["devices"] == 4 and result["bytes_per_device"] > 3 * 4 * 46_371 * 512


@pytest.mark.slow
@needs_libtpu
def test_memory_follows_the_sharding_on_a_slice_of_several_hosts():
    _check_sharded_memory()
    with pytest.raises(UserError, match="does not fit on a v5e-16"):
        _bag_of_words_report("data", 3_000_000)


@pytest.mark.slow
@without_libtpu
def test_without_libtpu_memory_follows_the_sharding_on_16_virtual_cpus():
    _on_virtual_cpus(16, _check_sharded_memory)


@pytest.mark.slow
def test_a_frozen_base_is_sharded_too_on_8_virtual_cpus():
    _on_virtual_cpus(8, _check_sharded_base)


def _check_sharded_base():
    def report(sharding):
        changes = {"train.sharding": sharding, "train.row_length": 128, "train.dtype": "float32"}
        return compilation.report(changed(configs.load("vlm:best"), changes), "v5e-8", 0)

    base = 4 * 409_252_800  # The 500M's decoder in float32.
    assert report("full")["bytes_per_device"] < base < report("data")["bytes_per_device"]


def _bag_of_words_report(sharding, words):
    config = changed(configs.load("retrieval:small"), {**BAG_OF_WORDS, "train.sharding": sharding})
    return compilation.report(config, "v5e-16", words)


def _check_sharded_memory():
    words, width = 100_000, 512
    copied, split = (_bag_of_words_report(sharding, words) for sharding in ("data", "full"))
    state = 3 * 4 * words * width  # The word table and Adam's two moments, in float32.
    assert copied["devices"] == 16 and state < copied["bytes_per_device"] < 2 * state
    assert state / 16 < split["bytes_per_device"] < state / 2
    assert split["flops"] > 3 * 2 * 500 * 500 * width  # The score matrix and its two gradients.


if __name__ == "__main__":
    topologies.devices = lambda _: jax.devices()
    globals()[sys.argv[1]](*sys.argv[2:])
