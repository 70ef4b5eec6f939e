import os
import subprocess
import sys

import pytest

from imagechat_jax import api
from imagechat_jax.cli import common, main

TRAIN = "train --workdir={tmp}/run --config=retrieval:smoke"
MISTAKES = {
    "fly": "no command 'fly'",
    "train --workdir={tmp}": "--config is needed",
    "train --config=retrieval:smoke": "--workdir is needed",
    "train --config=retrieval:huge": "no variant 'huge'",
    "train --config=nothing.py": "neither a .py file",
    "train --config={tmp}/broken.py": "broken.py, line 2",
    "train --config={tmp}/plain.py:variant": "plain.py",
    "train --config=retrieval:small --workdir={tmp}": "--config.data.source=FOLDER",
    f"{TRAIN} --config.train.step=5": "Nearest: train.steps",
    f"{TRAIN} --config.train.steps=many": "--config.train.steps=many",
    f"{TRAIN} --config.train.batch_size=0": "above 0",
    f"{TRAIN} --config.train.learning_rate=nan": "finite",
    f"{TRAIN} --config.seed=99999999999": "config.seed",
    f"{TRAIN} --config.model.combiner=mix": "Known: attention, ",
    f"{TRAIN} --config.model.encoder.heads=7": "divide the width",
    f"{TRAIN} --config.model.combiner=attention --config.model.attention.heads=7": "divide",
    f"{TRAIN} --config.data.source={{tmp}}/absent": "absent is not a folder",
    f"{TRAIN} --config.init.model={{generator}}": "is a generative model",
    "evaluate --model=~nobody_here/run": "does not exist",
    "train --config=retrieval:smoke --workdir={tmp}/plain.py": "is a file",
    "evaluate --model={tmp}": "no finished model",
    "evaluate --model={retriever} --split=dev": "no dev split",
    "evaluate --model={retriever} --shuffle=colour": "photo, style or history",
    "evaluate --model={retriever} --decoding.width=3": "takes no --decoding",
    "evaluate --model={generator} --judge={generator}": "must be a retrieval model",
    "evaluate --model={generator} --decoding.top_p=2": "top_p",
    "evaluate --model={generator} --predictions={tmp}": "is a folder",
    "evaluate --modle=x": "Did you mean: model",
    "index --model={retriever} --replies={tmp}/absent.txt": "absent.txt",
    "index --model={generator} --replies=synthetic": "Give a retrieval model",
    "chat --model={retriever}": "PHOTO is missing",
    "chat {tmp}/absent.jpg --model={retriever}": "Cannot open",
    "chat {tmp}/plain.py --model={retriever}": "not an image",
    "chat {photo} --model={retriever} --history=two words": "Quote text",
    "chat {photo} --model={generator} --decoding.seed=99999999999999999999": "seed",
}


@pytest.fixture
def photo(scenes):
    return scenes / "images/test_000.png"


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_exits_with_2_and_says_what_to_do(
    command, imagechat, retriever, generator, photo, tmp_path
):
    (tmp_path / "broken.py").write_text("def get_config():\n    return undefined\n")
    (tmp_path / "plain.py").write_text("def get_config():\n    pass\n")
    places = {"tmp": tmp_path, "retriever": retriever, "generator": generator, "photo": photo}
    message = imagechat(*(word.format(**places) for word in command.split()), status=2)
    assert MISTAKES[command] in message and "Traceback" not in message


@pytest.mark.parametrize("command", main.COMMANDS)
def test_each_command_has_help(command, capsys):
    assert main.run([command, "--help"]) == 0
    assert capsys.readouterr().out.startswith(f"Usage: imagechat {command}")


def test_flags_change_the_fields_of_a_config_file(imagechat, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "import imagechat_jax\n"
        "def get_config(seed):\n"
        "    print('Loading...')\n"
        "    config = imagechat_jax.load_config('retrieval:smoke')\n"
        "    config.seed = int(seed)\n"
        "    return config\n"
    )

    def train(config, workdir, overwrite):
        print("Training...")
        return {"step": 0, "loss": 0.0, "best_step": 0, "valid": None, **config.to_dict()}

    monkeypatch.setattr(api, "train", train)
    found = imagechat(
        *("train", "--config.train.steps", "5", "--config", f"{tmp_path}/mine.py:7", "--workdir=x"),
        *("--config.inputs.photo=False", "--noconfig.inputs.style", "--config.train.epochs=3"),
    )
    assert (found["seed"], found["train"]["steps"], found["train"]["epochs"]) == (7, 5, 3)
    assert found["inputs"] == {"photo": False, "style": False, "history": True}


def test_scores_print_as_a_table(retriever, capsys):
    assert main.run(["evaluate", f"--model={retriever}"]) == 0
    header, *rows = capsys.readouterr().out.splitlines()
    assert header.split()[:3] == ["examples", "r@1", "r@5"]
    assert {"all", "turn 3", "word overlap"} <= {row.split("  ")[0] for row in rows}


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_chat_goes_on_at_a_terminal_and_survives_a_refused_turn(retriever, photo, monkeypatch):
    typed, prompts = iter(["My uncle likes it.", "a" * 10_001, "Why?", ""]), []
    monkeypatch.setattr(common, "ask", lambda prompt: prompts.append(prompt) or next(typed))
    ours, theirs = os.openpty()
    with open(ours) as screen, open(theirs, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", terminal)
        patch.setattr(sys, "stdout", terminal)
        assert main.run(["chat", str(photo), f"--model={retriever}", "--style=Witty"]) == 0
        print("The end", flush=True)
        shown = list(iter(screen.readline, "The end\n"))
    assert len(prompts) == 4 and len({line for line in shown if line.startswith("Witty: ")}) == 3


def test_importing_the_package_and_loading_a_config_import_no_jax():
    code = "import sys, imagechat_jax as x; x.load_config('retrieval'); print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
