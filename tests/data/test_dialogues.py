import json
import os
import random
import subprocess
import sys
import unicodedata

import numpy as np
import pytest

from imagechat_jax.data import records, scenes, synthetic
from imagechat_jax.data.dialogues import Dialogue, DialogueFolder, read_dialogue_file
from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import UserError
from imagechat_jax.text.styles import STANDARD

HELLO = {"dialog": [[None, "Hello"]]}


def folder_of(path, images="", **splits):
    path.mkdir(exist_ok=True)
    for split, content in (splits or {"train": [HELLO]}).items():
        (path / f"{split}.json").write_text(json.dumps(content))
    return DialogueFolder(str(path), images)


def test_image_chat_records_come_back_whole(tmp_path):
    written = [
        {
            "image_hash": "ab12",
            "dialog": [["Witty ", " Café 😀 "], [None, "Two\nlines"]],
            "candidates": [
                {"100": ["x", " Café 😀 "], "1000": ["y"]},
                {"100": ["Two\nlines", "", "z"]},
            ],
        },
        {"image": "trip\\a.png", "dialog": [["Sweet", ""]], "candidates": [["other"]]},
        HELLO,
    ]
    expected = [
        Dialogue(
            "ab12",
            ("Witty", ""),
            ("Café 😀", "Two\nlines"),
            (("x", "Café 😀"), ("Two\nlines", "", "z")),
        ),
        Dialogue("trip/a.png", ("Sweet",), ("",), (("other", ""),)),
        Dialogue("", ("",), ("Hello",), ()),
    ]
    folder = folder_of(tmp_path, val=written)
    assert folder.splits == ("valid",)
    assert list(folder.read("valid")) == list(read_dialogue_file(tmp_path / "val.json")) == expected


def test_file_order_is_kept(tmp_path):
    texts = [str(number) for number in range(600)]
    folder = folder_of(tmp_path, train=[{"dialog": [[None, text]]} for text in texts])
    assert [dialogue.texts[0] for dialogue in folder.read("train")] == texts


def test_personality_captions_make_a_data_set_that_tfds_opens(tmp_path):
    import tensorflow_datasets as tfds

    caption = {"image_hash": "ab", "personality": "Shy", "comment": "Oh", "candidates": ["a", "Oh"]}
    folder = folder_of(tmp_path, test=[caption | {"additional_comments": ["b", "c"]}])
    expected = Dialogue("ab", ("Shy",), ("Oh",), (("a", "Oh"),), ("b", "c"))
    assert list(folder.read("test")) == [expected]
    builder = tfds.builder_from_directory(folder.prepare("test"))
    assert (builder.name, builder.info.splits["test"].num_examples) == ("personality_captions", 1)


def test_igc_is_read_as_the_response_task(tmp_path):
    (tmp_path / "IGC_crowd_val.csv").write_text(
        "id,source,url,context,question,response,multiref_questions,multiref_responses\n"
        '7,x,u,"My dog, Rex",How old?,Two.,Name?,Two.***Very old. *** Ten\n'
    )
    (dialogue,) = DialogueFolder(str(tmp_path)).read("valid")
    texts = ("My dog, Rex", "How old?", "Two.")
    assert dialogue == Dialogue("7", ("", "", ""), texts, (), ("Very old.", "Ten"), 2)


def test_every_kind_of_field_survives_the_cache():
    kinds = {"a": "text", "b": "texts", "c": "int", "d": "ints", "e": "floats"}
    written = [
        {"a": "é", "b": ["", "x "], "c": 2**40, "d": [-1, 0], "e": [0.5]},
        {"a": "", "b": [], "c": 0, "d": [], "e": []},
    ]
    folder = records.prepare(records.Schema("kinds", 1, "", kinds), "train", "k", lambda: written)
    assert list(records.read(folder)) == written


def test_the_cache_follows_the_content_and_not_the_place(tmp_path):
    first, copy = folder_of(tmp_path / "a"), folder_of(tmp_path / "b")
    before = first.fingerprint("train")
    assert first.prepare("train") == copy.prepare("train")
    folder_of(tmp_path / "a", train=[{"dialog": [[None, "Howdy there"]]}])
    assert first.fingerprint("train") != before == copy.fingerprint("train")
    assert next(first.read("train")).texts == ("Howdy there",)


def test_an_error_points_to_validate_and_caches_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGECHAT_CACHE", str(tmp_path / "cache"))
    folder = folder_of(tmp_path, train=[HELLO, {"dialog": [["Witty"]]}])
    with pytest.raises(UserError, match=r"train\.json, record 2: Turn 1 .* `imagechat validate"):
        folder.read("train")
    assert list((tmp_path / "cache" / "records").iterdir()) == []


@pytest.mark.parametrize("pattern", ["*.array_record*", "dataset_info.json", "features.json"])
def test_a_damaged_cache_is_made_again(tmp_path, monkeypatch, pattern):
    monkeypatch.setenv("IMAGECHAT_CACHE", str(tmp_path / "cache"))
    folder = folder_of(tmp_path)
    (file,) = folder.prepare("train").glob(pattern)
    expected = list(folder.read("train"))
    file.write_bytes(file.read_bytes()[:70])
    assert list(folder.read("train")) == expected


