"""The ways to register a plug-in, and what happens without it."""

import subprocess
import sys

import jax
import pytest

import imagechat_jax
from imagechat_jax import UserError, registry
from imagechat_jax.training import topologies

ALL_KINDS = """
import jax.numpy as jnp
from flax import linen as nn
import imagechat_jax

@imagechat_jax.register("task", "my_task")
class Mine(imagechat_jax.lookup("task", "retrieval")): ...

@imagechat_jax.register("combiner", "my_combiner")
class Largest(nn.Module):
    def __call__(self, vectors, present):
        return vectors.max(axis=1)

class Mean(nn.Module):
    def __call__(self, pixels):
        return {"pooled": jnp.mean(pixels / 255, axis=(1, 2))}

@imagechat_jax.register("encoder", "my_encoder")
class MeanColour(imagechat_jax.Backbone):
    view = imagechat_jax.View("whole", 8)

    def build(self):
        return Mean(), {}
"""


def test_a_notebook_cell_may_be_run_twice(examples, colours, red_photo):
    cell, notebook = (examples / "colour_task.py").read_text(), {"__name__": "__main__"}
    exec(cell, notebook)
    assert imagechat_jax.Chatbot(colours).reply(red_photo).text == "It looks red to me."
    exec(cell.replace("It looks", "It is"), notebook)
    assert imagechat_jax.Chatbot(colours).reply(red_photo).text == "It is red to me."


def test_plugin_takes_a_module(examples, colours, imagechat, monkeypatch):
    monkeypatch.syspath_prepend(examples)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    assert imagechat("evaluate", f"--model={colours}", "--plugin=colour_task")["accuracy"] > 90
    del sys.modules["colour_task"]


def test_a_plugin_that_fails_is_named_with_its_line(imagechat, tmp_path):
    (file := tmp_path / "broken.py").write_text("\n1 / 0\n")
    assert f"{file}, line 2: ZeroDivision" in imagechat("evaluate", f"--plugin={file}", status=2)
    assert "nowhere.py" in imagechat("evaluate", f"--plugin={tmp_path}/nowhere.py", status=2)


def _install(folder, monkeypatch, source):
    (about := folder / "my_plugin-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: my_plugin\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[imagechat_jax.plugins]\nmine = my_plugin\n")
    (folder / "my_plugin.py").write_text(source)
    monkeypatch.syspath_prepend(folder)


def test_an_installed_plugin_needs_no_flag(examples, colours, imagechat, tmp_path, monkeypatch):
    _install(tmp_path, monkeypatch, (examples / "colour_task.py").read_text())
    assert imagechat("evaluate", f"--model={colours}")["accuracy"] > 90
    del sys.modules["my_plugin"]


def test_a_broken_installed_plugin_spares_built_in_names(tmp_path, monkeypatch):
    _install(tmp_path, monkeypatch, "import a_module_that_is_absent")
    assert imagechat_jax.load_config("retrieval:smoke").task == "retrieval"
    with pytest.raises(UserError, match=r"plug-in mine .* failed to load.*a_module_that_is_absent"):
        imagechat_jax.lookup("task", "colours")


@pytest.mark.parametrize(
    "kind, name",
    [("task", "retrieval"), ("combiner", "sum"), ("preset", "generative"), ("preset", "finetune")],
)
def test_built_in_names_cannot_be_replaced(kind, name):
    before = imagechat_jax.lookup(kind, name)
    for value in (object, "my_package:Mine", imagechat_jax.lookup("combiner", "attention")):
        with pytest.raises(UserError, match="is built in"):
            imagechat_jax.register(kind, name)(value)
    assert imagechat_jax.lookup(kind, name) is before


def test_a_built_in_class_under_another_name_can_be_replaced():
    imagechat_jax.register("combiner", "mine")(imagechat_jax.lookup("combiner", "sum"))
    imagechat_jax.register("combiner", "mine")(object)
    assert imagechat_jax.lookup("combiner", "mine") is object


@pytest.mark.slow
@pytest.mark.parametrize("kind, name", [("preset", "finetune"), ("encoder", "toy")])
def test_built_in_names_are_kept_before_their_first_use(kind, name):
    code = f"import imagechat_jax; imagechat_jax.register({kind!r}, {name!r})(object)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "is built in" in done.stderr


def test_every_command_names_the_plugin_that_a_model_lacks(
    imagechat, smoke, scenes, retriever, red_photo, tmp_path, forget, monkeypatch
):
    from imagechat_jax.web import server

    monkeypatch.setattr(server, "running", lambda *_: pytest.fail("It began to serve."))
    monkeypatch.setattr(topologies, "devices", lambda _: jax.devices())
    exec(ALL_KINDS, {"__name__": "__main__"})
    changes = {"task": "my_task", "model.combiner": "my_combiner", "backbone.name": "my_encoder"}
    config = smoke("retrieval", {**changes, "train.steps": 1, "model.encoder.layers": 0})
    imagechat_jax.train(config, run := tmp_path / "run")
    model, data = f"--model={run}", f"--config.data.source={scenes}"
    commands = [
        ["chat", red_photo, model],
        ["chat", red_photo, f"--model={retriever}", f"--ranker={run}"],
        ["ask", red_photo, "--question=What?", model],
        ["narrate", red_photo, model],
        ["serve", "--port=0", model],
        ["evaluate", model],
        ["evaluate", f"--model={retriever}", f"--judge={run}"],
        ["index", model, f"--replies={scenes}"],
        ["study", "create", tmp_path / "study", "--kind=engagingness", f"--source={scenes}", model],
        ["train", f"--config=finetune:{run}", data, f"--workdir={tmp_path}/tuned"],
        ["compile", f"--config=finetune:{run}"],
    ]
    for kind in ("task", "combiner", "encoder"):
        forget()
        exec(ALL_KINDS, {"__name__": "__main__"})
        del registry._entries[kind][f"my_{kind}"]
        for argv in commands:
            message = imagechat(*argv, status=2)
            assert f"'my_{kind}'" in message and "--plugin" in message, (argv, message)
