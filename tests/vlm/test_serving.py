"""The tiny model in use, untuned. Its words are noise, so these test what surrounds them."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from PIL import Image

import imagechat_jax
from imagechat_jax import Chatbot, Narrator, UserError, load_model
from imagechat_jax.pretrained.smolvlm_inputs import Message
from imagechat_jax.systems.vlm import prompts
from imagechat_jax.systems.vlm.engine import Engine

RED, BLUE = (Image.new("RGB", (64, 48), colour) for colour in ("red", "blue"))
SHORT = {"max_length": 12}


@pytest.fixture
def model(tiny):
    return load_model(tiny, precision="float32")


@pytest.fixture
def calls(monkeypatch):
    """Records the photos that are encoded, and each prompt's length and its tokens read."""
    found, see, read = {"see": [], "read": []}, Engine.see, Engine._read

    def reading(self, asked, cache, room):
        layout = read(self, asked, cache, room)
        found["read"].append((len(asked[0].ids), cache.tokens_read))
        return layout

    monkeypatch.setattr(Engine, "see", lambda *a: found["see"].append(a[1:]) or see(*a))
    monkeypatch.setattr(Engine, "_read", reading)
    return found


def test_the_model_speaks_last_and_each_user_turn_ends_with_the_style(seen):
    opening, *rest = prompts.reply(seen[0], "aloof (detached, distant)", ["Mine.", "Yours."])
    asked = "Make a short remark about this photo.\nReply in this style: Aloof."
    assert opening == Message("user", [seen[0], asked])
    assert rest == [("assistant", "Mine."), ("user", "Yours.\nReply in this style: Aloof.")]
    styled = "Yours.\nReply in this style: like a pirate."
    assert prompts.reply(None, "like a pirate", ["Yours."]) == [("user", styled)]


def test_a_conversation_sees_its_photo_once_and_reads_only_what_is_new(model, calls):
    bot, history = Chatbot(model, decoding=SHORT), ["it is the red " * 8]
    history += [bot.reply(RED, "Witty", history).text, "what"]
    bot.reply(BLUE, "Witty", ["no"])  # Another visitor comes between.
    bot.reply(RED.copy(), "Witty", history)
    assert len(calls["see"]) == 2
    (first, _), _, (last, read) = calls["read"]
    assert read <= last - first + len("\nReply in this style: Witty.  Assistant:") < last


def test_visitors_at_once_get_what_each_would_get_alone(model, tiny):
    visits = [(photo, "Witty", [said]) for photo in (RED, BLUE, None) for said in ("yes", "no")]
    bots = (Chatbot(load_model(tiny, precision="float32"), decoding=SHORT) for _ in visits)
    alone = [bot.reply(*visit).text for bot, visit in zip(bots, visits, strict=True)]
    shared = Chatbot(model, decoding=SHORT)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda visit: shared.reply(*visit).text, visits * 2)) == alone * 2
    assert len(set(alone)) > 1


def test_a_long_talk_drops_old_turns_and_seldom_reads_the_rest_again(model, calls):
    bot, history = Chatbot(model, decoding=SHORT), [f"{n} is the red" for n in range(131)]
    for stop in range(121, 133, 2):
        bot.reply(RED, "", history[:stop])
    assert all(600 < length <= 1024 - 12 for length, _ in calls["read"])
    assert sum(read > 200 for _, read in calls["read"][1:]) <= 1
    with pytest.raises(UserError, match="the model reads 1,024"):
        bot.reply(RED, "", ["x" * 2000])


@pytest.mark.parametrize("changes", [{}, {"method": "beam", "guidance": 1.0}])
def test_a_stream_gives_the_reply(model, changes):
    bot = Chatbot(model, decoding=SHORT | changes)
    assert "".join(bot.stream(RED, "Witty", ["what"])) == bot.reply(RED, "Witty", ["what"]).text


