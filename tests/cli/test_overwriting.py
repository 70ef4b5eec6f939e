"""One rule for every output: see `imagechat_jax.core.outputs`."""

import contextlib
import importlib
import json
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
from absl import flags
from PIL import Image

from imagechat_jax import api
from imagechat_jax.cli import main
from imagechat_jax.core import outputs
from imagechat_jax.errors import UserError

FIXTURES = Path(__file__).parents[1] / "formats" / "v1"
MINE = b'[{"question_id": 1, "answer": "mine"}]\n'
TRAIN = "train --config=retrieval:smoke --workdir=out"
SWEEP = "sweep run --config=rows.py --workdir=out"
OLD_NARRATOR = f"--model={FIXTURES / 'narrative'}"
ANSWER = "--question=What? --answer=circle"

# For each flag that writes: a command, and the files that it would replace.
WRITING = {
    "evaluate --predictions": ("evaluate --model={generator} --predictions=out/a", ["a"]),
    "evaluate --output": (
        "evaluate --model={retriever} --output=out",
        ["scores.json", "records.jsonl", "report.html"],
    ),
    "ask --output": (f"ask photo.png {OLD_NARRATOR} --question=What? --output=out/a", ["a"]),
    "narrate --output": (f"narrate photo.png {OLD_NARRATOR} --output=out/a", ["a"]),
    "chat --output": ("chat photo.png --model={retriever} --output=out/a", ["a"]),
    "narrate --figure": (f"narrate photo.png {OLD_NARRATOR} --figure=out/a.png", ["a.png"]),
    "narrate --profile": (f"narrate photo.png {OLD_NARRATOR} {ANSWER} --profile=out/a", ["a"]),
    "train --workdir": (
        TRAIN,
        [
            *("metrics.jsonl", "run.json", "model.json", "retrieval.safetensors"),
            *("replies.index", "checkpoints/retrieval/100/weights"),
        ],
    ),
    "sweep --workdir": (SWEEP, ["sweep.json", "tables.md", "plot.png"]),
    "index --output": (
        "index --model={retriever} --replies=synthetic --output=out",
        ["model.json", "retrieval.safetensors", "replies.index"],
    ),
    "share --output": (
        "share own/net --model={retriever} --output=out",
        ["README.md", "replies.index", "notes.txt"],
    ),
    "study --figure": ("study report a.study --figure=out/a.png", ["a.png"]),
    "study --output": ("study export a.study --output=out", ["responses.csv"]),
    "study FILE": ("study create out/a --kind=dialogues --source=synthetic", ["a"]),
    "download DIR": ("download image_chat out --max_photos=0", ["dead_photos.json"]),
}
# These add files whose names are digests, and replace none.
ADDING = {"cache_dir", "download --images"}
# These are read before they are written, which test_chat_command.py checks.
UPDATING = {"chat --profile", "chat --talk"}
# Flags that take text and write nothing. Numbers and switches name no file.
READING = {
    *("profile --add", "profile --forget"),
    *("share --evaluation", "share --data", "share --terms", "share --license", "share --base"),
    "serve --cors",
    "selftest --systems",
    *("rows", "styled", "pope", "phrases", "answers"),
    *("answer", "archive_url", "backbone", "baseline", "baselines", "config", "coordinator"),
    "cors",
    *("history", "host", "image_mode", "images", "judge", "kind", "missing_photos", "model"),
    *("narratives", "parts", "photo_url", "question", "ranker", "replies", "shuffle", "source"),
    *(
        "split",
        "splits",
        "style",
        "styles",
        "topology",
        "precision",
        "convert --to",
        "subjects",
        "study --predictions",
        "decoding.method",
    ),
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (64, 64), "red").save("photo.png")


