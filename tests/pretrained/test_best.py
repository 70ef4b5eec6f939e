import dataclasses
import shutil

import jax
import numpy as np
import pytest
from flax import traverse_util

from imagechat_jax import Chatbot, UserError, api
from imagechat_jax.chat.index import Index
from imagechat_jax.chat.subjects import Subjects
from imagechat_jax.data.photos import open_photo
from imagechat_jax.features import backbones, sentences
from imagechat_jax.features.photos import extract
from imagechat_jax.tasks import photo_text
from imagechat_jax.training.model_folder import ModelFolder


@pytest.fixture(scope="module")
def model(best, tmp_path_factory):
    folder = tmp_path_factory.mktemp("best")
    api.train(best("retrieval"), folder)
    return folder


def test_it_learns_and_learns_to_distrust_a_random_photo_text_score(model):
    assert api.evaluate(model)["r@1"] > 10
    assert ModelFolder(model).only_part().variables["fitted"]["weights"][2] < 56 / 2


def test_chat_and_evaluate_give_a_reply_the_same_score(model):
    task, variables, *_ = ModelFolder(model).only_part()
    turns = task.turns("valid", task.config.data)
    rivals = np.roll(turns.corpus.reply, 1)[:, None]
    vectors = task.reply_vectors(variables, turns.corpus.replies())
    by_vectors = (task.context_vectors(variables, turns) * vectors).sum(axis=1)
    by_parts = task._scores(variables, turns, rivals)[:, 0] @ variables["fitted"]["weights"]
    np.testing.assert_allclose(by_vectors, by_parts, atol=1e-4)


def test_subjects_pick_the_reply_for_the_photo_and_for_the_remark(model, scenes, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    (tmp_path / "table.tsv").write_text("text\tturn\nOne.\t1\nTwo.\t1\nThree.\t2\nFour.\t2\n")
    api.index(copy, replies=tmp_path / "table.tsv")
    part = ModelFolder(copy).only_part()
    photos, remarks = sorted(scenes.glob("images/test_*"))[:2], ["A red circle.", "I love it!"]
    seen = photo_text.unit_rows(part.task.backbone(list(map(open_photo, photos)))["pooled"])
    said = part.task.sentences.encoder.encode(remarks)
    examples = [1e5 * np.concatenate(x)[:, None] for x in ([seen, 0 * seen], [0 * said, said])]
    subjects = Subjects(*examples, np.arange(4, dtype=np.int32))
    dataclasses.replace(Index.load(copy, part.checksum), subjects=subjects).save(copy)
    bot = Chatbot(copy)
    assert [bot.reply(photo).text for photo in photos] == ["One.", "Two."]
    assert [bot.reply(photos[0], None, [x]).text for x in remarks] == ["Three.", "Four."]


def test_fitted_weights_are_those_that_drew_the_choices():
    random, true = np.random.RandomState(0), np.array([2.0, 0.5])
    scores = random.randn(3000, 10, 2)
    order = np.argsort(-(scores @ true + random.gumbel(size=(3000, 10))), axis=1)
    found = photo_text.fit_weights(np.take_along_axis(scores, order[..., None], 1), np.ones(2))
    np.testing.assert_allclose(found, true, rtol=0.1)


def test_other_weights_under_the_same_name_are_refused(bert):
    described = {**sentences.open_encoder(bert).describe(), "identity": {"weights": "0" * 64}}
    with pytest.raises(UserError, match="other weights"):
        sentences.reopen(described)


@pytest.mark.slow
def test_a_distilled_model_chats_without_the_text_tower(best, scenes, tmp_path, monkeypatch):
    api.train(best("retrieval", {"photo_text.distil": 200, "index_replies": 0}), tmp_path)
    monkeypatch.delattr(photo_text.PhotoText, "tower")
    assert api.index(tmp_path, replies="synthetic")["replies"] > 200
    assert Chatbot(tmp_path).reply(scenes / "images/test_000.png", "Witty").text


@pytest.mark.slow
@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_both_encoders_can_be_tuned(best, bert, tuning, scenes, tmp_path):
    changes = {"sentences.tuning": tuning, "backbone.tuning": tuning, "photo_text.weight": 0.0}
    api.train(best("retrieval", changes), tmp_path)
    params = ModelFolder(tmp_path).only_part().variables["params"]
    for network in (params["sentences"]["network"], params["photo_encoder"]["backbone"]):
        stored = traverse_util.flatten_dict(network)
        assert all(name[-1].startswith("lora_") for name in stored) == (tuning == "lora")
        assert all(x.any() for name, x in stored.items() if name[-1] == "lora_up")
    if tuning == "full":
        given = sentences.open_encoder(bert).network[1]["params"]
        gaps = jax.tree.map(lambda a, b: abs(a - b).max(), given, params["sentences"]["network"])
        assert 0 < max(jax.tree.leaves(gaps)) < 0.05
    assert Chatbot(tmp_path).reply(scenes / "images/test_000.png", "Witty", ["Hello"]).text


@pytest.mark.slow
def test_the_best_generator_learns_and_chats(best, scenes, tmp_path):
    assert api.train(best("generative"), tmp_path)["valid"]["ppl"] < 20
    assert Chatbot(tmp_path).reply(scenes / "images/test_000.png", "Witty", ["Hello"]).text


def test_tuning_siglip_is_refused_while_its_text_score_is_used(best, tmp_path):
    with pytest.raises(UserError, match=r"photo_text\.weight=0"):
        api.train(best("retrieval", {"backbone.tuning": "lora"}), tmp_path)


def test_bfloat16_features_are_close_and_cached_apart(siglip, scenes, monkeypatch):
    backbone, photos = backbones.load(siglip), sorted(scenes.glob("images/test_*"))[:4]
    monkeypatch.setenv("IMAGECHAT_FEATURES", "bfloat16")
    narrow = extract(backbone, photos).arrays["pooled"]
    monkeypatch.delenv("IMAGECHAT_FEATURES")
    wide = extract(backbone, photos).arrays["pooled"]
    assert 1e-5 < np.abs(narrow - wide).max() / np.abs(wide).max() < 3e-2
