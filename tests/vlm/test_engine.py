import copy
import dataclasses
import functools

import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from imagechat_jax.decoding import Options, steering
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import linear
from imagechat_jax.pretrained.smolvlm_inputs import Message
from imagechat_jax.systems.vlm import programs
from imagechat_jax.systems.vlm.engine import Engine, KVCache

GREEDY = Options("greedy", max_length=9, min_length=0, block_ngram=0)
BEAMS = Options("beam", width=3, max_length=16, min_length=15, block_ngram=3)
SAMPLES = Options("sample", width=2, max_length=24, temperature=0.7, top_k=40)


@pytest.fixture
def ask(engine, seen):
    def prompt(text, *more, photo=0):
        return engine.tokenizer.prompt([Message("user", [seen[photo], text]), *more])

    return prompt


@pytest.fixture
def likelihoods(uncached):
    return lambda prompt, ids: log_softmax(uncached(prompt, ids[:-1]), -1)[range(len(ids)), ids]


def streamed(pieces):
    texts = []
    while True:
        try:
            texts.append(next(pieces))
        except StopIteration as stop:
            return texts, stop.value


def test_a_later_turn_reads_only_what_is_new(engine, ask, likelihoods):
    cache, first = KVCache(), ask("what is it? " * 20)
    reply = engine.reply(first, BEAMS, cache=cache)
    assert cache.tokens_read == len(first.ids) - 1
    # Random weights write broken characters, so the reply goes on as ids and not as text.
    added = [*reply.ids, engine.tokenizer.end, *engine.tokenizer.text_ids("\nUser: and?" * 12)]
    ids = np.array([*first.ids, *added])
    second = dataclasses.replace(first, ids=ids, is_photo=ids == engine.tokenizer.image)
    second = dataclasses.replace(second, is_target=ids < 0)
    branch, later = copy.copy(cache), engine.reply(second, GREEDY, cache=cache)
    assert cache.tokens_read == len(added) - len(reply.ids) - 1
    assert cache.arrays[0].shape[3] > branch.arrays[0].shape[3]
    assert later.ids == engine.reply(second, GREEDY).ids
    expected = likelihoods(second, [*later.ids, engine.tokenizer.end]).sum()
    assert later.log_prob == pytest.approx(expected, abs=1e-3)
    assert engine.reply(second, GREEDY, cache=branch) == later


def test_another_photo_is_read_again(engine, ask):
    cache = KVCache()
    replies = [engine.reply(ask("what?", photo=n), GREEDY, cache=cache) for n in (0, 1)]
    assert replies[1].log_prob == pytest.approx(
        engine.reply(ask("what?", photo=1), GREEDY).log_prob
    )
    assert replies[1].log_prob != pytest.approx(replies[0].log_prob)


def test_a_batch_gives_each_prompt_its_own_reply(engine, ask):
    prompts = [ask("a" * n, photo=n % 2) for n in range(11)]
    for prompt, (reply,) in zip(prompts, engine.generate(prompts, GREEDY), strict=True):
        alone = engine.reply(prompt, GREEDY)
        assert (reply.ids, reply.log_prob) == (alone.ids, pytest.approx(alone.log_prob, abs=1e-3))


@pytest.mark.parametrize("guidance", [0, 1.5])
def test_beams_are_those_of_plain_python(engine, ask, uncached, likelihoods, guidance):
    prompt, contrast, tokenizer = ask("what is it? Be witty."), ask("what is it?"), engine.tokenizer
    beams = [(0.0, ())]
    for step in range(BEAMS.max_length):
        grown = []
        for total, ids in beams:
            logits = uncached(prompt, ids)[-1]
            if guidance:
                logits = np.asarray(
                    steering.classifier_free_guidance(logits, uncached(contrast, ids)[-1], guidance)
                )
            banned = {ids[n + 2] for n in range(len(ids) - 2) if ids[n : n + 2] == ids[-2:]}
            banned |= {*tokenizer.unspoken, *[tokenizer.end] * (step < BEAMS.min_length)}
            scores = enumerate(log_softmax(logits))
            grown += [(total + s, (*ids, token)) for token, s in scores if token not in banned]
        beams = sorted(grown, reverse=True)[: BEAMS.width]
    best = next((ids for _, ids in beams if ids[-1] == tokenizer.end), beams[0][1])[:-1]
    reply = engine.reply(prompt, BEAMS, contrast=contrast, guidance=guidance)
    assert reply.ids == best
    assert reply.log_prob == pytest.approx(
        likelihoods(prompt, [*best, tokenizer.end]).sum(), abs=1e-3
    )