@pytest.mark.parametrize(
    "pieces, shown",
    [
        (["A cl", "ass", "ic ass", "embly", " line."], ["A", " classic", " assembly", " line."]),
        (["Nice, you bas", "tard", " you"], ["Nice, you", "..."]),
        (["Nice, you bas", "tard"], ["Nice, you", "..."]),
        (["Bas", "tard", " you"], ["Another."]),
        (["what a", " fine", " day"], ["Another."]),
        (["What a", " fine", " red", " hat"], ["What a fine red", " hat"]),
    ],
)
def test_a_stream_shows_whole_words_and_none_that_offend_or_repeat(model, pieces, shown):
    served = model.serve()
    served.stream, served.resample = lambda *_: pieces, lambda *_: ["Another."]
    assert list(Chatbot(model).stream(None, "", ["What a fine day!"])) == shown


def test_a_ranker_orders_samples_by_what_the_context_adds(model, engine):
    reply = Chatbot(model, ranker=model, decoding=SHORT).reply(RED, "Witty", ["what"])
    texts = [reply.text, *reply.alternatives]
    turns = (prompts.reply(engine.see(RED), "Witty", ["what"]), prompts.reply(None, "", []))
    given, alone = (
        np.array([found.sum() for found in engine.score(engine.tokenizer.prompt(turn), texts)])
        for turn in turns
    )
    scores = model.serve().score_candidates(RED, "Witty", ["what"], texts)
    np.testing.assert_allclose(scores, given - alone, atol=1e-3)
    assert len(texts) > 2 and (np.diff(scores) <= 1e-3).all()


def test_ask_gives_the_engines_answer_and_tiles_on_request(model, tiny, imagechat, calls, tmp_path):
    RED.save(photo := tmp_path / "red.png")
    flags = ["ask", photo, f"--model={tiny}", "--question=what is it", "--precision=float32"]
    found = Narrator(model).ask(RED, "what is it")
    assert found.answer and 0 < found.probability < 1
    assert imagechat(*flags) == {"answer": found.answer, "probability": found.probability}
    assert imagechat(*flags, "--tiled")["probability"] != found.probability
    assert [tiled for _, tiled in calls["see"]] == [False, False, True]


def test_what_cannot_be_done_is_refused(model, tiny, tmp_path):
    with pytest.raises(UserError, match="retrieval model, which takes no precision"):
        load_model("starter:retrieval", precision="int8")
    with pytest.raises(UserError, match=r"no decoding\.repeat_penalty"):
        Chatbot(model, decoding={"repeat_penalty": 1.0})
    with pytest.raises(UserError, match="shape samples alone"):
        Chatbot(model, decoding={"top_k": 5})
    with pytest.raises(UserError, match="cannot locate"):
        Narrator(model).locate(RED, "it")
    other = shutil.copytree(tiny, tmp_path / "bert")
    (other / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(UserError, match=r"model\.json is absent"):
        load_model(other)


def test_an_untuned_model_has_a_module_and_can_be_fine_tuned(model, tiny):
    part = model.only_part()
    assert jax.eval_shape(part.task.apply, part.variables, part.task.blank_batch(1)).size == 512
    assert imagechat_jax.load_config(f"finetune:{tiny}").model.base == tiny


def test_only_the_endings_of_its_own_earlier_turns_are_guarded(engine):
    tokenizer = engine.tokenizer
    asked = tokenizer.prompt(prompts.reply(None, "", ["yes, no", "red, what a hat", "no, yes"]))
    guarded = prompts.guarding_endings(tokenizer, asked)
    assert tokenizer.decode(list(np.asarray(guarded.ids)[guarded.is_context])) == ", what a hat"


@pytest.mark.parametrize(
    ("guide_answers", "said", "is_guided"),
    [(True, "Is it red?", True), (False, "Is it red?", False), (False, "It is red.", True)],
)
def test_answers_can_be_left_unguided(model, monkeypatch, guide_answers, said, is_guided):
    strengths, search = [], Engine._search
    monkeypatch.setattr(Engine, "_search", lambda *a: strengths.append(a[4]) or search(*a))
    changes = SHORT | {"guidance": 1.0, "guide_answers": guide_answers}
    model.serve(decoding=changes).replies(RED, "Witty", [said])
    assert strengths == [float(is_guided)]
