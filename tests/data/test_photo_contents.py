"""A photo is its content, not its name."""

import hashlib
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from imagechat_jax.data import photo_files
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.dialogues import DialogueFolder
from imagechat_jax.data.validation import validate
from imagechat_jax.errors import UserError


def draw(path, colour="red"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 8), colour).save(path, "BMP")  # Every file has the same size.
    return path


def dialogues(folder, **splits):
    for split, names in splits.items():
        records = [{"image_hash": name, "dialog": [["Sweet", "Nice"]]} for name in names]
        (folder / f"{split}.json").write_text(json.dumps(records))
    return DialogueFolder(str(folder))


def narratives(folder, **splits):
    for split, names in splits.items():
        records = [{"photo": name, "narrative": "A dog."} for name in names]
        (folder / f"narratives_{split}.json").write_text(json.dumps(records))
    return AnnotatedFolder(str(folder))


@pytest.mark.parametrize("data", [dialogues, narratives])
@pytest.mark.parametrize(
    ("train", "valid"),
    [
        ("train2017", "val2017"),
        ("images/train", "images/valid"),
        ("train/images", "val/images"),
        ("Training", "validation_images"),
        ("images", "val"),
    ],
)
def test_splits_that_reuse_names_read_their_own_photos(data, train, valid, tmp_path):
    first, second = draw(tmp_path / train / "1.jpg"), draw(tmp_path / valid / "1.jpg", "blue")
    folder = data(tmp_path, train=["1"], val=["1"])
    assert folder.find_photos(["1"], "train") == [first]
    assert folder.find_photos(["1"], "valid") == [second]
    assert validate(str(tmp_path))["problems"] == []


@pytest.mark.parametrize("data", [dialogues, narratives])
def test_a_lost_photo_is_not_replaced_by_its_namesake_in_train(data, tmp_path):
    draw(tmp_path / "train2017/001.jpg")
    assert data(tmp_path, train=["001"], val=["001"]).find_photos(["001"], "valid") == [None]


def test_photos_that_were_dealt_into_new_splits_are_found_where_they_lie(tmp_path):
    own, coco = draw(tmp_path / "train/b.jpg"), draw(tmp_path / "train2017/000000000009.jpg")
    folder = narratives(tmp_path, train=["a", "9"], val=["b", "9"])
    assert folder.find_photos(["b", "9"], "valid") == [own, coco]


@pytest.mark.parametrize("data", [dialogues, narratives])
def test_validate_reports_a_renamed_training_photo(data, tmp_path):
    shutil.copy(draw(tmp_path / "a.jpg"), tmp_path / "copy.png")
    draw(tmp_path / "other.jpg", "blue")
    data(tmp_path, train=["a"], test=["other", "copy"])
    (problem,) = validate(str(tmp_path))["problems"]
    assert "in train too" in problem["message"]
    assert problem["record"] == "record 2" or "1 photos of test, such as copy" in problem["message"]


def test_names_decide_only_where_a_file_is_lacking():
    known = photo_files.marks(["a", "b"], ["red", ""])
    cases = {
        ("c", "red"): True,
        ("a", "blue"): False,
        ("a", ""): True,
        ("b", "blue"): True,
        ("c", ""): False,
    }
    found = photo_files.is_marked(*zip(*cases, strict=True), known)
    assert found.tolist() == list(cases.values())


def test_the_first_releases_digests_of_names_still_count():
    known = np.frombuffer(hashlib.sha256(b"a").digest()[:8], "<u8")
    assert photo_files.is_marked(["a", "b"], ["red", "red"], known).tolist() == [True, False]


def test_a_damaged_photo_has_no_content_and_a_sound_one_is_decoded_once(tmp_path, monkeypatch):
    sound, cut = draw(tmp_path / "a.jpg", "teal"), tmp_path / "cut.jpg"
    cut.write_bytes(sound.read_bytes()[:80])
    (content,) = photo_files.digests([sound])
    assert photo_files.sound_digests([sound, cut, None]) == [content, "", ""]
    monkeypatch.setattr(photo_files, "open_photo", None)
    assert photo_files.sound_digests([sound]) == [content]


def test_the_policy_for_missing_photos():
    def kept(present, policy, **more):
        return photo_files.kept(["a", "b"], present, policy, "photos", **more).tolist()

    assert kept([True, False], "mask") == [True, True]
    assert kept([True, False], "skip") == [True, False]
    assert kept([False, False], "mask", needed=False) == [True, True]
    with pytest.raises(UserError, match=r"1 of the 2 photos .* such as b"):
        kept([True, False], "refuse")
    with pytest.raises(UserError, match="2 of the 2 photos"):
        kept([False, False], "mask")
