"""A narrative by the paper's method: the answers about a photo's regions, told in turn."""

import dataclasses

from imagechat_jax import decoding
from imagechat_jax.conversation.results import Narrative, Sentence
from imagechat_jax.systems.vlm import prompts, questions, support
from imagechat_jax.systems.vlm.inquiry import Inquiry
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.prompts import Fact
from imagechat_jax.systems.vlm.regions import Thing

_WORDS = 45  # A shorter story also names the place.
_SENTENCE = decoding.Options("greedy", max_length=40, block_context_ngram=3)
_CLAUSE = dataclasses.replace(_SENTENCE, max_length=20)


def tell(inquiry: Inquiry, style: str, lead: Thing | None, cache: KVCache) -> Narrative:
    """Tells of the whole photo, then of `lead`, which is known to be there, then the rest."""
    others = [t for t in inquiry.things(cache) if not lead or t.name != lead.name]
    things = [*filter(None, [lead]), *others]
    present = [thing.name for thing in things]
    facts: list[Fact] = []
    sentences: list[Sentence] = []
    for fact, box in inquiry.facts(things, lead, cache):
        told = [sentence.text for sentence in sentences]
        if fact.question == questions.PLACE and len(" ".join(told).split()) >= _WORDS:
            break
        if text := _sentence(inquiry, style, [*facts, fact], told, present, cache):
            facts.append(fact)
            sentences.append(Sentence(text, fact.question, fact.answer, box))
    return Narrative(tuple(sentences), lead.box if lead else None)


def _sentence(
    inquiry: Inquiry,
    style: str,
    facts: list[Fact],
    told: list[str],
    present: list[str],
    cache: KVCache,
) -> str:
    """If the model's own sentence strays, it tries again from a start that is given.

    With no style to voice, the model pads a fact with guesses, so only the fact is kept.
    """
    fact, options = facts[-1], _SENTENCE if style else _CLAUSE
    caption = ""
    if fact.question == questions.SCENE:  # Its answer is the model's own sentence already.
        caption = support.supported(prompts.spell_answer(fact.answer), facts, present)
        if not style:
            return caption
    engine, asked = inquiry.speaker.engine, prompts.story(inquiry.photo, style, facts, told)
    for start in dict.fromkeys(("", _start(fact))):
        prompt = engine.tokenizer.prompt(asked, start)
        prompt = prompts.guarding_endings(engine.tokenizer, prompt)
        reply = engine.reply(prompt, options, cache=cache)
        whole = engine.tokenizer.decode([*engine.tokenizer.text_ids(start), *reply.ids]).strip()
        text = support.supported(whole, facts, present, shortest=not style)
        if text and text not in told:
            return text
    return caption


def _start(fact: Fact) -> str:
    """The words from which the model cannot miss a fact."""
    if fact.question == questions.ELSE:
        return f"There is also {fact.answer}"
    if fact.question in questions.AT_LENGTH:
        start = questions.AT_LENGTH[fact.question][1]
        return start and f"{start} {fact.answer}"
    return fact.thing and f"The {fact.thing}"
