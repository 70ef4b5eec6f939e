"""What is known of a photo: the things in it, and the model's answers to its own questions."""

import dataclasses
import math
import re
from collections.abc import Iterator, Sequence

from imagechat_jax import decoding
from imagechat_jax.conversation.results import Answer, Box, Question
from imagechat_jax.pretrained.smolvlm_inputs import EncodedPhoto, Message
from imagechat_jax.systems.vlm import mentions, prompts, questions, support
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.prompts import Fact
from imagechat_jax.systems.vlm.regions import Thing
from imagechat_jax.systems.vlm.search import Reply
from imagechat_jax.systems.vlm.speaker import Speaker
from imagechat_jax.systems.vlm.thing_names import GROUP_OF, MINOR_GROUPS
from imagechat_jax.text import safety

# Chosen on COCO's validation photos.
CANDIDATE = 0.5  # The detector's least score for a thing worth asking about.
_CERTAIN = 0.7  # From here its word is enough.
UNSEEN = 0.25  # Under this it overrules the model, which nearly always confirms its own words.
# The least probability of "yes, it is there": for a thing that scores _FAIR, and for any other.
_FAIR, _LEAN_YES, _YES = 0.4, 0.3, 0.5
_ASKED_ABOUT, _MOST_THINGS, _CHOICES = 3, 8, 4  # Things beyond the first few are only named.

_SENTENCE = decoding.Options("greedy", max_length=40, block_context_ngram=3)
_SCENES = (questions.SCENE, *questions.CAPTIONS)
_GREENERY = ("tree", "palm tree", "bush", "fence")
_ANY_PHOTO = "What interests you most in this photo?"
_IN_ANY_PHOTO = ("the colours", "the mood")  # To choose from, where no thing is found.
ASKS_TASTE = re.compile(r"\b(most|first|your eye|stands? out|interests?|favou?rite)\b")
_IS_OPEN = re.compile(r"(what|which|where|who|how)\b[^.!?]*\?", re.IGNORECASE)


