"""`evaluate` on the tiny model, against the same model as served."""

import itertools
import json

import numpy as np
import pytest
from PIL import Image

from imagechat_jax import Chatbot, Narrator, UserError, evaluate, load_model
from imagechat_jax.metrics.styles import StyleClassifier
from imagechat_jax.pretrained.smolvlm_inputs import Message
from imagechat_jax.systems.vlm import prompts
from imagechat_jax.systems.vlm.engine import Engine

SHORT = {"max_length": 12}
TALKS = {
    "red": [["Sweet", "it is red"], ["Angry", "no no no"]],
    "green": [["Angry", "no green"], ["Sweet", "yes yes"]],
    "absent": [["Sweet", "yes a blue"], ["Angry", "what no"]],
}


@pytest.fixture
def model(tiny):
    return load_model(tiny, precision="float32")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for name, colour in {"red": "red", "green": "green", "1": "red", "2": "blue"}.items():
        Image.new("RGB", (40, 40), colour).save(tmp_path / "images" / f"{name}.png")
    return tmp_path


@pytest.fixture
def dialogues(folder):
    talks = [{"image_hash": name, "dialog": turns} for name, turns in TALKS.items()]
    for split in ("train", "test"):
        (folder / f"{split}.json").write_text(json.dumps(talks))
    return folder


def test_dialogue_scores_are_those_of_the_served_model(model, dialogues, monkeypatch):
    output = dialogues / "replies.jsonl"
    scores = evaluate(model, dialogues, decoding=SHORT, predictions=output)
    bot, served = Chatbot(model, decoding=SHORT, filter_offensive=False), model.serve()
    rows, hits = [json.loads(line) for line in output.read_text().splitlines()], []
    for row in rows:
        photo = Image.new("RGB", (40, 40), row["image"]) if row["image"] != "absent" else None
        turn = (photo, row["style"], row["history"])
        assert bot.reply(*turn).text == row["reply"]
        rivals = [other["true_reply"] for other in rows if other["image"] != row["image"]]
        hits.append(served.score_candidates(*turn, [row["true_reply"], *rivals]).argmax() == 0)
    assert (scores["examples"], scores["candidates"], scores["missing_images"]) == (6, 5, 1)
    assert scores["r@1"] == pytest.approx(100 * np.mean(hits))
    assert scores["with_photo"]["r@1"] == pytest.approx(100 * np.mean(hits[:4]))
    assert scores["baselines"]["true replies"]["style"] == 100
    assert scores["baselines"]["constant reply"]["style"] == 50

    only = evaluate(model, dialogues, parts=["photo_ranking"])
    assert (only["examples"], only["r@1"]) == (4, scores["with_photo"]["r@1"])
    assert not {"ppl", "f1"} & only.keys()
    monkeypatch.setattr(Engine, "_read", None)  # A second run has nothing left to compute.
    assert evaluate(model, dialogues, decoding=SHORT) == scores


def test_only_the_work_that_is_asked_for_is_done(model, dialogues, monkeypatch):
    scored, score = [], Engine.score
    monkeypatch.setattr(Engine, "score", lambda *a, **k: scored.append(a[2]) or score(*a, **k))
    monkeypatch.setattr(Engine, "generate", None)
    found = evaluate(model, dialogues, parts=["perplexity"], limit=3, missing_photos="skip")
    assert found["examples"] == 3 and found["ppl"] > 1
    assert [len(texts) for texts in scored] == [1, 1, 1]
    with pytest.raises(UserError, match="--decoding is for the replies"):
        evaluate(model, dialogues, parts=["ranking"], decoding=SHORT)
    with pytest.raises(UserError, match="no 'vqa' to score"):
        evaluate(model, dialogues, parts=["vqa"])


def test_vqa_accuracy_counts_the_answers_that_ask_gives(model, folder):
    asked = {7: (2, "what is it"), 8: (1, "is it red"), 9: (2, "is it blue")}
    given = {
        number: Narrator(model).ask(folder / "images" / f"{photo}.png", text).answer
        for number, (photo, text) in asked.items()
    }
    truth = {**given, 8: "something else"}
    files = {
        "questions": [
            {"question_id": n, "image_id": p, "question": q} for n, (p, q) in asked.items()
        ],
        "annotations": [
            {"question_id": n, "image_id": p, "answers": [{"answer": truth[n]}]}
            for n, (p, _) in asked.items()
        ],
    }
    for name, records in files.items():
        (folder / f"test_{name}.json").write_text(json.dumps({name: records}))
    scores = evaluate(model, folder, predictions=(output := folder / "out" / "answers.json"))
    assert scores["accuracy"] == pytest.approx(200 / 3)
    assert {row["question_id"]: row["answer"] for row in json.loads(output.read_text())} == given


def test_questions_without_ids_or_direct_answers_are_scored_and_named(model, folder):
    given = Narrator(model).ask(folder / "images" / "1.png", "what is it").answer
    record = {"image_id": 1, "question": "what is it", "choices": [given], "correct_choice_idx": 0}
    (folder / "aokvqa_test.json").write_text(json.dumps([record]))
    scores = evaluate(model, folder, predictions=(output := folder / "out" / "answers.json"))
    assert scores["accuracy"] == 100
    assert json.loads(output.read_text()) == [
        {"image": "1", "question": "what is it", "answer": given}
    ]


def test_a_records_style_is_asked_for_as_chat_asks(model, folder, engine):
    said = {"prompt": ["hello", "no", "what"], "completion": ["it is red"]}
    roles = itertools.cycle(["user", "assistant"])
    record = {key: [{"role": next(roles), "content": t} for t in said[key]] for key in said}
    (folder / "test.jsonl").write_text(json.dumps(record))
    plain = evaluate(model, folder)["ppl"]
    (folder / "test.jsonl").write_text(json.dumps({**record, "style": "witty"}))
    asked = engine.tokenizer.prompt(prompts.reply(None, "Witty", said["prompt"]))
    (log_probs,) = engine.score(asked, said["completion"])
    styled = evaluate(model, folder)["ppl"]
    assert styled == pytest.approx(np.exp(-log_probs.mean()), rel=1e-5)
    assert styled != pytest.approx(plain, rel=1e-3)


def test_a_chats_perplexity_covers_each_of_the_assistants_turns(model, folder, engine, uncached):
    turns = [("user", "what"), ("assistant", "it is red"), ("user", "no"), ("assistant", "blue")]
    chats = [turns, [("user", "x" * 2000), ("assistant", "Too long.")]]
    records = [{"messages": [{"role": r, "content": c} for r, c in chat]} for chat in chats]
    (folder / "test.jsonl").write_text("\n".join(map(json.dumps, records)))
    talk = engine.tokenizer.encode([Message(*turn) for turn in turns])
    logits = uncached(engine.tokenizer.encode([]), talk.ids[1:])[:-1].astype(float)
    losses = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(logits)), talk.ids[1:]]
    scores = evaluate(model, folder)
    assert scores["examples"] == 1
    assert scores["ppl"] == pytest.approx(np.exp(losses[talk.is_target[1:]].mean()), rel=1e-3)


def test_the_style_percentile_is_the_share_of_other_styles_that_fit_worse():
    classifier = StyleClassifier(["so sweet", "so angry", "sweet but angry"], [0, 1, 2], 3)
    assert [classifier.percentile("Sweet", style) for style in range(3)] == [100, 0, 50]
    assert classifier.percentile("unknown words", 1) == 50
