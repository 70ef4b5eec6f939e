"""Studies made from trained models, and models trained from studies."""

import json

import pytest

from imagechat_jax import to_statement
from imagechat_jax.studies import responses
from imagechat_jax.studies.store import Study

pytestmark = pytest.mark.slow


@pytest.fixture
def rated(imagechat, finish, tmp_path):
    """Creates a study, finishes it and returns its responses."""

    def run(kind, *flags, source="synthetic"):
        path = tmp_path / f"{kind}.study"
        imagechat("study", "create", path, f"--kind={kind}", f"--source={source}", *flags)
        finish(path, person=False)
        return responses.read(Study(path), automated=True)

    return run


def test_a_models_replies_are_its_own_for_that_style_and_history(rated, retriever, scenes):
    from imagechat_jax.conversation.chatbot import Chatbot

    chatbot = Chatbot(retriever)
    rows = rated("engagingness", f"--model=ours={retriever}", "--photos=1")
    assert sorted(row.turn for row in rows) == [1, 2, 3]
    for row in rows:
        reply = chatbot.reply(scenes / "images" / f"{row.photo}.png", row.style, row.history).text
        assert row.options[row.picked - 1 if row.value else 2 - row.picked] == reply
    rows = rated("igc", f"--model=ours={retriever}", "--photos=1")
    assert {row.system for row in rows} == {"reference", *(f"ours, {x}" for x in chatbot.styles)}


def test_evaluates_predictions_make_a_study(rated, imagechat, generator, tmp_path):
    path = tmp_path / "guesses.jsonl"
    imagechat("evaluate", f"--model={generator}", f"--predictions={path}")
    written = {(x["image"], x["reply"]) for x in map(json.loads, path.read_text().splitlines())}
    rows = rated("fit", f"--predictions={path}", "--photos=3")
    shown = [(row.photo, row.text) for row in rows if row.system == "guesses"]
    assert len(shown) == 3 * 3 * 2
    assert set(shown) <= written


@pytest.mark.parametrize(
    ("kind", "flags", "systems"),
    [
        ("diane", [], {"ours"}),
        ("questions", [], {"ours", "ours, vqg_only"}),
        ("same_photo", ["--baselines=no_question"], {"", "ours", "ours, no_question"}),
        ("new_photo", [], {"", "ours", "ours, no_choice"}),
    ],
)
def test_a_narrative_model_and_its_baselines(rated, narrative_model, kind, flags, systems):
    rows = rated(kind, f"--model=ours={narrative_model}", "--photos=2", *flags)
    assert {row.system for row in rows} == systems
    if kind == "same_photo":
        ours = [row for row in rows if row.system == "ours"]
        assert all(row.text.startswith(to_statement(*row.history)) for row in ours)


def test_exported_choices_train_the_preference_model(create, take_part, imagechat, tmp_path):
    """Each rater always picks one animal, which their other choice tells and nothing else does."""
    path, data = create("choices", "--per_rater=2", "--raters=2", photos=10), tmp_path / "data"
    for taste in ["dog", "cat"] * 5:
        take_part(path, lambda _, field, x=taste: field["options"].index(x), person=False)
    imagechat("study", "export", path, f"--output={data}", "--automated")
    model, only = tmp_path / "model", "--config.parts=('preference',)"
    source = f"--config.data.source={data}"
    imagechat("train", "--config=narrative:smoke", only, source, f"--workdir={model}")
    scores = imagechat("evaluate", f"--model={model}", "--split=valid")["parts"]["preference"]
    assert scores["users"] == "automated"
    assert (scores["examples"], scores["accuracy"]) == (4, 100)
    assert scores["baselines"]["no choice vector"]["accuracy"] == 50
