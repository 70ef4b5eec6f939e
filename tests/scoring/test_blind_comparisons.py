"""The scripts in benchmarks/companion, from a model's replies to the table."""

import importlib
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from imagechat_jax.metrics.records import Record
from imagechat_jax.scoring import results
from imagechat_jax.text.styles import STANDARD
from imagechat_jax.training.model_folder import ModelFolder

FOLDER = Path(__file__).parents[2] / "benchmarks/companion"
WORDS = {"companion": "Apple", "old": "Pear", "base": "Plum"}


class Fake(ModelFolder):
    def __init__(self, word, path):
        self.name, self.path, self.manifest, self.inference = word, path, {"": str(path / word)}, {}
        self.calls = 0

    def serve(self, **options):
        return self

    def replies(self, photo, style, history):
        self.calls += 1
        return [f"{self.name} number {len(history)}."]


def messages(split):
    return list(map(json.loads, (FOLDER / f"messages/{split}.jsonl").read_text().splitlines()))


@pytest.fixture
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    return SimpleNamespace(**{n: importlib.import_module(n) for n in ("talk", "sheets", "tally")})


@pytest.fixture
def data(tmp_path):
    photos = [f"coco/images/{talk['photo']}" for talk in messages("valid")]
    for name in (*photos, "coco/annotations/", "image_chat/yfcc_images/abc.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".jpg"):
            Image.new("RGB", (40, 30), "red").save(tmp_path / name)
    (tmp_path / "coco/annotations").mkdir()
    empty = {"images": [], "annotations": [], "categories": []}
    (tmp_path / "coco/annotations/instances_val2017.json").write_text(json.dumps(empty))
    dialog = [["Witty", "Quince one."], ["Sweet", "Quince two."], ["Witty", "Quince three."]]
    dialogues = [{"image_hash": name, "dialog": dialog} for name in ("abc", "def")]
    (tmp_path / "image_chat/valid.json").write_text(json.dumps(dialogues))
    return tmp_path


def label(folder, choose):
    """Labels pairs as a judge would, from the sheets alone."""
    text = "".join(path.read_text() for path in sorted(folder.glob("[0-9]*.txt")))
    firsts = re.findall(r"=== (\d+) ===.*?\nA: (\w+)", text, re.DOTALL)
    (folder / "labels.txt").write_text("".join(f"{n} {choose(int(n), a)}\n" for n, a in firsts))
    return [word for _, word in firsts]


def test_the_messages_for_tuning_and_testing_share_no_photo():
    valid, test = messages("valid"), messages("test")
    assert not {talk["photo"] for talk in valid} & {talk["photo"] for talk in test}
    assert {talk["style"] for talk in valid + test} <= set(STANDARD)


def test_a_repeated_talk_asks_the_model_nothing(scripts, data):
    model, sets = Fake("Apple", data), ["conversations", "turns"]
    talks = scripts.talk.run(model, data, data / "out", "valid", sets)
    assert talks[0]["replies"] == [f"Apple number {n}." for n in (0, 2, 4, 6, 8)]
    assert [talk["replies"] for talk in talks[12:]] == [[f"Apple number {n}."] for n in range(3)]
    calls = model.calls
    assert scripts.talk.run(model, data, data / "out", "valid", sets) == talks
    assert model.calls == calls > 0


def test_labels_find_their_systems_and_a_tie_is_half(scripts, data):
    run, sheets, photo = data / "run", data / "sheets", messages("valid")[0]["photo"]
    for system, word in WORDS.items():
        sets = ["conversations", "turns", "sad"]
        scripts.talk.run(Fake(word, data), data, run / system, "valid", sets)
        opener = Record("openers", photo, style="Witty", output=word, scores={"words": 1.0})
        results.write(run / system / "scores", results.Result(word, {"split": "valid"}, [opener]))
    names = ["conversations_1", "openers", "turns_2", "sad"]
    scripts.sheets.make(data, run, sheets, 7, [*names, "narratives_1"])
    assert {path.name for path in sheets.iterdir()} == set(names)
    shown = "".join(path.read_text() for path in sheets.rglob("*.txt"))
    assert not re.search(r"companion|\bbase\b|starter", shown)
    with pytest.raises(SystemExit, match="give 1 one label"):
        scripts.tally.join(run, sheets)

    def apple(number, first):
        return "tie" if number > 9 else "A" if first == "Apple" else "B"

    assert label(sheets / "conversations_1", apple).count("Apple") == 6
    label(sheets / "openers", apple)
    label(sheets / "turns_2", lambda number, first: "A" if first == "Quince" else "B")
    text = "".join(path.read_text() for path in sorted(sheets.glob("sad/0*.txt")))
    openers = enumerate(re.findall(r"([ABC]): (\w+) number 0", text))
    lines = [f"{n // 3 + 1}{x} {'cruel' if word == 'Pear' else 'kind'}" for n, (x, word) in openers]
    (sheets / "sad/labels.txt").write_text("\n".join(lines))
    items = scripts.tally.join(run, sheets)
    assert "Quince" not in json.dumps(items)
    table = "\n".join(scripts.tally.table(items))
    assert "conversations: companion against old | 9 won, 3 tied, 0 lost | 88% [" in table
    assert "openers: companion against old | 1 won" in table
    assert "turns: companion against people | 0 won, 0 tied, 1 lost | 0% [" in table
    assert "sad: old | 0 kind, 0 flat, 0 cheerful, 12 cruel" in table
    assert "sad: companion | 12 kind, 0 flat, 0 cheerful, 0 cruel | 100% [76, 100]" in table
