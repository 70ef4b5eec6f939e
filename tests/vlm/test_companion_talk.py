import itertools

import numpy as np
import pytest
from PIL import Image

from imagechat_jax import load_config, load_model
from imagechat_jax.conversation import chatbot
from imagechat_jax.systems.vlm import drafts
from imagechat_jax.systems.vlm.engine import Engine
from imagechat_jax.systems.vlm.memory import Memory
from imagechat_jax.systems.vlm.serving import Served
from imagechat_jax.systems.vlm.speaker import Speaker
from imagechat_jax.text import safety, styles

RED = Image.new("RGB", (8, 8), "red")


def test_every_style_has_its_lines_and_all_pass_the_filter():
    kind, allows = chatbot._KIND_STYLES[0], safety.ReplyFilter().allows
    for style in styles.STANDARD:
        assert all(drafts.opener(style, name) for name in (*drafts.SUBJECTS, drafts.ANYTHING))
        asides = {drafts.aside(style, [said], n) for said in ("Why?", "Nice.") for n in range(8)}
        assert asides == {""} if style == kind else len(asides) == 14 and all(map(allows, asides))


def test_a_talk_hears_no_aside_twice():
    history, heard = ["Look."], []
    for message in itertools.islice(itertools.cycle(["Is it red?", "I like it."]), 20):
        heard.append(drafts.aside("witty", history := [*history, message]))
        history.append("Quite?")
    assert len(set(heard) - {""}) == 14 == 20 - heard.count("")


@pytest.mark.parametrize(
    ("style", "history", "draft", "guidance"),
    [
        ("Witty", [], drafts.opener("Witty", "cat"), 0),
        ("Witty", ["Is it red?"], drafts.aside("Witty", ["Is it red?"]), 0),
        ("Sympathetic", ["He died."], "", 0),
        ("like a pirate", [], "", 1),
    ],
)
def test_a_listed_style_gets_a_draft_in_place_of_guidance(
    tiny, monkeypatch, style, history, draft, guidance
):
    def generate(engine, prompts, options, guidance, **_):
        asked.append((engine.tokenizer.decode(prompts[0].ids), guidance))
        return [[]]

    asked, chances = [], [name == "cat" for name in drafts.SUBJECTS]
    monkeypatch.setattr(Engine, "generate", generate)
    monkeypatch.setattr(Speaker, "choose", lambda *_: np.array(chances))
    model = load_model(tiny, precision="float32")
    model.serve(decoding={"drafts": True, "guidance": 1.0}).replies(RED, style, history)
    ((text, strength),) = asked
    assert (f"Draft: {draft}" in text, strength) == (bool(draft), guidance)


def test_a_model_tuned_from_the_companion_speaks_for_itself():
    shipped, tuned = (
        load_model("starter:companion").config,
        load_config("finetune:starter:companion"),
    )
    assert shipped.decoding.drafts and shipped.model.untuned_answers
    assert not (tuned.decoding.drafts or tuned.model.untuned_answers)


def test_brief_answers_can_be_left_to_the_base(tiny, engine, recorded):
    def answer(speaker, untuned=False):
        kept = Memory(speaker, tiled=False)
        if untuned:
            kept.leave_answers_to(Speaker(speaker.engine.untuned()))
        served = Served(kept, load_config("vlm:smoke").decoding.to_dict(), {}, None)
        served.score_candidates(RED, "", [], ["a"])  # Its KV cache must not reach the base.
        return next(served.answers(RED, "what?"))

    adapter = {"decoder": {"lora": recorded.adapter(engine.config)}}
    tuned = Speaker(Engine(tiny, "float32", adapter, recorded.LORA))
    base = answer(Speaker(engine))
    assert answer(tuned, untuned=True).probability == pytest.approx(
        base.probability, rel=0.01, abs=0
    )
    assert answer(tuned).probability != pytest.approx(base.probability, rel=0.01, abs=0)
