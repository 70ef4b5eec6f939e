"""A model's questions to itself about a photo's regions, and its answers."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from imagechat_jax.data.annotations import things
from imagechat_jax.features.sights import Sight
from imagechat_jax.narrative.parts import Parts
from imagechat_jax.text.offensive import is_offensive
from imagechat_jax.text.sensitive import is_sensitive
from imagechat_jax.text.topics import topic_words

_KEPT_ANSWERS = 8
_THINGS_EACH = 2


@dataclasses.dataclass(frozen=True, eq=False)
class Asked:
    sight: Sight
    question: str
    likelihood: float  # The log-probability that a person would ask it there.
    answers: tuple[tuple[str, float], ...]  # With their probabilities, likeliest first.


class Scene:
    """A photo or its attended part (the `frame`), and the regions found in that."""

    def __init__(self, parts: Parts, whole: Sight, frame: Sight | None = None) -> None:
        self.parts, self.settings = parts, parts.settings
        self.whole, self.frame = whole, frame or whole
        self._support: dict[Sight, dict[str, float]] = {}

    @functools.cached_property
    def sights(self) -> list[Sight]:
        """The frame, then its regions, best first."""
        return list(self.parts.bound("regions", "propose")(self.frame, self.settings.regions))

    def support(self, sight: Sight) -> dict[str, float]:
        """How likely people are to use each known word of a sight, in this photo.

        A crop has lost its context and is easily mistaken, so the whole photo has a say.
        """
        if sight not in self._support:
            found = self.parts.bound("mentions", "support")(sight)
            if sight is not self.whole:
                overall = self.support(self.whole)
                found = {w: min(p, (p * overall[w]) ** 0.5) for w, p in found.items()}
            self._support[sight] = found
        return self._support[sight]

    def things_in(self, sight: Sight) -> list[str]:
        """Returns the clearly visible things, each by its likeliest name, clearest first."""
        if not self.settings.cautious:
            return []
        support, named = self.support(sight), {}
        for word in sorted(support, key=support.__getitem__, reverse=True):
            if support[word] >= self.settings.thing_from and things.is_thing(word):
                named.setdefault(things.usual_name(word), word)
        return list(named.values())

    def is_grounded(self, text: str, sight: Sight) -> bool:
        """Whether the sight shows what the text takes for granted."""
        if not self.settings.cautious:
            return True
        support, settings = self.support(sight), self.settings
        return all(
            support.get(word, 1.0)
            >= (settings.thing_from if things.is_thing(word) else settings.word_from)
            for word in topic_words(text)
        )

    def ask(self, beams: int) -> list[Asked]:
        """Writes questions about each sight, and answers those that are fit to be asked."""
        openings = ["", *self.settings.openings]
        wanted = [(sight, opening) for sight in self.sights for opening in openings]
        written = self.parts.bound("questions", "write")(*zip(*wanted, strict=True), beams)
        found = {
            (sight, question): likelihood
            for (sight, _), questions in zip(wanted, written, strict=True)
            for question, likelihood in questions
            if is_decent(question)
        }
        return self.answer([(*key, likelihood) for key, likelihood in found.items()])

    def answer(self, questions: Sequence[tuple[Sight, str, float]]) -> list[Asked]:
        if not questions:
            return []
        sights, texts, _ = zip(*questions, strict=True)
        answer = self.parts.bound("answers", "probabilities")
        if self.settings.cautious:
            both = answer(texts * 2, [*sights, *[self.whole] * len(texts)])
            probabilities = (both[: len(texts)] + both[len(texts) :]) / 2
        else:
            probabilities = answer(texts, sights)
        labels = self.parts.task("answers").labels
        return [
            Asked(
                *asked, tuple((labels[n], float(row[n])) for n in np.argsort(-row)[:_KEPT_ANSWERS])
            )
            for asked, row in zip(questions, probabilities, strict=True)
        ]


@functools.lru_cache(maxsize=4096)
def is_decent(question: str, answer: str = "") -> bool:
    return not is_sensitive(question, answer) and not is_offensive(f"{question} {answer}")
