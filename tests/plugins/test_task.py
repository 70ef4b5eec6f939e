"""What a plug-in task gets with no further code."""

import json
import os
import runpy
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
import requests

import imagechat_jax
from imagechat_jax import NewDefault, UserError
from imagechat_jax.training import topologies

SWEEP = """
from imagechat_jax import load_config

def get_config():
    return load_config("colours")

def sweep(config):
    yield from ({"model.width": width} for width in (4, 16))
"""


@pytest.fixture
def plugin(examples):
    return f"--plugin={examples}/colour_task.py"


@pytest.fixture
def base(examples):
    """The colour task's class, registered."""
    return runpy.run_path(str(examples / "colour_task.py"))["Colours"]


@pytest.fixture
def interrupt(base, monkeypatch):
    """Begins a run, and stops it at its first validation, which follows a checkpoint."""

    def stop(*_):
        raise KeyboardInterrupt

    def begin(workdir):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(base, "validate", stop)
            imagechat_jax.train(_config(), workdir)

    return begin


def _config():
    config = imagechat_jax.load_config("colours")
    config.train.update(checkpoint_every=25, eval_every=30)
    return config


def _weights(folder):
    params = imagechat_jax.load_model(folder).only_part().params
    return np.concatenate(jax.tree.leaves(params), axis=None)


def test_evaluate(imagechat, plugin, colours):
    scores = imagechat("evaluate", plugin, f"--model={colours}")
    assert scores["examples"] == 90 and scores["accuracy"] > 90
    assert imagechat("evaluate", plugin, f"--model={colours}", "--limit=7")["examples"] == 7
    refused = imagechat("evaluate", plugin, f"--model={colours}", "--shuffle=photo", status=2)
    assert "takes no --shuffle" in refused


def test_the_commands_print_its_scores(plugin, colours, capsys):
    from imagechat_jax.cli import main

    for argv in (
        ["evaluate", f"--model={colours}"],
        ["train", "--config=colours", f"--workdir={colours}"],
    ):
        assert main.run([*argv, plugin]) == 0
        assert "accuracy" in capsys.readouterr().out


def test_chat(imagechat, plugin, colours, red_photo):
    chat = "chat", red_photo, plugin, f"--model={colours}"
    first = imagechat(*chat)
    assert first["reply"] == "It looks red to me."
    assert imagechat(*chat, f"--history={first['reply']}")["reply"] == first["alternatives"][0]


def test_the_page_and_its_api(colours, base, red_photo):
    from imagechat_jax.core import network
    from imagechat_jax.web import server
    from imagechat_jax.web.service import Service

    with server.running(Service([colours]), network.listen()) as url, requests.Session() as client:
        client.trust_env = False  # No proxy.
        assert client.get(url).ok
        assert list(client.get(f"{url}/api/models").json()["chat"]) == ["colours"]
        said = client.post(f"{url}/api/chat", files={"photo": red_photo.read_bytes()})
        assert said.json()["reply"] == "It looks red to me."


def test_a_model_that_lacks_an_ability_says_what_it_can_do(imagechat, plugin, colours, red_photo):
    flags = plugin, f"--model={colours}"
    for argv in (["narrate", red_photo], ["ask", red_photo, "--question=What?"]):
        refused = imagechat(*argv, *flags, status=2)
        assert "cannot narrate or answer questions. It can chat." in refused
    refused = imagechat("chat", red_photo, *flags, f"--ranker={colours}", status=2)
    assert "cannot rank replies. It can chat." in refused


def test_a_model_with_no_ability_says_so(colours, base, monkeypatch):
    monkeypatch.delattr(base, "serve")
    with pytest.raises(UserError, match=r"cannot chat\. It can only be evaluated"):
        imagechat_jax.Chatbot(colours)


def test_compile(imagechat, plugin, monkeypatch):
    """With the CPU's compiler in place of the TPU's."""
    monkeypatch.setattr(topologies, "devices", lambda _: jax.devices())
    programs = imagechat("compile", plugin, "--config=colours")["programs"]
    assert programs["colours step"]["flops"] > 32 * 64 * 3 * 16


def test_resuming(interrupt, tmp_path):
    whole = imagechat_jax.train(_config(), tmp_path / "whole")
    interrupt(tmp_path / "cut")
    assert imagechat_jax.train(_config(), tmp_path / "cut") == {**whole, "resumed_from": 25}
    np.testing.assert_array_equal(_weights(tmp_path / "cut"), _weights(tmp_path / "whole"))


