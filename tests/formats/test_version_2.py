"""Files of format version 2 open in every later release. Never edit v2/."""

import json
import shutil
from pathlib import Path

import pytest
from ml_collections import ConfigDict
from PIL import Image

import imagechat_jax

STORED = Path(__file__).with_name("v2")
EXPECTED = json.loads((STORED / "expected.json").read_text())
PHOTO = STORED / "photo.png"


def test_a_retrieval_model_and_its_index_give_the_same_replies():
    reply = imagechat_jax.Chatbot(STORED / "retrieval").reply(PHOTO, "Witty")
    assert {"text": reply.text, "alternatives": list(reply.alternatives)} == EXPECTED["reply"]


def test_a_checkpoint_in_two_hosts_shards_resumes_on_one_to_the_same_loss(tmp_path):
    run = shutil.copytree(STORED / "split", tmp_path / "run")
    model = json.loads((run / "model.json").read_text())
    (run / "model.json").unlink()
    result = imagechat_jax.train(ConfigDict(model["config"]), run)
    assert (result["resumed_from"], result["step"]) == (2, 4)
    assert result["loss"] == pytest.approx(model["parts"]["retrieval"]["result"]["loss"], rel=1e-3)


def test_a_tuned_vlm_gives_the_same_scores():
    served = imagechat_jax.load_model(STORED / "vlm", precision="float32").serve()
    texts, expected = zip(*EXPECTED["candidates"].items(), strict=True)
    found = served.score_candidates(Image.open(PHOTO).convert("RGB"), "Witty", [], texts)
    assert found == pytest.approx(expected, abs=2e-3)


def test_a_profile_keeps_its_interests_and_its_choices():
    profile = imagechat_jax.Profile.load(STORED / "profile.json")
    assert profile.topics == ("old cars", "a circle")
    assert profile.choices == imagechat_jax.Profile.load(STORED.parent / "v1/profile.json").choices


def test_a_conversation_of_version_1_goes_on():
    talk = imagechat_jax.Conversation.load(STORED / "conversation.json", STORED / "retrieval")
    assert [turn.kind for turn in talk.history] == ["reply", "message", "reply", "photo"]
    assert talk.history[1].text == "I love old cars" and talk.profile.interests == ("old cars",)
    assert talk.say().text == talk.history[0].text == EXPECTED["reply"]["text"]
