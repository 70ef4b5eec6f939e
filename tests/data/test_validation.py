import json

import pytest
from PIL import Image

from imagechat_jax.cli import main
from imagechat_jax.data.validation import validate

GOOD = {"image_hash": "a", "dialog": [["Witty", "One two three"], ["sweet", "Four"]]}


def write(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def test_totals_and_turns(tmp_path, imagechat):
    (tmp_path / "images").mkdir()
    Image.new("RGB", (4, 4)).save(tmp_path / "images" / "a.png")
    lost = {"image_hash": "b", "dialog": [["Shy", "Hi"]], "candidates": [{"100": ["Hi", "No"]}]}
    write(tmp_path / "train.jsonl", GOOD, lost, lost, {"dialog": [[None, "Hi"]]})
    write(tmp_path / "test.jsonl", GOOD | {"image_hash": "c"})
    result = imagechat("validate", tmp_path)
    totals = [result[name] for name in ("dialogues", "utterances", "missing_images", "problems")]
    assert totals == [5, 7, 2, []]
    assert result["splits"]["train"]["dialogues_without_image"] == 1
    assert result["splits"]["train"]["turns"]["1"] == {
        "utterances": 4,
        "mean_words": 1.5,
        "max_words": 3,
        "styles": 2,
        "with_candidates": 2,
    }


FAULTS = [
    ([1], "The record is [1]"),
    ({"dialogue": []}, "its keys: 'dialogue'"),
    ({"dialog": []}, '"dialog" is []'),
    ({"dialog": ["Hi"]}, 'Turn 1 is "Hi"'),
    ({"dialog": [[3, "Hi"]]}, "style of turn 1 is 3"),
    ({"dialog": [[None, "Hi"], [None, None]]}, "text of turn 2 is null"),
    ({"dialog": [[None, "a\0"]]}, "NUL"),
    ({"dialog": [[None, "a" * 10_001]]}, "over 10,000 characters"),
    ({"dialog": [[None, "a"]] * 1_001}, "over 1,000 turns"),
    (GOOD | {"image": "../a.jpg"}, "within the data or photo folder"),
    (GOOD | {"image": "C:\\photos\\a.jpg"}, "within the data or photo folder"),
    (GOOD | {"image_hash": 1.5}, "photo's name is 1.5"),
    (GOOD | {"candidates": [["a"]]}, "an item for each turn (2)"),
    (GOOD | {"candidates": [{"1000": ["a"]}, ["Four"]]}, "candidate list of turn 1"),
    (GOOD | {"candidates": [["a"], [1, 2]]}, "candidates of turn 2 is 1"),
    (GOOD | {"candidates": [["a"] * 5_001, ["Four"]]}, "over 5,000"),
    ({"comment": "a", "additional_comments": "b"}, '"additional_comments" is "b"'),
]


def test_every_error_is_listed_in_one_pass(tmp_path, imagechat):
    write(tmp_path / "train.jsonl", *(record for record, _ in FAULTS), GOOD)
    (tmp_path / "valid.json").write_text("[]")
    (tmp_path / "test.json").write_text("[]")
    write(tmp_path / "test.jsonl", GOOD)
    (tmp_path / "personalities.json").write_text('{"positive": 3}')
    result = imagechat("validate", tmp_path, status=2)
    styles, *in_train, empty, twice = result["problems"]
    assert styles["file"].endswith("personalities.json")
    for line, (problem, (_, cause)) in enumerate(zip(in_train, FAULTS, strict=True), 1):
        assert (problem["file"], problem["record"]) == (f"{tmp_path}/train.jsonl", f"line {line}")
        assert cause in problem["message"]
    assert "holds no dialogues" in empty["message"]
    assert "both the test split" in twice["message"]
    assert (result["dialogues"], result["errors"]) == (1, len(FAULTS) + 3)


def test_all_of_one_records_errors_are_listed(tmp_path):
    write(tmp_path / "train.jsonl", {"image": "/a", "dialog": [[1, 2], "x"]})
    assert validate(str(tmp_path))["errors"] == 4


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"dialog": [["Crude", " [DISCONNECT] "], ["Earnest", "HI"]]}, "'Crude' is not in"),
        ({"dialog": [["Wity", "a"], ["wity", "b"]]}, "meant to be Witty?"),
        ({"dialog": [["Shy", " "]]}, "turn 1 is empty"),
        ({"dialog": [["Shy", "a"]], "candidates": [["b"]]}, "lack the true reply"),
        ({"dialog": [["Shy", "a"]], "photo": "a.jpg"}, "'photo' is not read"),
        (GOOD, "in train too"),
    ],
)
def test_dirt_is_a_warning_and_the_dialogue_is_kept(tmp_path, imagechat, record, cause):
    write(tmp_path / "train.jsonl", GOOD)
    write(tmp_path / "test.jsonl", record)
    result = imagechat("validate", tmp_path)
    (problem,) = result["problems"]
    assert (problem["severity"], problem["record"], result["dialogues"]) == ("warning", "line 1", 2)
    assert cause in problem["message"]


