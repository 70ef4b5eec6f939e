"""A model's questions to itself about a photo's regions, and its answers."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from imagechat_jax.systems.narrative import things
from imagechat_jax.systems.narrative.caption_questions import SHOWN
from imagechat_jax.systems.narrative.claims import terms
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.parts import Parts
from imagechat_jax.systems.narrative.statements import nouns
from imagechat_jax.systems.narrative.tact import is_tactful
from imagechat_jax.systems.narrative.topics import presumed_words, topic_words

_KEPT_ANSWERS = 8
_THINGS_ASKED_OF = 4
_ABOUT_A_THING = ("what {} the {}", "where {} the {}", "what color {} the {}")


@dataclasses.dataclass(frozen=True, eq=False)
class Asked:
    """A question that the model wrote about a crop."""

    crop: PhotoCrop
    question: str
    likelihood: float  # The log-probability that a person would ask it there.
    answers: tuple[tuple[str, float], ...] = ()  # With their probabilities, likeliest first.


class Scene:
    """A photo or its attended part (the `frame`), and the regions found in that.

    `interest` is a person's answer. The things that it names count as certainly in the frame.
    """

    def __init__(
        self, parts: Parts, whole: PhotoCrop, frame: PhotoCrop | None = None, interest: str = ""
    ) -> None:
        self.parts, self.settings = parts, parts.settings
        self.whole, self.frame = whole, frame or whole
        self.interest = topic_words(interest)
        self._support: dict[PhotoCrop, dict[str, float]] = {}

    @functools.cached_property
    def crops(self) -> list[PhotoCrop]:
        """The frame, then its regions, best first."""
        return self.parts.regions(self.frame)

    def support(self, crop: PhotoCrop) -> dict[str, float]:
        """Returns, for each known word, the probability that a caption of the crop holds it.

        A crop has lost its context and is easily mistaken, so it is averaged with the photo.
        """
        if crop not in self._support:
            found = self.parts.word_probabilities(crop)
            if crop is not self.whole:
                overall = self.support(self.whole)
                found = {word: (p * overall[word]) ** 0.5 for word, p in found.items()}
            if crop is self.frame:
                found |= {word: 1.0 for word in self.interest if word in found}
            self._support[crop] = found
        return self._support[crop]

    def evidence(self, text: str, crop: PhotoCrop) -> float:
        """Returns the lowest `support` of any word that the text presumes to be visible.

        Without `settings.cautious`, no word is checked and it returns 1.
        """
        if not self.settings.cautious:
            return 1.0
        support = self.support(crop)
        return min((support.get(word, 0.0) for word in presumed_words(text)), default=1.0)

    @functools.cached_property
    def things(self) -> dict[str, PhotoCrop]:
        """The clearly visible things, clearest first, each with the crop that shows it best."""
        if not self.settings.cautious:
            return {}
        named: dict[frozenset[str] | str, tuple[str, PhotoCrop]] = {}
        seen = [(p, word, s) for s in self.crops for word, p in self.support(s).items()]
        for p, word, crop in sorted(seen, key=lambda found: -found[0]):
            if p < self.settings.thing_from:
                break
            if things.is_thing(word) or self.parts.has_precedent(SHOWN, word):
                named.setdefault(terms(word) or word, (word, crop))
        return dict(named.values())

    def questions(self, beams: int) -> list[Asked]:
        """Writes questions about each crop, and keeps those that are fit to be asked."""
        wanted = [(s, opening) for s in self.crops for opening in ("", *self.settings.openings)]
        for thing in dict.fromkeys([*self.interest[-1:], *list(self.things)[:_THINGS_ASKED_OF]]):
            if self.settings.cautious and thing in self.support(self.frame):
                clearest = max(self.crops, key=lambda crop: self.support(crop)[thing])
                verb = "are" if nouns.is_plural(thing.split()) else "is"
                wanted += [(clearest, form.format(verb, thing)) for form in _ABOUT_A_THING]
        crops, openings = zip(*wanted, strict=True)
        written = self.parts.write("questions", crops, openings, beams)
        found = {
            (crop, question): Asked(crop, question, likelihood)
            for (crop, _), questions in zip(wanted, written, strict=True)
            for question, likelihood in questions
            if is_tactful(question) and self.evidence(question, crop) >= self.settings.word_from
        }
        return list(found.values())

    def answered(self, questions: Sequence[Asked]) -> list[Asked]:
        if not questions:
            return []
        texts, crops = [a.question for a in questions], [a.crop for a in questions]
        answer = self.parts.answer_probabilities
        if self.settings.cautious:
            both = answer(texts * 2, [*crops, *[self.whole] * len(texts)])
            probabilities = (both[: len(texts)] + both[len(texts) :]) / 2
        else:
            probabilities = answer(texts, crops)
        labels = self.parts.answer_labels()

        def best(row: np.ndarray) -> tuple[tuple[str, float], ...]:
            return tuple((labels[n], float(row[n])) for n in np.argsort(-row)[:_KEPT_ANSWERS])

        pairs = zip(questions, probabilities, strict=True)
        return [dataclasses.replace(asked, answers=best(row)) for asked, row in pairs]
