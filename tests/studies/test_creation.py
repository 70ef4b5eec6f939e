import io
import json
import shutil

import pytest
from PIL import Image

from imagechat_jax.studies.items import ItemBuilder
from imagechat_jax.studies.store import Study


@pytest.fixture
def run(imagechat, tmp_path):
    path = tmp_path / "new.study"
    return lambda *flags, status=0: imagechat("study", "create", path, *flags, status=status)


def test_the_seed_fixes_the_sample(create):
    samples = []
    for seed in (1, 1, 2):
        path = create("narratives", f"--seed={seed}")
        samples.append(set(Study(path).photo_tokens()))
        path.unlink()
    assert samples[0] == samples[1] != samples[2]


def test_photos_are_copied_without_their_tags(create):
    study = Study(create("narratives", photos=1))
    (jpeg,) = map(study.jpeg, study.photo_tokens().values())
    assert Image.open(io.BytesIO(jpeg)).size == (48, 32)
    assert b"Photographer" not in jpeg


def test_typography_gives_no_system_away_and_equal_texts_show_once(
    run, material, take_part, tmp_path
):
    texts = {"tokens": "it 's a dog , i think .", "prose": "It’s a dog,  I think.", "mute": ""}
    for name, text in texts.items():
        record = {"photo": "holiday_3", "narrative": text}
        (tmp_path / f"{name}.json").write_text(json.dumps([record]))
    files = [f"--predictions={tmp_path / name}.json" for name in texts]
    run("--kind=diane", f"--source={material / 'images'}", *files)
    (screen,) = take_part(tmp_path / "new.study")
    shown = sorted(card["text"] for card in screen["cards"])
    assert shown == ["(Nothing was said.)", "It's a dog, I think."]


def test_unusable_photos_are_passed_over_aloud(run, material, tmp_path, caplog):
    photos = shutil.copytree(material / "images", tmp_path / "photos")
    (photos / "holiday_0.jpg").write_text("no photo")
    (photos / "._holiday_1.jpg").write_text("what macOS leaves behind")
    result = run("--kind=narratives", f"--source={photos}")
    assert (result["photos"], result["passed_over"]) == (9, 1)
    assert "holiday_0.jpg is not an image" in caplog.text


def test_questions_come_from_a_spreadsheet(run, material, take_part, tmp_path):
    rows = "Photo;Question;Choices\r\nholiday_1.jpg;Which café?;old|new\r\nholiday_2;Who?;a|b\r\n"
    (tmp_path / "asked.csv").write_text(rows, encoding="utf-8-sig")
    run(
        "--kind=choices",
        f"--source={material}",
        "--split=test",
        f"--predictions={tmp_path}/asked.csv",
    )
    cards = [screen["cards"][0] for screen in take_part(tmp_path / "new.study")]
    offers = {card["text"]: sorted(card["fields"][0]["options"]) for card in cards}
    assert offers == {"Which café?": ["new", "old"], "Who?": ["a", "b"]}


def test_igcs_own_file_is_rated_at_its_response(run, material, take_part, tmp_path):
    rows = "id,context,question,response\nholiday_1,Look.,Where is it?,In Rome.\n"
    (tmp_path / "igc_crowd_test.csv").write_text(rows)
    record = {"image": "holiday_1", "style": None, "true_reply": "In Rome.", "reply": "No idea."}
    (tmp_path / "guesses.jsonl").write_text(json.dumps(record))
    places = f"--source={tmp_path}", f"--images={material / 'images'}"
    run("--kind=igc", *places, f"--predictions={tmp_path / 'guesses.jsonl'}")
    (screen,) = take_part(tmp_path / "new.study")
    assert screen["history"] == [["A", "Look."], ["B", "Where is it?"]]
    assert sorted(card["text"] for card in screen["cards"]) == ["In Rome.", "No idea."]


def test_an_interrupted_creation_goes_on(run, material, monkeypatch, tmp_path):
    made, context = [], ItemBuilder._context

    def interrupted_once(self, photo, turn):
        made.append(photo)
        if len(made) == 3:
            raise KeyboardInterrupt
        return context(self, photo, turn)

    monkeypatch.setattr(ItemBuilder, "_context", interrupted_once)
    flags = "--kind=fit", f"--source={material}", "--turns=1", "--photos=4"
    assert "Repeat the command" in run(*flags, status=130)
    assert not list(tmp_path.iterdir())
    assert run(*flags)["items"] == 4
    assert len(made) == 5


def test_an_existing_study_is_never_replaced(run, material, tmp_path):
    (tmp_path / "new.study").write_text("answers")
    assert "may hold answers" in run("--kind=fit", f"--source={material}", status=2)
    assert (tmp_path / "new.study").read_text() == "answers"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kind=dian", "Choose from engagingness, fit"),
        ("", "--kind is needed"),
        ("--kind=fit --split=train", "has no train split"),
        ("--kind=fit --port=80", "--port belongs to `study serve`"),
        ("--kind=fit --styles=Witty", "no use for --styles"),
        ("--kind=fit --photos=0", "photos"),
        ("--kind=fit --predictions={}/absent.jsonl", "Cannot read"),
        ("--kind=fit --predictions=reference={}/test.jsonl", "'reference' is taken"),
        ("--kind=fit --predictions={}/test.jsonl", 'line 1: The record has no "reply"'),
        ("--kind=igc --styles=Rude --predictions={}/quibble_replies.jsonl", "the wanted style"),
        ("--kind=diane --baselines=no_choice", "It has: captions, stories, narratives"),
        ("--kind=diane --baselines=captions --predictions=x", "the first --model"),
        ("--kind=answers --split=test", "has no VQG questions"),
        ("--kind=choices --per_rater=1", "two choices or more"),
    ],
)
def test_mistakes_are_named(run, material, tmp_path, flags, message):
    given = [flag.format(material) for flag in flags.split()]
    assert message in run(f"--source={material}", *given, status=2)
    assert not list(tmp_path.iterdir())
