import csv
import itertools
import json
import sqlite3
import subprocess
import sys

import pytest

from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.dialogues import DialogueFolder, read_dialogue_file
from imagechat_jax.data.problems import refuse
from imagechat_jax.studies import assignment as desks
from imagechat_jax.studies.store import Study


@pytest.fixture
def export(imagechat, tmp_path):
    def run(path, *flags, status=0):
        folder = tmp_path / "export"
        result = imagechat("study", "export", path, f"--output={folder}", *flags, status=status)
        return result if status else folder

    return run


def _records(folder, kind):
    """Reads an export as `train` does. Every photo must be found."""
    data = AnnotatedFolder(str(folder))
    assert {source.kind for source in data.sources} == {kind}
    records = {source.split: list(source.parse(refuse)) for source in data.sources}
    assert all(data.find_photos([x["photo"] for split in records.values() for x in split]))
    return records


def test_dialogues_are_read_back_in_splits(create, finish, export):
    path, count = create("dialogues", "--styles=Calm,Rude", photos=10), itertools.count()
    finish(path, lambda card, field: f"Line “{next(count) // 10}”\u2028🙂\nEnd")
    data = DialogueFolder(str(export(path)))
    splits = {split: list(read_dialogue_file(data.file(split))) for split in data.splits}
    assert {split: len(own) for split, own in splits.items()} == {"train": 8, "valid": 1, "test": 1}
    for dialogue in itertools.chain(*splits.values()):
        assert dialogue.texts == tuple(f"Line “{n}”\u2028🙂\nEnd" for n in range(3))
        assert dialogue.styles[0] == dialogue.styles[2] != dialogue.styles[1]
        assert data.find_photos([dialogue.photo])[0]


def test_a_late_turn_becomes_a_dialogue_of_its_own(create, take_part, export, monkeypatch):
    path = create("dialogues", "--turns=2", photos=1)
    take_part(path, lambda card, field: "Hello")
    desk = desks.Assignments(Study(path))
    code = desk.join(True)
    screen = desk.current(code)["screen"]
    monkeypatch.setattr(desks, "HELD_SECONDS", 0)
    take_part(path, lambda card, field: "Prompt")
    desk.answer(code, screen["id"], ["Late"])
    found = [dialogue.texts for dialogue in read_dialogue_file(export(path) / "train.jsonl")]
    assert found == [("Hello", "Prompt"), ("Hello", "Late")]


def test_choices_share_no_user_or_photo_between_splits(create, finish, export):
    path = create("choices", "--per_rater=2", photos=10)
    finish(path, lambda card, field: "a kite")
    splits = _records(export(path), "choices")
    assert {split: len(own) for split, own in splits.items()} == {"train": 24, "valid": 6}
    for key in ("user", "photo"):
        assert not {x[key] for x in splits["train"]} & {x[key] for x in splits["valid"]}
    first = splits["train"][0]
    assert (first["answer"], sorted(first["choices"])) == ("a kite", ["boat", "cat", "dog"])


def test_answers_to_vqg_keep_their_split(imagechat, material, take_part, export, tmp_path):
    (source := tmp_path / "vqg").mkdir()
    (source / "coco_val_all.csv").write_text("image_id,questions\nholiday_1,Whose is it?---Why?\n")
    path, places = tmp_path / "a.study", (f"--source={source}", f"--images={material / 'images'}")
    imagechat("study", "create", path, "--kind=answers", *places, "--split=val", "--raters=3")
    for name in ("Tom", "Ann", "Ann"):
        take_part(path, lambda card, field, name=name: "fun" if card["text"] == "Why?" else name)
    found = {
        x["text"]: (x["answer"], x["answers"]) for x in _records(export(path), "okvqa")["valid"]
    }
    assert found == {"Whose is it?": ("Ann", ["Tom", "Ann", "Ann"]), "Why?": ("fun", ["fun"] * 3)}


def test_narratives_by_programs_stay_out_unless_asked_for(create, take_part, export):
    path = create("narratives", photos=1)
    take_part(path, lambda card, field: "beep " * 10, person=False)
    assert "Add --automated" in export(path, status=2)
    take_part(path, lambda card, field: "once " * 10)
    (record,) = _records(export(path), "narratives")["train"]
    assert record["text"] == " ".join(["once"] * 10)


def test_no_cell_is_a_formula_and_the_exact_text_is_kept(create, take_part, export):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "＝1", "a;=1+1", 'a; "=1', 'plain, "café"']
    path, given = create("dialogues", photos=len(texts)), iter(texts)
    take_part(path, lambda card, field: next(given))
    folder = export(path)
    for separator in ",;":
        with (folder / "responses.csv").open(encoding="utf-8-sig", newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@＝"))]
        assert separator == ";" or {"'=1+1", 'plain, "café"'} <= set(cells)
    lines = (folder / "responses.jsonl").read_text(encoding="utf-8").splitlines()
    assert [json.loads(line)["value"] for line in lines] == texts


def test_an_export_replaces_nothing(create, take_part, export):
    path = create("narratives")
    take_part(path)
    (export(path) / "narratives_train.jsonl").write_text("edited")
    assert "not an empty folder" in export(path, status=2)


def test_a_study_file_cannot_write_outside_the_export(create, take_part, export, tmp_path):
    path = create("narratives")
    take_part(path)
    with sqlite3.connect(path) as database:
        database.execute("UPDATE items SET split = '../up'")
    database.close()
    assert "outside the folder" in export(path, status=2)
    assert list(tmp_path.iterdir()) == [path]


def test_only_serving_needs_the_web_extra(create, take_part, material, tmp_path):
    path = create("narratives")
    take_part(path)
    commands = [
        ["create", "other.study", "--kind=fit", f"--source={material}"],
        ["report", str(path)],
        ["export", str(path), "--output=out"],
        ["serve", str(path)],
    ]
    script = (
        "import sys; sys.modules.update(dict.fromkeys("
        "['fastapi', 'jax', 'pydantic', 'starlette', 'uvicorn']));"
        "from imagechat_jax.cli.main import run;"
        f"print([run(['study', *argv]) for argv in {commands!r}])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.endswith("[0, 0, 0, 2]\n"), done.stderr
    assert "imagechat_jax[web]" in done.stderr