@pytest.mark.parametrize("options", [GREEDY, BEAMS, dataclasses.replace(SAMPLES, width=1)])
def test_a_stream_is_the_whole_reply_in_pieces(engine, ask, options):
    counts = []
    for seed in range(6):
        prompt = ask(f"what is {seed}?")
        pieces, reply = streamed(engine.stream(prompt, options, seed=seed))
        assert reply == engine.reply(prompt, options, seed=seed)
        assert "".join(pieces) == reply.text
        counts.append(len(pieces))
    assert max(counts) > 1


def test_a_dropped_stream_leaves_the_cache_usable(engine, ask):
    cache = KVCache()
    next(engine.stream(ask("what?"), GREEDY, cache=cache))
    assert engine.reply(ask("what?"), GREEDY, cache=cache) == engine.reply(ask("what?"), GREEDY)
    assert cache.tokens_read == 0


def test_samples_follow_the_seed_and_carry_the_models_own_probability(engine, ask, likelihoods):
    prompt = ask("what?")
    (first,), (other,) = (engine.generate([prompt], SAMPLES, seed=seed) for seed in (0, 1))
    assert len({reply.ids for reply in first + other}) == 4
    for reply in first:
        expected = likelihoods(prompt, [*reply.ids, engine.tokenizer.end]).sum()
        assert reply.log_prob == pytest.approx(expected, abs=1e-3)


def test_candidates_score_as_they_do_alone(engine, ask, likelihoods):
    prompt, texts = ask("what?"), ["yes", "", "x" * 100, "the red <image>", "y" * 60]
    for text, found in zip(texts, engine.score(prompt, texts), strict=True):
        expected = likelihoods(prompt, engine.tokenizer.reply_ids(text))
        np.testing.assert_allclose(found, expected, atol=1e-4)
    assert engine.score(prompt, []) == []


def test_eight_bits_stay_close_and_are_made_once_for_each_adapter(
    tiny, engine, ask, recorded, monkeypatch
):
    def scores(precision, *tuning):
        return Engine(tiny, precision, *tuning).score(ask("what?"), ["the red is a blue"])[0]

    tuning = ({"decoder": {"lora": recorded.adapter(engine.config)}}, recorded.LORA)
    plain, tuned = scores("int8"), scores("int8", *tuning)
    np.testing.assert_allclose(plain, scores("float32"), atol=0.1)
    np.testing.assert_allclose(tuned, scores("float32", *tuning), atol=0.1)
    assert np.abs(plain - tuned).max() > 0.3
    monkeypatch.delattr(linear, "quantise")
    np.testing.assert_array_equal(scores("int8", *tuning), tuned)


# In bfloat16 the many rows keep 8 significant bits, and the score here is about -35.
@pytest.mark.parametrize(("has_bfloat16", "tolerance"), [(False, 0.01), (True, 35 / 2**9)])
def test_one_row_at_eight_bits_agrees_with_many(tiny, ask, monkeypatch, has_bfloat16, tolerance):
    monkeypatch.setattr(linear.precision, "has_fast_bfloat16", lambda: has_bfloat16)
    for program in (programs.read, programs.score):  # Compiled anew, and for this test alone.
        anew = functools.wraps(program.__wrapped__)(lambda *a, f=program.__wrapped__: f(*a))
        monkeypatch.setattr(programs, anew.__name__, jax.jit(anew, static_argnums=0))
    engine, prompt = Engine(tiny, "int8"), ask("what?")
    for options in (GREEDY, BEAMS):
        reply = engine.reply(prompt, options)
        engine.tokenizer.reply_ids = lambda _, ids=reply.ids: [*ids, engine.tokenizer.end]
        assert reply.log_prob == pytest.approx(engine.score(prompt, [""])[0].sum(), abs=tolerance)


def test_the_prompts_words_can_be_banned(engine, ask):
    prompt = ask("".join(map(chr, range(33, 127))))
    options = dataclasses.replace(BEAMS, block_context_ngram=1)
    assert {*engine.reply(prompt, BEAMS).ids} & {*prompt.ids}
    assert not {*engine.reply(prompt, options).ids} & {*prompt.ids}


def test_tuned_weights_replace_the_base_or_are_refused(tiny, engine, base, ask, uncached):
    head = {"kernel": base["decoder"]["head"]["kernel"][::-1]}
    tuned, prompt = Engine(tiny, "float32", {"decoder": {"head": head}}), ask("what?")
    first = engine.tokenizer.reply_ids("a")[0]
    expected = log_softmax(uncached(prompt)[0, ::-1])[first]
    assert tuned.score(prompt, ["a"])[0][0] == pytest.approx(expected, abs=1e-4)
    with pytest.raises(UserError, match="decoder/tail/kernel"):
        Engine(tiny, "float32", {"decoder": {"tail": head}}).score(prompt, ["a"])


def test_a_prompt_past_the_context_is_refused(engine, ask):
    with pytest.raises(UserError, match="reads 1,024"):
        engine.reply(ask("x" * 1020), GREEDY)
