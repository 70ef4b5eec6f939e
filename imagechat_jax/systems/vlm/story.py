"""A narrative by the paper's method: regions, a question about each, answers, then the text."""

import dataclasses
import re
from collections.abc import Iterator, Sequence

from imagechat_jax import decoding
from imagechat_jax.conversation.results import Answer, Box, Narrative, Question, Sentence
from imagechat_jax.pretrained.smolvlm_inputs import EncodedPhoto, Message
from imagechat_jax.systems.vlm import mentions, prompts, questions, support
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
_SURE_COLOUR = 0.5
_MOST_THINGS = 4
_WORDS = 45  # A shorter story goes on to the setting.

_SHORT = decoding.Options("greedy", max_length=24, block_ngram=0)
_SENTENCE = decoding.Options("greedy", max_length=40, block_context_ngram=3)
_WHOLE = "What does this photo show?"
_GREENERY = ("tree", "palm tree", "bush", "fence")
_ANY_PHOTO = "What interests you most in this photo?"
_NO_NEWS = ("", "yes", "no", "none", "nothing", "unknown", "unanswerable", "not sure", "0")
ASKS_TASTE = re.compile(r"\b(most|first|your eye|stands? out|interests?|favou?rite)\b")
_IS_OPEN = re.compile(r"(what|which|where|who|how)\b[^.!?]*\?", re.IGNORECASE)
_IS_DULL = re.compile(r"What colou?rs?\b|What (is|are) the \w+( \w+)?(?<!ing)\?|What is happening")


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
    _written: dict[str, str] = dataclasses.field(default_factory=dict)
    _answers: dict[str, Answer] = dataclasses.field(default_factory=dict)

    def confirmed(self, things: Sequence[Thing], cache: KVCache) -> list[Thing]:
        """Returns the things that the detector is certain of, or that the model sees as well."""
        doubtful = [t.name for t in things if t.score < _CERTAIN and t.name not in self._is_there]
        found = self.speaker.answers(self.photo, list(map(prompts.presence, doubtful)), cache)
        for name, said in zip(doubtful, found, strict=True):
            self._is_there[name] = said.answer == "yes" and said.probability >= _YES
        return [t for t in things if t.score >= _CERTAIN or self._is_there[t.name]]

    def things(self, cache: KVCache) -> list[Thing]:
        """Returns the most prominent things that are there, then perhaps one backdrop or part."""
        minor = [thing for thing in self.candidates if _is_minor(thing.name)]
        wanted = [thing for thing in self.candidates if thing not in minor][: _MOST_THINGS + 1]
        return self.confirmed([*wanted, *minor[:1]], cache)[:_MOST_THINGS]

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
        things = [*filter(None, [lead]), *others][:_MOST_THINGS]
        present = [thing.name for thing in (*things, *others)]
        facts: list[Fact] = []
        sentences: list[Sentence] = []
        for fact, box in self._facts(things, lead, cache):
            told = [sentence.text for sentence in sentences]
            is_long = len(" ".join(told).split()) >= _WORDS
            if is_long and not fact.thing:
                break
            if is_long and fact.thing in mentions.named_in(" ".join(told)):
                continue
            if text := self._sentence(style, [*facts, fact], told, present, cache):
                facts.append(fact)
                sentences.append(Sentence(text, fact.question, fact.answer, box))
        return Narrative(tuple(sentences), lead.box if lead else None)

    def _facts(
        self, things: Sequence[Thing], lead: Thing | None, cache: KVCache
    ) -> Iterator[tuple[Fact, Box]]:
        """Yields the scene's fact, one for each thing and two for the lead, then the setting's."""
        asked = self._questions([thing.name for thing in things], cache)
        self._answer([question for own in asked.values() for question in own[:2]], cache)
        whole, caption = (0, 0, *self.size), self._written[""].split(". ")[0].rstrip(".")
        yield Fact("", _WHOLE, caption[:1].lower() + caption[1:]), whole
        known = caption
        for thing in things:
            is_new = thing == lead or thing.name not in mentions.named_in(known)
            found: list[Fact] = []
            for question in asked[thing.name][:2]:
                answer = self._sure(question)
                # A thing that has not been named yet is news itself.
                if answer and (support.is_news(answer, known) or (is_new and not found)):
                    found.append(Fact(thing.name, question, answer))
                    known += f" {thing.name} {answer}"
                    if thing != lead:
                        break
            if is_new and not found and thing.name != "person":
                found = [Fact(thing.name, "What else is there?", prompts.indefinite(thing.name))]
            yield from ((fact, thing.box) for fact in found)
        for question in questions.OF_THE_SETTING:
            self._answer(questions.OF_THE_SETTING, cache)
            if support.is_news(answer := self._sure(question), known):
                known += f" {answer}"
                yield Fact("", question, answer), whole

    def _questions(self, names: Sequence[str], cache: KVCache) -> dict[str, list[str]]:
        """Returns for each thing the model's own question, if it is apt, and then plain ones.

        A colour is asked for first and goes into those, since it is too little for a sentence.
        """
        new = [name for name in ("", *names) if name not in self._written]
        asking = [
            prompts.question(self.photo, n) if n else prompts.caption(self.photo) for n in new
        ]
        self._written.update(zip(new, self._write(asking, cache), strict=True))
        coloured = list(filter(questions.has_telling_colour, names))
        self._answer([questions.COLOUR.format(name) for name in coloured], cache)
        found = {}
        for name in names:
            own, colour = (
                self._written[name],
                self._sure(questions.COLOUR.format(name), _SURE_COLOUR),
            )
            is_apt = name in own or name in mentions.named_in(own) or name == "person"
            is_apt &= bool(_IS_OPEN.fullmatch(own)) and not _IS_DULL.match(own)
            called = f"{colour} {name}" if support.is_colour(colour) else name
            plain = [question.format(called) for question in questions.about(name)]
            found[name] = list(dict.fromkeys([own.replace(name, called)] * is_apt + plain))
        return found

    def _answer(self, asked: Sequence[str], cache: KVCache) -> None:
        new = [question for question in dict.fromkeys(asked) if question not in self._answers]
        self._answers.update(zip(new, self.speaker.answers(self.photo, new, cache), strict=True))

    def _sure(self, question: str, least: float = _LEAST_ANSWER) -> str:
        """Returns a question's answer, or "" if there is none that is fit to tell."""
        said = self._answers.get(question, Answer("", 0))
        is_sure = said.probability >= least and said.answer not in _NO_NEWS
        is_fit = said.answer not in question and safety.allows_answer(question, said.answer)
        return said.answer if is_sure and is_fit else ""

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


def _is_minor(name: str) -> bool:
    return GROUP_OF[name] in (*MINOR_GROUPS, "building") or name in _GREENERY
