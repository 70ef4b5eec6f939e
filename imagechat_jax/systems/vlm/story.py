"""A narrative by the paper's method: regions, a question about each, answers, then the text."""

import dataclasses
import re
from collections.abc import Iterator, Sequence

from imagechat_jax import decoding
from imagechat_jax.conversation.results import Box, Narrative, Question, Sentence
from imagechat_jax.pretrained.smolvlm_inputs import EncodedPhoto, Message
from imagechat_jax.systems.vlm import mentions, prompts, support
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.prompts import Fact
from imagechat_jax.systems.vlm.regions import Thing
from imagechat_jax.systems.vlm.speaker import Speaker
from imagechat_jax.systems.vlm.thing_names import GROUP_OF, MINOR_GROUPS
from imagechat_jax.text import safety

# Chosen on COCO's validation photos.
CANDIDATE = 0.35  # The detector's least score for a thing worth asking about.
_CERTAIN = 0.9  # From here its word is enough.
_YES, _LEAST_ANSWER = 0.7, 0.3  # The least probability of "yes, it is there", and of an answer.
_MOST_THINGS = 4
_WORDS = 45  # A shorter story goes on to the setting.

_SHORT = decoding.Options("greedy", max_length=24, block_ngram=0)
_SENTENCE = decoding.Options("greedy", max_length=40, block_context_ngram=3)
_WHOLE = "What does this photo show?"
_OF_A_THING = ("Where is the {}?", "What color is the {}?")
_OF_THE_SETTING = ("What is in the background?", "What kind of place is this?")
_ANY_PHOTO = "What interests you most in this photo?"
_NO_NEWS = ("", "yes", "no", "none", "nothing", "unknown", "unanswerable", "not sure", "0")
ASKS_TASTE = re.compile(r"\b(most|first|your eye|stands? out|interests?|favou?rite)\b")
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
        """Returns the most prominent things that are there, with one backdrop or part at most."""
        minor = [t for t in self.candidates if GROUP_OF[t.name] in MINOR_GROUPS]
        wanted = [t for t in self.candidates if t not in minor[1:]]
        return self.confirmed(wanted[: _MOST_THINGS + 1], cache)[:_MOST_THINGS]

    def question(self, cache: KVCache) -> Question:
        """Asks which of the photo's things the person cares for."""
        choices = tuple(thing.name for thing in self.things(cache))
        (text,) = self._write([prompts.preference(self.photo, choices)], cache) if choices else [""]
        # If it names a thing, it gives one choice away or brings in a false one.
        is_fair = (
            _IS_OPEN.fullmatch(text) and ASKS_TASTE.search(text) and not mentions.named_in(text)
        )
        return Question(text if is_fair and safety.allows_answer(text) else _ANY_PHOTO, choices)

    def tell(self, style: str, lead: Thing | None, cache: KVCache) -> Narrative:
        """Tells of the whole photo, then of `lead`, which is known to be there, then the rest."""
        others = [t for t in self.things(cache) if not lead or t.name != lead.name]
        present = [thing.name for thing in (lead, *others) if thing]
        if len(present) >= _MOST_THINGS:  # The first sentence is sure to name the people.
            others = [thing for thing in others if thing.name != "person"]
        things = [*filter(None, [lead]), *others][: _MOST_THINGS - 1]
        facts: list[Fact] = []
        sentences: list[Sentence] = []
        for fact, box in self._facts(things, lead, cache):
            told = [sentence.text for sentence in sentences]
            if facts and not fact.thing and len(" ".join(told).split()) >= _WORDS:
                break
            if text := self._sentence(style, [*facts, fact], told, present, cache):
                facts.append(fact)
                sentences.append(Sentence(text, fact.question, fact.answer, box))
        return Narrative(tuple(sentences), lead.box if lead else None)

    def _facts(
        self, things: Sequence[Thing], lead: Thing | None, cache: KVCache
    ) -> Iterator[tuple[Fact, Box]]:
        """Yields the scene's fact, one for each thing and two for the lead, then the setting's."""
        if "" not in self._asked:
            (self._asked[""],) = self._write([prompts.caption(self.photo)], cache)
        new = [thing.name for thing in things if thing.name not in self._asked]
        written = self._write([prompts.question(self.photo, name) for name in new], cache)
        self._asked.update(zip(new, written, strict=True))
        own = {t: self._questions(t.name) for t in things}
        self._answer([questions[0] for questions in own.values()], cache)
        lacking = [asked[1] for t, asked in own.items() if t == lead or not self._answers[asked[0]]]
        self._answer(lacking, cache)

        whole, caption = (0, 0, *self.size), self._asked[""].split(". ")[0].rstrip(".")
        yield Fact("", _WHOLE, caption[:1].lower() + caption[1:]), whole
        for thing, questions in own.items():
            found = [
                Fact(thing.name, q, self._answers[q]) for q in questions if self._answers.get(q)
            ]
            if not found and (thing == lead or thing.name not in mentions.named_in(caption)):
                found = [Fact(thing.name, "What else is there?", prompts.indefinite(thing.name))]
            yield from ((fact, thing.box) for fact in found[: 2 if thing == lead else 1])
        for question in _OF_THE_SETTING:
            self._answer([question], cache)
            if (answer := self._answers[question]) and answer not in caption:
                yield Fact("", question, answer), whole

    def _questions(self, name: str) -> list[str]:
        """The model's own question about a thing, if it is about that thing, and two plain ones."""
        asked, is_person = self._asked[name], name == "person"
        plain = ("What is the {} doing?", "What is the {} wearing?") if is_person else _OF_A_THING
        is_apt = name in asked or name in mentions.named_in(asked) or is_person
        own = [asked] if is_apt and _IS_OPEN.fullmatch(asked) else []
        return list(dict.fromkeys([*own, *(question.format(name) for question in plain)]))

    def _answer(self, questions: Sequence[str], cache: KVCache) -> None:
        """Keeps each question's answer, or "" if either is unfit to tell."""
        new = [question for question in dict.fromkeys(questions) if question not in self._answers]
        for question, said in zip(new, self.speaker.answers(self.photo, new, cache), strict=True):
            is_sure = said.probability >= _LEAST_ANSWER and said.answer not in _NO_NEWS
            is_fit = said.answer not in question and safety.allows_answer(question, said.answer)
            self._answers[question] = said.answer if is_sure and is_fit else ""

    def _sentence(
        self, style: str, facts: list[Fact], told: list[str], present: list[str], cache: KVCache
    ) -> str:
        """If the model's own sentence strays, it tries again from the thing's name."""
        engine, asked = self.speaker.engine, prompts.story(self.photo, style, facts, told)
        for start in dict.fromkeys(("", f"The {facts[-1].thing}" if facts[-1].thing else "")):
            prompt = prompts.guarding_endings(
                engine.tokenizer, engine.tokenizer.prompt(asked, start)
            )
            reply = engine.reply(prompt, _SENTENCE, cache=cache)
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
