"""What is known of a photo: the things in it, and the model's answers to its own questions."""

import dataclasses
import re
from collections.abc import Iterator, Sequence

from imagechat_jax import decoding
from imagechat_jax.conversation.results import Answer, Box, Question
from imagechat_jax.pretrained.smolvlm_inputs import EncodedPhoto, Message
from imagechat_jax.systems.vlm import mentions, prompts, questions, support
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.prompts import Fact
from imagechat_jax.systems.vlm.regions import Thing
from imagechat_jax.systems.vlm.speaker import Speaker
from imagechat_jax.systems.vlm.thing_names import GROUP_OF, MINOR_GROUPS
from imagechat_jax.text import safety

# Chosen on COCO's validation photos.
CANDIDATE = 0.5  # The detector's least score for a thing worth asking about.
_CERTAIN = 0.85  # From here its word is enough.
UNSEEN = 0.25  # Under this it overrules the model, which nearly always confirms its own words.
_YES, _LEAST_ANSWER = 0.5, 0.15  # The least probability of "yes, it is there", and of an answer.
_SURE_COLOUR = 0.45
_ASKED_ABOUT, _MOST_THINGS, _CHOICES = 4, 6, 4  # Things beyond the first few are only named.

_SHORT = decoding.Options("greedy", max_length=28, block_ngram=0)
_GREENERY = ("tree", "palm tree", "bush", "fence")
_ANY_PHOTO = "What interests you most in this photo?"
_IN_ANY_PHOTO = ("the colours", "the mood")  # To choose from, where no thing is found.
_NO_NEWS = ("", "yes", "no", "none", "nothing", "unknown", "unanswerable", "not sure", "0")
ASKS_TASTE = re.compile(r"\b(most|first|your eye|stands? out|interests?|favou?rite)\b")
_IS_OPEN = re.compile(r"(what|which|where|who|how)\b[^.!?]*\?", re.IGNORECASE)
_IS_DULL = re.compile(r"colou?r|made of|happening|^What (is|are) the \w+( \w+)?(?<!ing)\?")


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
    _is_there: dict[str, bool] = dataclasses.field(default_factory=dict)
    _own: dict[str, str] = dataclasses.field(default_factory=dict)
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
        wanted = [thing for thing in self.candidates if thing not in minor][:_MOST_THINGS]
        return self.confirmed([*wanted, *minor[:1]], cache)[:_MOST_THINGS]

    def question(self, cache: KVCache) -> Question:
        """Asks which of the photo's things the person cares for."""
        choices = tuple(thing.name for thing in self.things(cache)[:_CHOICES])
        if not choices:
            return Question(_ANY_PHOTO, _IN_ANY_PHOTO)
        (text,) = self._write([prompts.preference(self.photo, choices)], cache)
        is_apt = _IS_OPEN.fullmatch(text) and ASKS_TASTE.search(text) and " know" not in text
        # If it names a thing, it gives one choice away or brings in a false one.
        is_fair = is_apt and not mentions.named_in(text)
        return Question(text if is_fair and safety.allows_answer(text) else _ANY_PHOTO, choices)

    def facts(
        self, things: Sequence[Thing], lead: Thing | None, cache: KVCache
    ) -> Iterator[tuple[Fact, Box]]:
        """Yields the scene's fact, one for each main thing, the other things, then the setting."""
        main = [t for t in things if t == lead or GROUP_OF.get(t.name) != "clothing"][:_ASKED_ABOUT]
        asked = self._questions([thing.name for thing in main], cache)
        self._answer([question for own in asked.values() for question in own[:2]], cache)
        whole, known = (0, 0, *self.size), self._sure(questions.SCENE)
        if known:
            yield Fact("", questions.SCENE, known), whole
        for thing in main:
            is_new = thing == lead or thing.name not in mentions.named_in(known)
            found: list[Fact] = []
            for question in asked[thing.name][:2]:
                answer = self._sure(question)
                # A thing that has not been named yet is news itself.
                is_news = support.is_news(answer, known) or (is_new and not found)
                if answer and is_news and (thing == lead or not found):
                    found.append(Fact(thing.name, question, answer))
                    known += f". {thing.name}. {answer}"
            if thing == lead and not found:
                found = [Fact(thing.name, questions.ELSE, prompts.indefinite(thing.name))]
                known += f". {thing.name}"
            yield from ((fact, thing.box) for fact in found)
        behind = self._sure(questions.BACKGROUND)
        # Asked for the background, the model often describes the subject again.
        is_again = mentions.named_in(" ".join(behind.split()[:2])) & mentions.named_in(known)
        behind = behind if support.is_news(behind, known) and not is_again else ""
        named = mentions.with_kinds(
            {"person", *mentions.named_in(known), *mentions.named_in(behind)}
        )
        if rest := [thing for thing in things if thing != lead and thing.name not in named][:3]:
            listed = " and ".join(prompts.indefinite(thing.name) for thing in rest)
            yield (
                Fact("", questions.ELSE, listed.replace(" and ", ", ", len(rest) // 3)),
                _around(rest),
            )
        if behind:
            yield Fact("", questions.BACKGROUND, behind), whole
        self._answer([questions.PLACE], cache)
        if support.is_news(place := self._sure(questions.PLACE), f"{known} {behind}"):
            yield Fact("", questions.PLACE, place), whole

    @property
    def _absent(self) -> set[str]:
        """The detector often passes over a backdrop, so its silence there means nothing."""
        return {name for name in self.unseen if name != "person" and not _is_minor(name)}

    def _questions(self, names: Sequence[str], cache: KVCache) -> dict[str, list[str]]:
        """Returns for each thing the model's own question, if it is apt, and then plain ones.

        A colour is asked for first and goes into those, since it is too little for a sentence.
        """
        new = [name for name in names if name not in self._own]
        long = [question for question in questions.AT_LENGTH if question not in self._answers]
        asking = [prompts.question(self.photo, name) for name in new]
        asking += [prompts.reply(self.photo, "", [questions.AT_LENGTH[q][0]]) for q in long]
        starts = [""] * len(new) + [questions.AT_LENGTH[question][1] for question in long]
        written = self._write(asking, cache, starts)
        self._own.update(zip(new, written, strict=False))
        for question, text in zip(long, written[len(new) :], strict=True):
            first = support.cut_before(self._absent, support.first_sentence(text))
            is_fit = safety.allows_sentence(first)
            self._answers[question] = Answer(first[:1].lower() + first[1:] if is_fit else "", 1)
        coloured = list(filter(questions.has_telling_colour, names))
        self._answer([questions.COLOUR.format(name) for name in coloured], cache)
        found = {}
        for name in names:
            own, colour = self._own[name], self._sure(questions.COLOUR.format(name), _SURE_COLOUR)
            named = mentions.named_in(own)
            is_apt = name in named and not named & self._absent and _IS_OPEN.fullmatch(own)
            called = f"{colour} {name}".strip()
            plain = [question.format(called) for question in questions.about(name)]
            is_first = is_apt and name != "person" and not _IS_DULL.search(own)
            found[name] = list(dict.fromkeys([own, *plain] if is_first else plain))
        return found

    def _answer(self, asked: Sequence[str], cache: KVCache) -> None:
        new = [question for question in dict.fromkeys(asked) if question not in self._answers]
        self._answers.update(zip(new, self.speaker.answers(self.photo, new, cache), strict=True))

    def _sure(self, question: str, least: float = _LEAST_ANSWER) -> str:
        """Returns a question's answer, or "" if there is none that is fit to tell."""
        said = self._answers.get(question, Answer("", 0))
        is_sure = said.probability >= least and said.answer not in _NO_NEWS
        # A long answer has been checked as a sentence.
        is_fit = question in questions.AT_LENGTH or safety.allows_answer(question, said.answer)
        is_fit &= said.answer not in question and not mentions.named_in(said.answer) & self._absent
        is_fit &= support.is_colour(said.answer) == ("color" in question)
        return said.answer if is_sure and is_fit else ""

    def _write(
        self, conversations: Sequence[list[Message]], cache: KVCache, starts: Sequence[str] = ("",)
    ) -> list[str]:
        """Returns what the model adds to each start."""
        engine = self.speaker.engine
        asked = list(map(engine.tokenizer.prompt, conversations, starts))
        return [replies[0].text for replies in engine.generate(asked, _SHORT, cache=cache)]


def _is_minor(name: str) -> bool:
    return GROUP_OF[name] in (*MINOR_GROUPS, "building") or name in _GREENERY


def _around(things: Sequence[Thing]) -> Box:
    x0, y0, x1, y1 = zip(*(thing.box for thing in things), strict=True)
    return min(x0), min(y0), max(x1), max(y1)