def test_mistaken_folders_and_splits(tmp_path):
    with pytest.raises(UserError, match="holds no dialogues"):
        DialogueFolder(str(tmp_path))
    folder = folder_of(tmp_path, val=[HELLO], valid=[HELLO])
    assert folder.file("valid").name == "val.json"
    with pytest.raises(UserError, match=r"no test split.* valid"):
        folder.read("test")
    with pytest.raises(UserError, match="Give the folder"):
        DialogueFolder(str(tmp_path / "val.json"))
    with pytest.raises(UserError, match="nowhere is not a folder"):
        DialogueFolder(str(tmp_path), str(tmp_path / "nowhere"))
    with pytest.raises(UserError, match="both the valid split"):
        folder_of(tmp_path, val=[HELLO, HELLO]).read("valid")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("personalities.json", '{"positive": ["Sweet"], "neutral": [], "negative": ["Shy "]}'),
        ("personalities.json", '\ufeff["Sweet", "Shy", "Sweet"]'),
        ("personalities.txt", "\ufeffPositive Traits\r\nSweet\r\n\r\nNegative Traits\r\nShy"),
    ],
)
def test_listed_styles(tmp_path, name, content):
    folder = folder_of(tmp_path)
    assert folder.listed_styles() == ()
    (tmp_path / name).write_bytes(content.encode())
    assert folder.listed_styles() == ("Sweet", "Shy")


def test_photos_are_found_wherever_they_may_lie_and_nowhere_else(tmp_path):
    places = {
        "a": "data/yfcc_images/a.jpg",
        "b.1": "data/images/b.1.PNG",
        "b.1.png": "data/images/b.1.PNG",
        "7": "data/images/7",
        "c": "yfcc_images/c.jpeg",
        "trip/d.webp": "data/images/trip/d.webp",
        "album/e.jpg": "data/album/e.jpg",
        "café": unicodedata.normalize("NFD", "data/images/café.jpg"),
    }
    for place in [*places.values(), "data/images/a.png", "data/images/notes.txt", "other/a.gif"]:
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / place).touch()
    folder = folder_of(tmp_path / "data")
    assert folder.find_photos(list(places)) == [tmp_path / place for place in places.values()]
    outside = ["../other/a.gif", "trip/../../../other/a.gif", str(tmp_path / "other/a.gif")]
    assert set(folder.find_photos([*outside, "", "notes", "trip", "\0/a", "z" * 999 + "/a"])) == {
        None
    }
    named = folder_of(tmp_path / "data", str(tmp_path / "other"))
    assert named.find_photos(["a", "c"]) == [tmp_path / "other/a.gif", None]


QUIET = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        print(event, arguments, file=sys.stderr)
        raise RuntimeError(event)

sys.addaudithook(refuse)
from imagechat_jax.data.dialogues import DialogueFolder

folder = DialogueFolder("synthetic")
print(folder.fingerprint("valid"), "tensorflow_datasets" in sys.modules)
print(len(list(folder.read("valid"))), {"tensorflow", "jax", "google.auth"} & set(sys.modules))
"""


def test_a_new_process_reads_the_same_scenes_quietly_and_offline(tmp_path):
    environment = os.environ | {"IMAGECHAT_CACHE": str(tmp_path)}
    del environment["NO_GCE_CHECK"]
    done = subprocess.run(
        [sys.executable, "-c", QUIET], env=environment, capture_output=True, text=True
    )
    fingerprint = DialogueFolder("synthetic").fingerprint("valid")
    assert (done.stdout, done.stderr) == (f"{fingerprint} False\n40 set()\n", "")


@pytest.mark.parametrize(("split", "size"), [("train", 240), ("valid", 40), ("test", 40)])
def test_synthetic_dialogues_are_varied_and_tell_of_their_photo(split, size):
    dialogues = list(read_dialogue_file(synthetic.folder() / f"{split}.json"))
    assert len(dialogues) == size
    assert len({text for dialogue in dialogues for text in dialogue.texts}) > 100
    styles = {style for dialogue in dialogues for style in dialogue.styles}
    assert {"Witty", "Sweet"} < styles < set(STANDARD)
    files = DialogueFolder("synthetic").find_photos([dialogue.photo for dialogue in dialogues])
    for dialogue, file in zip(dialogues, files, strict=True):
        seen = {colour for _, colour in open_photo(file).getcolors()}
        for text in dialogue.texts:
            assert {rgb for name, rgb in scenes.COLOURS.items() if f" {name}" in text} == seen


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_shapes_box_is_that_of_its_pixels(count):
    rng = random.Random(count)
    for _ in range(20):
        scene = scenes.draw_scene(rng, count)
        assert len(scene.shapes) == count
        for shape in scene.shapes:
            ys, xs = (np.asarray(scene.image) == scenes.COLOURS[shape.colour]).all(-1).nonzero()
            assert shape.box == (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)