def test_resuming_on_changed_data_is_refused(interrupt, base, tmp_path):
    interrupt(tmp_path)

    @imagechat_jax.register("task", "colours")
    class Relabelled(base):
        def examples(self, split, data):
            examples = super().examples(split, data)
            examples.columns["label"][-1] ^= 1
            return examples

    with pytest.raises(UserError, match="data in synthetic has changed"):
        imagechat_jax.train(_config(), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("sharding", ["data", "full"])
def test_eight_devices_train_as_one_does(colours, base, plugin, tmp_path, sharding):
    argv = ["train", plugin, "--config=colours", f"--config.train.sharding={sharding}", "--json"]
    code = "import jax; assert jax.device_count() == 8; import imagechat_jax.__main__"
    done = subprocess.run(
        [sys.executable, "-c", code, *argv, f"--workdir={tmp_path}"],
        env={**os.environ, "JAX_NUM_CPU_DEVICES": "8"},
        stdout=subprocess.PIPE,
        check=True,
    )
    alone = imagechat_jax.train("colours", colours)
    assert json.loads(done.stdout)["loss"] == pytest.approx(alone["loss"], rel=1e-3)
    np.testing.assert_allclose(_weights(tmp_path), _weights(colours), atol=1e-3)


def test_its_own_fields_may_be_negative(base, tmp_path):
    config = imagechat_jax.load_config("colours").unlock()
    config.model.update(offset=-1.5, dropout=-1, optimizer="lion")
    assert imagechat_jax.train(config, tmp_path)["step"] == 60
    config.train.learning_rate = -1.0
    with pytest.raises(UserError, match=r"train\.learning_rate is -1\.0"):
        imagechat_jax.train(config, tmp_path)


def _grow(base):
    """Registers a later version, with two more fields. Returns the configs that it is given."""
    seen, earlier = [], imagechat_jax.lookup("preset", "colours")

    @imagechat_jax.register("task", "colours")
    class Grown(base):
        added_fields = {"model.blur": 0, "model.smoothing": NewDefault(was=0.0, now=0.1)}  # noqa: RUF012

        def build_module(self):
            seen.append((self.config.model.blur, self.config.model.smoothing))
            return super().build_module()

    @imagechat_jax.register("preset", "colours")
    def get_config():
        config = earlier()
        config.model.update(blur=0, smoothing=0.1)
        return config

    return seen


def test_a_task_that_gains_fields_opens_and_resumes_its_runs(colours, base, interrupt, tmp_path):
    interrupt(tmp_path / "cut")
    shutil.copytree(colours, tmp_path / "done")
    seen = _grow(base)
    assert imagechat_jax.evaluate(colours)["accuracy"] > 90
    assert imagechat_jax.train(_config(), tmp_path / "cut")["resumed_from"] == 25
    assert imagechat_jax.train("colours", tmp_path / "done")["resumed_from"] == 60
    assert set(seen) == {(0, 0.0)}
    imagechat_jax.train(_config(), tmp_path / "new")
    assert seen[-1] == (0, 0.1)
    (config := _config()).model.blur = 1
    with pytest.raises(UserError, match=r"model\.blur: 0 -> 1"):
        imagechat_jax.train(config, tmp_path / "cut")


def test_a_sweep_runs_and_outlasts_added_fields(imagechat, base, tmp_path):
    (tmp_path / "widths.py").write_text(SWEEP)
    sweep = "sweep", "run", f"--config={tmp_path}/widths.py", f"--workdir={tmp_path}/sweep"
    rows = imagechat(*sweep)["rows"]
    assert [row["seeds"] for row in rows] == [1, 1]
    assert "accuracy" in (tmp_path / "sweep/tables.md").read_text()
    seen = _grow(base)
    assert imagechat(*sweep)["rows"] == rows
    assert not seen and len(list((tmp_path / "sweep/runs").iterdir())) == 2


def test_a_loaded_model_is_a_plain_flax_module_and_its_parameters(colours, base):
    part = imagechat_jax.load_model(colours).only_part()
    test = part.task.examples("test", part.task.config.data)
    logits = part.module.apply({"params": part.params}, test.columns)
    assert np.mean(logits.argmax(axis=1) == test.columns["label"]) > 0.9
