"""A narrative by the paper's method: the answers about a photo's regions, told in turn."""

from collections.abc import Sequence

from imagechat_jax.conversation.results import Box, Narrative, Sentence
from imagechat_jax.systems.vlm import prompts, questions, support
from imagechat_jax.systems.vlm.inquiry import Inquiry
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.prompts import Fact
from imagechat_jax.systems.vlm.regions import Thing

_WORDS = 45  # A shorter story also tells of the light.


def tell(
    inquiry: Inquiry, style: str, lead: Thing | None, cache: KVCache, asides: Sequence[str] = ()
) -> Narrative:
    """Tells of the whole photo, then of `lead`, which is known to be there, then the rest.

    The model retells each answer, having read its earlier sentences, and works one of `asides`
    into every second. If it strays, the answer stands as the model first gave it.
    """
    others = [t for t in inquiry.things(cache) if not lead or t.name != lead.name]
    things = [*filter(None, [lead]), *others]
    facts: list[Fact] = []
    sentences: list[Sentence] = []
    drafts = (draft for aside in asides for draft in (aside, ""))

    def add(fact: Fact, box: Box) -> None:
        facts.append(fact)
        told, text = [sentence.text for sentence in sentences], ""
        if told or style:  # A plain story's first answer has nothing to follow on from.
            asked = prompts.story(inquiry.photo, style, facts, told, next(drafts, ""))
            written, present = inquiry.write([asked], cache)[0].text, (t.name for t in things)
            text = support.supported(written, facts, present, shortest=not style)
        text = text if text and text not in told else fact.answer
        sentences.append(Sentence(text, fact.question, fact.answer, box))

    for fact, box in inquiry.facts(things, lead, cache):
        add(fact, box)
    known = " ".join(fact.answer for fact in facts)
    is_short = 0 < sum(len(sentence.text.split()) for sentence in sentences) < _WORDS
    if is_short and support.is_news(light := inquiry.light(cache), known):
        add(Fact("", questions.LIGHT, light), (0, 0, *inquiry.size))
    return Narrative(tuple(sentences), lead.box if lead else None)