def test_a_repeated_warning_is_counted_in_the_printed_report(tmp_path, capsys):
    write(tmp_path / "train.jsonl", *[{"dialog": [[None, ""]]}] * 30)
    assert main.run(["validate", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert printed.count("is empty") == 6
    for part in ("train: 30 dialogues", "mean words", "25 more records", "Warnings: 30."):
        assert part in printed


def test_swapped_pairs_give_a_hint_and_no_flood(tmp_path):
    write(tmp_path / "train.jsonl", *({"dialog": [[f"Text {n}", "Witty"]]} for n in range(50)))
    *named, rest = validate(str(tmp_path))["problems"]
    assert len(named) == 20
    assert "30 more styles" in rest["message"] and "[style, text]" in rest["message"]


def test_a_split_under_another_name_is_pointed_out(tmp_path):
    write(tmp_path / "train.jsonl", GOOD)
    write(tmp_path / "validation.jsonl", GOOD)
    (problem,) = validate(str(tmp_path))["problems"]
    assert problem["file"].endswith("validation.jsonl") and "not read" in problem["message"]


def test_a_folder_of_annotations_is_checked_too(tmp_path, imagechat):
    assert "holds no dialogues" in imagechat("validate", tmp_path, status=2)
    (tmp_path / "coco_train_all.csv").write_text("image_id,questions\n1,Who?---Why?\n2,\n")
    result = imagechat("validate", tmp_path, status=2)
    assert result["annotations"]["train"]["records"] == {"vqg": 2}
    assert (result["missing_images"], result["problems"][0]["record"]) == (1, "line 3")


def test_damaged_photos_are_named_on_request(tmp_path, imagechat):
    write(tmp_path / "train.jsonl", GOOD)
    (tmp_path / "album").mkdir()
    (tmp_path / "album" / "a.jpg").write_text("<html>")
    command = ["validate", tmp_path, f"--images={tmp_path / 'album'}"]
    assert imagechat(*command)["problems"] == []
    (problem,) = imagechat(*command, "--decode_photos")["problems"]
    assert problem["file"].endswith("a.jpg")
    assert "not an image" in problem["message"]


def test_a_key_in_another_case_is_read_and_a_misspelt_one_is_named(tmp_path):
    record = {"Image_Hash": "a", "Dialog": [["Sweet", "Nice"]]}
    records = [record | {key: [["x", "Nice"]]} for key in ("Candidates", "label_candidates")]
    (tmp_path / "test.json").write_text(json.dumps(records))
    result = validate(str(tmp_path))
    assert (result["images"], result["splits"]["test"]["turns"]["1"]["with_candidates"]) == (1, 1)
    (problem,) = result["problems"]
    assert problem["record"] == "record 2" and 'meant to be "candidates"' in problem["message"]