def restore_study(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript((FIXTURES.parent / "study_v1.sql").read_text())


def contents(folder):
    return {p: p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def test_every_flag_is_known_to_write_or_not():
    unknown = []
    for command in main.COMMANDS:
        values = flags.FlagValues()
        importlib.import_module(f"imagechat_jax.cli.{command}").define(values, [command])
        for name in values:
            names = {name, f"{command} --{name}"}
            is_text = values[name].flag_type() not in ("bool", "int", "float")
            if is_text and not names & {*WRITING, *ADDING, *UPDATING, *READING}:
                unknown.append(f"{command} --{name}")
        if command == "convert" or any(flag.startswith(f"{command} ") for flag in WRITING):
            assert "overwrite" in values, command
    assert not unknown, "List each in WRITING, with a case, or in READING."


@pytest.mark.parametrize(
    ("flag", "name"), [(flag, name) for flag, (_, names) in WRITING.items() for name in names]
)
def test_a_users_file_is_refused_and_nothing_is_written(
    flag, name, imagechat, request, monkeypatch
):
    command = WRITING[flag][0]
    models = {m: request.getfixturevalue(m) for m in ("retriever", "generator") if m in command}
    Path("rows.py").write_text(
        "import imagechat_jax as i\n"
        "get_config = lambda: i.load_config('retrieval:smoke')\n"
        "sweep = lambda config: [i.SweepRow('a', {})]\n"
    )
    restore_study("a.study")
    (path := Path("out", name)).parent.mkdir(parents=True)
    path.write_bytes(MINE)
    monkeypatch.delattr("imagechat_jax.data.archives.fetch")  # A miss must not reach a host.
    message = imagechat(*command.format(**models).split(), status=2)
    # A profile is read as well, so not even --overwrite replaces it.
    assert ("not an imagechat profile" if "profile" in flag else "--overwrite") in message
    assert contents("out") == {path: MINE}


def test_predictions_replace_only_unchanged_predictions(generator):
    def evaluate(**options):
        api.evaluate(generator, limit=2, predictions="a.jsonl", **options)
        return [json.loads(line) for line in Path("a.jsonl").read_text().splitlines()]

    first = evaluate()
    assert len(first) == 2 and evaluate() == first
    Path("a.jsonl").write_text(Path("a.jsonl").read_text().replace('"reply": "', '"reply": "My '))
    with pytest.raises(UserError, match="--overwrite"):
        evaluate()
    assert evaluate(overwrite=True) == first


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("name", ["model/model.json", "data/test.json", "data/images/test_000.png"])
def test_an_input_is_never_replaced(generator, scenes, name, link):
    shutil.copytree(generator, "model", ignore=shutil.ignore_patterns("checkpoints"))
    shutil.copytree(scenes, "data")
    before, target = Path(name).read_bytes(), f"data/../{name}"
    if link:
        link(name, target := "link")
    with pytest.raises(UserError, match="inputs"):
        api.evaluate("model", "data", predictions=target, overwrite=True)
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_figure_replaces_only_a_figure_of_its_kind(imagechat, narrative_model, suffix):
    def narrate(photo, *more, status=0):
        argv = photo, f"--model={narrative_model}", f"--figure=a.{suffix}", *more
        return imagechat("narrate", *argv, status=status)

    narrate("photo.png")
    narrate("photo.png")
    with Image.open(f"a.{suffix}") as figure:
        assert figure.convert("L").width == 672
    assert "inputs" in narrate(f"a.{suffix}", "--overwrite", status=2)
    with pytest.raises(UserError, match="--overwrite"):
        outputs.check_file(f"a.{suffix}", "study figure")


@pytest.mark.parametrize(
    ("name", "message"),
    [(".", "a folder"), (os.devnull, "a device"), ("gs://b/a", "URL"), ("photo.png/a", "folder")],
)
def test_what_cannot_be_written_is_refused_first(name, message):
    with pytest.raises(UserError, match=message):
        outputs.check_file(name, "predictions", overwrite=True)


def test_overwrite_clears_only_what_a_run_writes(retriever):
    shutil.copytree(retriever, "out")
    for name in ("metrics.jsonl", "notes.txt"):
        Path("out", name).write_bytes(MINE)
    with pytest.raises(UserError, match=r"holds metrics\.jsonl, which"):
        api.train("retrieval:smoke", "out")
    assert api.train("retrieval:smoke", "out", overwrite=True)["resumed_from"] > 0
    assert [p.name for p, content in contents("out").items() if content == MINE] == ["notes.txt"]


def test_overwrite_spares_a_parent_model_among_the_checkpoints(retriever, smoke):
    parent = shutil.copytree(retriever, "out/checkpoints/retrieval/parent")
    with pytest.raises(UserError, match="inputs"):
        api.train(smoke("retrieval", {"init.model": parent}), "out", overwrite=True)
    assert Path(parent, "model.json").exists()


def test_a_sweep_spares_a_users_plot(imagechat):
    shutil.copytree(FIXTURES / "sweep", "out")
    for _ in range(2):
        imagechat("sweep", "collect", "--workdir=out")
    shutil.copy("photo.png", "out/plot.png")
    assert "holds plot.png" in imagechat("sweep", "collect", "--workdir=out", status=2)
    imagechat("sweep", "collect", "--workdir=out", "--overwrite")
    assert Image.open("out/plot.png").width > 64


def test_overwrite_exports_beside_other_files_but_not_over_the_study(imagechat):
    os.mkdir("out")
    restore_study(study := "out/a.study")
    Path("out/responses.csv").write_bytes(MINE)
    found = imagechat("study", "export", study, "--output=out", "--overwrite", "--automated")
    assert {"a.study", "export.json"} <= set(found["files"])
    assert MINE not in contents("out").values()
    os.replace(study, study := "out/responses.csv")
    argv = "study", "export", study, "--output=out", "--overwrite", "--automated"
    assert "inputs" in imagechat(*argv, status=2)
