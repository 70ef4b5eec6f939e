"""What the first release stored opens in every later one. Never edit the files in v1/."""

import json
import re
import shutil
from pathlib import Path

import pytest
from ml_collections import ConfigDict

import imagechat_jax
from imagechat_jax.core import storage
from imagechat_jax.data import yfcc
from imagechat_jax.pretrained import image_modes
from imagechat_jax.training.model_folder import ModelFolder

STORED = Path(__file__).with_name("v1")
EXPECTED = json.loads((STORED / "expected.json").read_text())
PHOTO = STORED / "photo.png"


@pytest.fixture
def v1(tmp_path):
    return shutil.copytree(STORED, tmp_path / "v1")


def chat(v1):
    return imagechat_jax.Chatbot(v1 / "retrieval").reply(PHOTO, "Witty")


def resume(v1):
    config = json.loads((v1 / "retrieval/run.json").read_text())["config"]
    (v1 / "retrieval/model.json").unlink()
    return imagechat_jax.train(ConfigDict(config), v1 / "retrieval")


def profile(v1):
    return imagechat_jax.Profile.load(v1 / "profile.json")


def image_mode(v1):
    return image_modes.find(str(v1 / "image_mode"))


def dead_photos(v1):
    with yfcc.dead_photos(v1 / "dead_photos.json", "https://example.org/") as dead:
        return dead


def test_a_retrieval_model_and_its_index_give_the_same_replies(v1):
    reply = chat(v1)
    assert {"text": reply.text, "alternatives": list(reply.alternatives)} == EXPECTED["reply"]


def test_a_run_resumes_from_its_checkpoint_to_the_same_loss(v1):
    loss = ModelFolder(v1 / "retrieval").manifest["parts"]["retrieval"]["result"]["loss"]
    result = resume(v1)
    assert (result["resumed_from"], result["step"]) == (2, 4)
    assert result["loss"] == pytest.approx(loss, rel=1e-3)


def test_a_generator_has_the_same_perplexity(v1):
    found = imagechat_jax.evaluate(v1 / "generative", limit=8)["ppl"]
    assert found == pytest.approx(EXPECTED["ppl"], rel=1e-3)


def test_a_narrative_model_gives_the_same_answer(v1):
    answer = imagechat_jax.Narrator(v1 / "narrative").ask(PHOTO, "What color is the circle?")
    assert answer.answer == EXPECTED["answer"]["answer"]
    assert answer.probability == pytest.approx(EXPECTED["answer"]["probability"], rel=1e-3)


def test_a_profile_keeps_its_choice_and_its_photo(v1):
    narrator = imagechat_jax.Narrator(v1 / "narrative")
    old, new = narrator.remember(profile(v1), PHOTO, "What is this?", "a circle").choices
    assert (old.question, old.answer, old.backbone) == (new.question, new.answer, new.backbone)
    assert old.vector == pytest.approx(new.vector, abs=1e-2)


def test_a_sweep_collects_to_the_same_tables(v1, imagechat):
    (v1 / "sweep/tables.md").unlink()
    imagechat("sweep", "collect", f"--workdir={v1}/sweep")
    assert (v1 / "sweep/tables.md").read_text() == (STORED / "sweep/tables.md").read_text()


def test_imported_features_and_dead_photos_are_found(v1):
    photos, rows = image_mode(v1).table
    assert list(photos) == ["abc"] and rows.shape == (1, 512) and (rows == 0.5).all()
    assert dead_photos(v1) == {"abcdef"}


def _make_later(path):
    """Keeps the file's length, which a binary header may state."""
    later, count = re.subn(rb'(format_version\\?": ?)1', rb"\g<1>9", path.read_bytes())
    assert count == 1
    if path.name == "checkpoint.json":  # Without its digest renewed, it would be damage.
        record = {name: value for name, value in json.loads(later).items() if name != "digest"}
        later = json.dumps({**record, "digest": storage.digest(record)}).encode()
    path.write_bytes(later)
    return later


@pytest.mark.parametrize(
    "name, use",
    [
        ("retrieval/model.json", chat),
        ("retrieval/replies.index", chat),
        ("retrieval/run.json", resume),
        ("retrieval/checkpoints/retrieval/2/checkpoint.json", resume),
        ("profile.json", profile),
        ("image_mode/parlai.json", image_mode),
        ("dead_photos.json", dead_photos),
    ],
)
def test_a_later_version_is_refused_and_left_as_it_is(v1, name, use):
    later = _make_later(v1 / name)
    with pytest.raises(imagechat_jax.UserError, match=r"format version 9.*Upgrade"):
        use(v1)
    assert (v1 / name).read_bytes() == later


def test_a_later_sweep_is_refused(v1, imagechat):
    _make_later(v1 / "sweep/sweep.json")
    assert "format version 9" in imagechat("sweep", "collect", f"--workdir={v1}/sweep", status=2)
