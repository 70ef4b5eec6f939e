import json
import shutil

import jax
import numpy as np
import pytest
from flax import traverse_util

from imagechat_jax import Chatbot, UserError, api
from imagechat_jax.data.photos import open_photo
from imagechat_jax.pretrained import backbones, sentences
from imagechat_jax.pretrained.extraction import extract
from imagechat_jax.systems.retrieval import photo_text
from imagechat_jax.systems.retrieval.index import Index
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
    vectors = task.reply_vectors(variables, turns.corpus.replies())
    by_vectors = (task.context_vectors(variables, turns) * vectors).sum(axis=1)
    by_parts = np.concatenate(task.scores(variables, turns, turns.corpus.reply[:, None]))
    np.testing.assert_allclose(by_vectors, by_parts, atol=1e-4)


@pytest.fixture(scope="module")
def labelled(model, tmp_path_factory):
    """The model with replies and subjects of its own, whose bonuses outweigh its scores."""
    folder = tmp_path_factory.mktemp("labelled")
    subjects = {
        "photos": {"red": ["a red circle", "a red square"], "blue": ["a blue triangle"]},
        "remarks": {"shape": ["A red circle."], "praise": ["I love it!", "So nice."]},
        "photo_weight": 1e3,
        "remark_weight": 1e7,
    }
    (folder / "subjects.json").write_text(json.dumps(subjects))
    (folder / "table.csv").write_text(
        "text,turn,style,subject\nOne.,1,Witty,Red\nTwo.,1,Witty,blue\n"
        "Three.,2,Witty,shape\nFour.,2,Witty,praise\nFive.,2,Angry,praise\n"
    )
    files = {"replies": folder / "table.csv", "subjects": folder / "subjects.json"}
    api.index(model, **files, style_bonus=2e3, output=folder / "model")
    return folder / "model"


def opened(folder):
    return Index.load(folder, ModelFolder(folder).only_part().checksum)


def test_a_subject_scores_its_nearest_example_and_picks_the_reply(labelled, siglip, scenes):
    task, photo = ModelFolder(labelled).only_part().task, scenes / "images/test_000.png"
    (seen,) = photo_text.unit_rows(task.backbone([open_photo(photo)])["pooled"])
    shapes = ("red circle", "red square", "blue triangle")
    cosines = sentences.open_encoder(siglip).encode([f"a photo of a {x}." for x in shapes]) @ seen
    turn = task.one_turn(task.encode_photo(open_photo(photo)), "", [])
    (matches,) = opened(labelled).subjects.matches(task, turn)
    expected = [1e3 * max(cosines[:2]), 1e3 * cosines[2], 0, 0]
    np.testing.assert_allclose(matches, expected, atol=1e-2)
    bot = Chatbot(labelled)
    assert bot.reply(photo, "Witty", ["A red circle."]).text == "Three."
    assert bot.reply(photo, "Witty", ["So nice."]).text == "Four."
    assert bot.reply(photo, "Angry", ["So nice."]).text == "Five."


def test_evaluate_ranks_indexed_replies_as_chat_does(labelled, own_data):
    asked = [("A red circle.", "Witty", "Three."), ("So nice.", "Witty", "Four.")]
    asked += [("So nice.", "Angry", "Five."), ("I love it!", "Witty", "Four.")]
    records = [
        {
            "image": "test_000",
            "dialog": [["Shy", remark], [style, reply]],
            "candidates": [[remark, "Hello."], ["Three.", "Four.", "Five."]],
        }
        for remark, style, reply in asked
    ]
    scores = api.evaluate(labelled, own_data(test=records))
    assert scores["turns"]["2"]["r@1"] == 100
    assert scores["without_bonuses"]["r@1"] < scores["r@1"]
    assert (scores["labelled_candidates"], scores["labelled_true_replies"]) == (3, 4)


def test_the_datas_own_styles_earn_no_bonus(model, labelled):
    plain, served = api.evaluate(model), api.evaluate(labelled)
    assert served["labelled_candidates"] == 0
    assert all(served[name] == plain[name] for name in ("r@1", "r@5", "baselines"))


def test_new_replies_keep_the_bonuses_and_need_no_labels(labelled, scenes, tmp_path):
    copy = shutil.copytree(labelled, tmp_path / "copy")
    (tmp_path / "new.csv").write_text("text,style,subject\nSix.,,\nSeven.,Witty,shape\n")
    (tmp_path / "more.json").write_text('{"remarks": {"greeting": ["Hello!"]}}')
    api.index(copy, replies=tmp_path / "new.csv", subjects=tmp_path / "more.json")
    before, after = opened(labelled), opened(copy)
    assert (after.style_bonus, after.subjects.names) == (2e3, (*before.subjects.names, "greeting"))
    np.testing.assert_array_equal(after.subjects.photo_examples[:4], before.subjects.photo_examples)
    api.index(copy, replies=labelled.parent / "table.csv", add=True)
    reply = Chatbot(copy).reply(scenes / "images/test_000.png", "Witty", ["So nice."])
    assert {reply.text, reply.alternatives[0]} == {"Six.", "Four."}
    (tmp_path / "new.csv").write_text("text,subject\nEight.,prase\n")
    with pytest.raises(UserError, match=r"'prase'.*such as praise"):
        api.index(copy, replies=tmp_path / "new.csv")


@pytest.mark.parametrize("keep", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_fine_tuned_model_keeps_its_parents_replies(labelled, keep, tmp_path, monkeypatch):
    config = api.load_config(f"finetune:{labelled}")
    assert config.keep_replies
    config.data.source, config.train.steps = "synthetic", 1
    config.index_replies, config.keep_replies = 3, keep
    read, texts = [], photo_text.PhotoText.texts
    monkeypatch.setattr(photo_text.PhotoText, "texts", lambda *x: read.extend(x[2]) or texts(*x))
    api.train(config, tmp_path)
    assert read and "One." not in read  # The slow tower's vectors come from the parent's index.
    parent, child, part = opened(labelled), opened(tmp_path), ModelFolder(tmp_path).only_part()
    assert child.replies[:-3] == parent.replies * keep
    assert (child.style_bonus, bool(child.subjects)) == (2e3 * keep, keep)
    fresh = part.task.reply_vectors(part.variables, [reply.text for reply in child.replies])
    np.testing.assert_allclose(child.vectors, fresh, atol=1e-5)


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
    monkeypatch.setattr(sentences.SiglipText, "encode", None)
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