@dataclasses.dataclass
class Inquiry:
    """What can be told of one photo. It is worked out when first needed, and then kept.

    Attributes:
      candidates: The detector's things, most prominent first.
      unseen: Names that the detector finds no sign of, and that no answer may hold.
    """

    speaker: Speaker
    photo: EncodedPhoto
    size: tuple[int, int]
    candidates: Sequence[Thing]
    unseen: set[str]
    _yes: dict[str, float] = dataclasses.field(default_factory=dict)
    _own: dict[str, str] = dataclasses.field(default_factory=dict)
    _answers: dict[str, Answer] = dataclasses.field(default_factory=dict)

    def confirmed(self, things: Sequence[Thing], cache: KVCache) -> list[Thing]:
        """Returns the things that the detector is certain of, or that the model sees as well."""
        doubtful = [t for t in things if t.score < _CERTAIN]
        chances = self._chances([prompts.presence(thing.name) for thing in doubtful], cache)
        pairs = zip(doubtful, chances, strict=True)
        denied = [t for t, yes in pairs if yes < (_LEAN_YES if t.score >= _FAIR else _YES)]
        return [thing for thing in things if thing not in denied]

    def things(self, cache: KVCache) -> list[Thing]:
        """Returns the most prominent things that are there, then perhaps one backdrop or part."""
        minor = [thing for thing in self.candidates if _is_minor(thing.name)]
        wanted = [thing for thing in self.candidates if thing not in minor][:_MOST_THINGS]
        return self.confirmed([*wanted, *minor[:1]], cache)[:_MOST_THINGS]

    def question(self, cache: KVCache) -> Question:
        """Asks which of the photo's things the person cares for."""
        choices = tuple(thing.name for thing in self.things(cache)[:_CHOICES])
        if not choices:
            return Question(_ANY_PHOTO, _IN_ANY_PHOTO)
        text = self.write([prompts.preference(self.photo, choices)], cache)[0].text
        is_apt = _IS_OPEN.fullmatch(text) and ASKS_TASTE.search(text) and " know" not in text
        # If it names a thing, it gives one choice away or brings in a false one.
        is_fair = is_apt and not mentions.named_in(text)
        return Question(text if is_fair and safety.allows_answer(text) else _ANY_PHOTO, choices)

    def facts(
        self, things: Sequence[Thing], lead: Thing | None, cache: KVCache
    ) -> Iterator[tuple[Fact, Box]]:
        """Yields the scene's fact, one for each main thing, the rest, then the background."""
        main = [t for t in things if t == lead or not _is_minor(t.name)][:_ASKED_ABOUT]
        asked = self._questions([thing.name for thing in main], cache)
        self._answer([*_SCENES, questions.BACKGROUND, questions.LIGHT, *asked.values()], cache)
        said = {
            question: self._sound(answer.answer, things)
            for question, answer in self._answers.items()
        }
        whole = (0, 0, *self.size)
        surest = max(_SCENES, key=lambda q: (bool(said[q]), self._answers[q].probability))
        if known := said[surest]:
            yield Fact("", questions.SCENE, known), whole
        for thing in main:
            answer = said[asked[thing.name]]
            is_new = thing == lead or not support.names(known, thing.name)
            if support.names(answer, thing.name) and (is_new or support.is_news(answer, known)):
                yield Fact(thing.name, asked[thing.name], answer), thing.box
                known += f" {answer}"
            elif thing == lead:
                yield Fact(thing.name, questions.ELSE, _also([thing])), thing.box
                known += f" {thing.name}."
        behind = said[questions.BACKGROUND]
        behind = behind if support.is_news(behind, known) else ""
        named = mentions.with_kinds({"person", *mentions.named_in(f"{known} {behind}")})
        rest = [t for t in things if t != lead and t.name not in named and not _is_minor(t.name)]
        if rest:
            yield Fact("", questions.ELSE, _also(rest[:3])), _around(rest[:3])
        if behind:
            yield Fact("", questions.BACKGROUND, behind), whole

    def light(self, cache: KVCache) -> str:
        """After `facts`, returns what the light is like. The model sees the sun everywhere."""
        answer = self._sound(self._answers[questions.LIGHT].answer, ())
        is_doubtful = "sun" in answer.lower() and self._chances([questions.SUNNY], cache)[0] < _YES
        return "" if is_doubtful else answer

    def write(self, conversations: Sequence[list[Message]], cache: KVCache) -> list[Reply]:
        """Returns the model's next sentence in each, which ends unlike its earlier ones."""
        engine, tokenizer = self.speaker.engine, self.speaker.engine.tokenizer
        asked = [prompts.guarding_endings(tokenizer, tokenizer.prompt(c)) for c in conversations]
        return [best for best, *_ in engine.generate(asked, _SENTENCE, cache=cache)]

    def _chances(self, asked: Sequence[str], cache: KVCache) -> list[float]:
        """Returns each question's probability of a yes."""
        new = [question for question in asked if question not in self._yes]
        for question, said in zip(new, self.speaker.answers(self.photo, new, cache), strict=True):
            self._yes[question] = {"yes": said.probability, "no": 1 - said.probability}.get(
                said.answer, 0
            )
        return [self._yes[question] for question in asked]

    def _questions(self, names: Sequence[str], cache: KVCache) -> dict[str, str]:
        """Returns for each thing the model's own question if it is apt, and else a plain one."""
        new = [name for name in names if name not in self._own]
        written = self.write([prompts.question(self.photo, name) for name in new], cache)
        for name, own in zip(new, (reply.text for reply in written), strict=True):
            is_apt = _IS_OPEN.fullmatch(own) and support.names(own, name)
            is_apt = is_apt and len(mentions.named_in(own)) < 2 and safety.allows_answer(own)
            self._own[name] = own if is_apt else questions.about(name)
        return {name: self._own[name] for name in names}

    def _answer(self, asked: Sequence[str], cache: KVCache) -> None:
        """Keeps each answer's first sentence, with the mean probability of a token."""
        new = [question for question in dict.fromkeys(asked) if question not in self._answers]
        wordings = [
            prompts.reply(self.photo, "", [q])
            if q in questions.CAPTIONS
            else prompts.long_answer(self.photo, q)
            for q in new
        ]
        for question, reply in zip(new, self.write(wordings, cache), strict=True):
            sure = math.exp(reply.log_prob / (len(reply.ids) + 1))
            self._answers[question] = Answer(support.first_sentence(reply.text), sure)

    def _sound(self, answer: str, things: Sequence[Thing]) -> str:
        """Returns the start of an answer that is fit to tell, which may be nothing."""
        # The detector often passes over a backdrop, so its silence there means nothing.
        absent = {name for name in self.unseen if name != "person" and not _is_minor(name)}
        sound = support.cut_before(absent - {thing.name for thing in things}, answer)
        return f"{sound}." if sound and safety.allows_sentence(sound) else ""


def _also(things: Sequence[Thing]) -> str:
    *others, last = (prompts.indefinite(thing.name) for thing in things)
    listed = f"{', '.join(others)} and {last}" if others else last
    return f"There {'are' if listed.startswith('some ') else 'is'} also {listed}."


def _is_minor(name: str) -> bool:
    return GROUP_OF[name] in (*MINOR_GROUPS, "building") or name in _GREENERY


def _around(things: Sequence[Thing]) -> Box:
    x0, y0, x1, y1 = zip(*(thing.box for thing in things), strict=True)
    return min(x0), min(y0), max(x1), max(y1)
