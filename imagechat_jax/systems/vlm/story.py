"""A narrative by the paper's method: regions, a question about each, answers, then the text."""

import dataclasses
import functools
import re
from collections.abc import Sequence

from imagechat_jax import decoding
from imagechat_jax.conversation.results import Box, Narrative, Question, Sentence
from imagechat_jax.pretrained.smolvlm_inputs import EncodedPhoto, Message
from imagechat_jax.systems.vlm import mentions, prompts, support
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.prompts import Fact
from imagechat_jax.systems.vlm.regions import Thing
from imagechat_jax.systems.vlm.speaker import Speaker
from imagechat_jax.text import safety

# Chosen on COCO's validation photos.
CANDIDATE = 0.35  # The detector's least score for a thing worth asking about.
_CERTAIN = 0.9  # From here its word is enough.
_YES, _LEAST_ANSWER = 0.7, 0.3  # The least probability of "yes, it is there", and of an answer.
_MOST_THINGS, _SENTENCES = 4, 4

_SHORT = decoding.Options("greedy", max_length=24, block_ngram=0)
_SENTENCE = decoding.Options("greedy", max_length=40, block_ngram=3)
_WHOLE = "What does this photo show?"
_OF_THE_SCENE = ("What is in the background?", "What kind of place is this?")
_ANY_PHOTO = "What interests you most in this photo?"
_NO_NEWS = ("", "yes", "no", "none", "nothing", "unknown", "unanswerable", "not sure", "0")
_IS_OPEN = re.compile(r"(what|which|where|who|how)\b[^.!?]*\?", re.IGNORECASE)


@dataclasses.dataclass
class Story:
    """What can be told of one photo. It is worked out when first needed, and then kept.

    Attributes:
      candidates: The detector's things, most prominent first.
    """

    speaker: Speaker
    photo: EncodedPhoto
    size: tuple[int, int]
    candidates: Sequence[Thing]
    _is_there: dict[str, bool] = dataclasses.field(default_factory=dict)
    _asked: dict[str, str] = dataclasses.field(default_factory=dict)
    _answers: dict[str, str] = dataclasses.field(default_factory=dict)

    def confirmed(self, things: Sequence[Thing], cache: KVCache) -> list[Thing]:
        """Returns the things that the detector is certain of, or that the model sees as well."""
        doubtful = [t.name for t in things if t.score < _CERTAIN and t.name not in self._is_there]
        found = self.speaker.answers(self.photo, list(map(prompts.presence, doubtful)), cache)
        for name, said in zip(doubtful, found, strict=True):
            self._is_there[name] = said.answer == "yes" and said.probability >= _YES
        return [t for t in things if t.score >= _CERTAIN or self._is_there[t.name]]

    def things(self, cache: KVCache) -> list[Thing]:
        return self.confirmed(self.candidates[: _MOST_THINGS + 2], cache)[:_MOST_THINGS]

    def question(self, cache: KVCache) -> Question:
        """Asks which of the photo's things the person cares for."""
        choices = tuple(thing.name for thing in self.things(cache))
        (text,) = self._write([prompts.preference(self.photo, choices)], cache) if choices else [""]
        # If it names a thing, it gives one choice away or brings in a false one.
        is_fair = _IS_OPEN.fullmatch(text) and not mentions.named_in(text)
        return Question(text if is_fair and safety.allows_answer(text) else _ANY_PHOTO, choices)

    def tell(self, style: str, lead: Thing | None, cache: KVCache) -> Narrative:
        """Tells of the whole photo, then of `lead`, which is known to be there, then the rest."""
        others = [t for t in self.things(cache) if not lead or t.name != lead.name]
        things = [lead, *others[: _MOST_THINGS - 2]] if lead else others
        present = [thing.name for thing in (*things, *others)]
        facts: list[Fact] = []
        sentences: list[Sentence] = []
        for fact, box in self._facts(things, bool(lead), cache):
            is_filler = bool(facts) and not fact.thing
            if is_filler and len(sentences) >= _SENTENCES:
                break
            told = [sentence.text for sentence in sentences]
            if text := self._sentence(style, [*facts, fact], told, present, cache):
                facts.append(fact)
                sentences.append(Sentence(text, fact.question, fact.answer, box))
        return Narrative(tuple(sentences), lead.box if lead else None)

    def _facts(
        self, things: Sequence[Thing], is_led: bool, cache: KVCache
    ) -> list[tuple[Fact, Box]]:
        if new := [name for name in ("", *(t.name for t in things)) if name not in self._asked]:
            asking = functools.partial(prompts.question, self.photo)
            wanted = [asking(name) if name else prompts.caption(self.photo) for name in new]
            self._asked.update(zip(new, self._write(wanted, cache), strict=True))
        whole = (0, 0, *self.size)
        plan = [(thing.name, self._asked[thing.name], thing.box) for thing in things]
        if is_led:
            plan.insert(1, (things[0].name, f"Where is the {things[0].name}?", things[0].box))
        plan += [("", question, whole) for question in _OF_THE_SCENE[: _SENTENCES - len(plan)]]
        self._answer([question for _, question, _ in plan], cache)

        caption = self._asked[""].split(". ")[0].rstrip(".")
        facts = [(Fact("", _WHOLE, caption[:1].lower() + caption[1:]), whole)]
        for name, question, box in plan:
            answer = self._answers[question]
            is_new = all(answer != fact.answer for fact, _ in facts)
            if answer and is_new:
                facts.append((Fact(name, question, answer), box))
            elif name and all(name != fact.thing for fact, _ in facts):
                facts.append((Fact(name, "What else is there?", prompts.indefinite(name)), box))
        return facts

    def _answer(self, questions: Sequence[str], cache: KVCache) -> None:
        """Keeps each question's answer, or "" if either is unfit to tell."""
        new = [question for question in dict.fromkeys(questions) if question not in self._answers]
        for question, said in zip(new, self.speaker.answers(self.photo, new, cache), strict=True):
            is_sure = said.probability >= _LEAST_ANSWER and said.answer not in _NO_NEWS
            is_fit = _IS_OPEN.fullmatch(question) and safety.allows_answer(question, said.answer)
            self._answers[question] = said.answer if is_sure and is_fit else ""

    def _sentence(
        self, style: str, facts: list[Fact], told: list[str], present: list[str], cache: KVCache
    ) -> str:
        """If the model's own sentence strays, it tries again from the thing's name."""
        engine, asked = self.speaker.engine, prompts.story(self.photo, style, facts, told)
        for start in dict.fromkeys(("", f"The {facts[-1].thing}" if facts[-1].thing else "")):
            reply = engine.reply(engine.tokenizer.prompt(asked, start), _SENTENCE, cache=cache)
            whole = engine.tokenizer.decode([*engine.tokenizer.text_ids(start), *reply.ids]).strip()
            if (text := support.supported(whole, facts, present)) and text not in told:
                return text
        return ""

    def _write(self, conversations: Sequence[list[Message]], cache: KVCache) -> list[str]:
        engine = self.speaker.engine
        found = engine.generate(
            list(map(engine.tokenizer.prompt, conversations)), _SHORT, cache=cache
        )
        return [replies[0].text for replies in found]
