"""Runs each file in examples/."""

import ast
import functools
import re
import runpy
import textwrap

import jax
import numpy as np
import pytest
from PIL import Image

import imagechat_jax

BAG_OF_WORDS = ["--config.model.encoder.layers=0", "--config.train.steps=40"]


def test_the_examples_are_short_and_use_public_names_only(examples):
    limits = {"gated_combiner": 30, "hard_negatives": 30, "sweep_combiners": 30}
    limits |= {"colour_task": 120, "plain_loop": 120}
    assert {path.stem for path in examples.glob("*.py")} == set(limits)
    for name, limit in limits.items():
        text = (examples / f"{name}.py").read_text()
        assert len(text.splitlines()) < limit
        assert not _private_names(text), name


def test_private_names_would_be_noticed():
    for line in (
        "from imagechat_jax.core import storage",
        "import imagechat_jax.registry",
        "from imagechat_jax import api",
        "import imagechat_jax; imagechat_jax.nn.layers",
        "from imagechat_jax import nn as layers; layers.losses",
        "task._decode",
    ):
        assert _private_names(line), line


def _private_names(text):
    nodes, imported, used = list(ast.walk(ast.parse(text))), {}, []
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {alias.asname or alias.name: start + alias.name for alias in node.names}
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    for node in attributes:
        first, _, rest = ast.unparse(node).partition("(")[0].partition(".")
        used += [f"{imported[first]}.{rest}"] if first in imported else []
    paths = [name.split(".") for name in (*imported.values(), *used)]
    private = [node.attr for node in attributes if node.attr.startswith("_")]
    return private + [path for path in paths if path[0] == "imagechat_jax" and _is_private(path)]


def _is_private(path):
    home = imagechat_jax
    for name in path[1:]:
        if name not in getattr(home, "__all__", [name]):
            return True
        home = getattr(home, name)
    return False


def test_the_gated_combiner_learns_and_chats(examples, imagechat, tmp_path, red_photo, forget):
    file, run = examples / "gated_combiner.py", tmp_path / "run"
    result = imagechat("train", f"--config={file}:smoke", f"--workdir={run}", *BAG_OF_WORDS)
    assert not result["valid"]["at_chance"]
    gates = imagechat_jax.load_model(run).only_part().params["combiner"]["Dense_0"]
    assert gates["kernel"].shape == (3 * 64, 3) and np.any(gates["bias"])
    forget()
    assert imagechat("chat", red_photo, f"--model={run}", f"--plugin={file}")["reply"]


def test_hard_negatives_learn(examples, imagechat, tmp_path):
    config = f"--config={examples}/hard_negatives.py:smoke"
    result = imagechat("train", config, f"--workdir={tmp_path}", *BAG_OF_WORDS)
    assert not result["valid"]["at_chance"]


def test_hard_negatives_count_only_the_hardest(examples):
    config = imagechat_jax.load_config(f"{examples}/hard_negatives.py:smoke")
    task = imagechat_jax.lookup("task", "hard_negatives")(config, {})
    contexts, replies = np.random.RandomState(0).normal(size=(2, 6, 4)).astype(np.float32)
    task.apply_in_training = lambda *_: ((contexts, replies), {})
    batch = {"reply_id": np.array([0, 1, 2, 2, 3, 4]), "mask": np.arange(6) < 5}
    every, _ = imagechat_jax.nn.in_batch_loss(contexts, replies, *batch.values())
    loss = functools.partial(task.loss, {}, batch, jax.random.key(0))
    assert loss().loss == pytest.approx(every)
    config.negatives = 1
    assert loss().loss < 0.95 * every


def test_the_colour_task_reads_a_folder_of_photos(examples, imagechat, colours, tmp_path):
    for folder, colour in (("red", "red"), ("blue", "blue"), ("green", "yellow")):
        (tmp_path / "test" / folder).mkdir(parents=True)
        Image.new("RGB", (20, 20), colour).save(tmp_path / "test" / folder / "1.jpg")
    flags = f"--plugin={examples}/colour_task.py", f"--model={colours}", f"--source={tmp_path}"
    assert imagechat("evaluate", *flags)["accuracy"] == pytest.approx(200 / 3)
    assert "no valid split" in imagechat("evaluate", *flags, "--split=valid", status=2)


@pytest.mark.slow
def test_the_sweep_compares_three_combiners(examples, imagechat, tmp_path):
    flags = f"--plugin={examples}/gated_combiner.py", f"--workdir={tmp_path}", "--seeds=3"
    config = f"--config={examples}/sweep_combiners.py:smoke"
    rows = imagechat("sweep", "run", config, *flags, *BAG_OF_WORDS)["rows"]
    assert {row["name"]: row["seeds"] for row in rows} == {"sum": 3, "attention": 3, "gated": 3}
    assert len({str(row["cells"]) for row in rows}) == 3


@pytest.mark.slow
def test_the_plain_loop_learns_to_write_replies(examples):
    main = runpy.run_path(str(examples / "plain_loop.py"))["main"]
    assert main(steps=60)["f1"] > main(steps=1)["f1"] + 15


@pytest.mark.slow
def test_the_tutorials_code_runs(examples, tmp_path, monkeypatch, red_photo):
    monkeypatch.chdir(tmp_path)
    page, names = (examples.parent / "docs/extending.md").read_text(), {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    config = names["config"]
    assert (config.task, config.backbone.name) == ("both_ways", "mean_colour")
    assert not imagechat_jax.train(config, "run")["valid"]["at_chance"]
    assert imagechat_jax.Chatbot("run").reply(red_photo).text


def test_the_docstring_of_decoding_shows_a_working_search():
    code = textwrap.dedent(imagechat_jax.decoding.__doc__.partition("Example:\n")[2])
    table = 10 * jax.numpy.eye(5)[np.array([0, 4, 0, 2, 3])]  # Start, 4, 3, end.
    exec(code, names := {"jax": jax, "decoding": imagechat_jax.decoding, "table": table})
    assert names["best"].tolist() == [4, 3]
