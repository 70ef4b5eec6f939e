"""Candidate sentences of a narrative, and the rules for when two repeat or contradict."""

import dataclasses
import enum
import functools
import re

from imagechat_jax.errors import StatementError
from imagechat_jax.systems.narrative import things
from imagechat_jax.systems.narrative.caption_questions import SHOWN
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.statements import is_yes_no, lexicon, to_statement
from imagechat_jax.systems.narrative.topics import presumed_words


class Aspect(enum.IntEnum):
    """The kinds of sentence, in the order that a narrative gives them."""

    IDENTITY = enum.auto()
    COUNT = enum.auto()
    ACTIVITY = enum.auto()
    PLACE = enum.auto()
    DETAIL = enum.auto()
    COLOUR = enum.auto()
    WEATHER = enum.auto()
    TIME = enum.auto()


# The first that matches the question decides.
_ASPECTS = {
    Aspect.WEATHER: r"\b(weather|sunny|sun|cloud\w*|rain\w*|snowing|overcast|kind of day)\b"
    r"|\bis the sky\b",
    Aspect.TIME: r"\b(time|day|daytime|night\w*|season|winter|summer|dark)\b",
    Aspect.COLOUR: r"\b(colou?r\w*|black and white)\b",
    Aspect.COUNT: r"^how many\b",
    Aspect.PLACE: r"^where\b|\b(indoors?|outdoors?|inside|outside|zoo|wild|captivity)\b"
    r"|(\w+ing|parked) (on|in|at|down|through|across|along)\W*$",
    Aspect.ACTIVITY: r"\b(doing|play|playing|played|sport|game|activity|riding|flying)\b",
    Aspect.IDENTITY: r"^(is|are) (this|that|these|it) an?\b"
    r"|^wh.*\b((is|are) (this|that|these|those|it|shown|pictured|in the \w+o|in the picture)"
    r"|show)\W*$",
}
_SUBJECT = re.compile(r"((?:The|This|These|His|Her) .+?|He|She|They) (?:is|are|has|have)\b")
_STANCES = {
    **dict.fromkeys(("sitting", "riding"), "sitting"),
    "parked": "parked",
    **dict.fromkeys(("standing", "grazing"), "standing"),
    **dict.fromkeys(("lying", "laying", "sleeping", "resting"), "lying"),
    **{verb: verb for verb in ("walking", "running", "jumping", "swimming", "flying")},
    **dict.fromkeys(("driving", "traveling", "moving"), "moving"),
}
_ENDINGS = re.compile(r"(?<=surf)board$|(?<=skate)board$|(?<=ski)s$|(?<=snow|rock|sand|rass)y$")
_GENERAL = re.compile(r"play(ing|ed)|games?|animals?|rooms?|food|riding|day")


@dataclasses.dataclass(frozen=True)
class Claim:
    text: str
    question: str
    answer: str
    crop: PhotoCrop

    @functools.cached_property
    def is_polar(self) -> bool:
        return is_yes_no(self.question)

    @functools.cached_property
    def aspect(self) -> Aspect:
        question = self.question.lower()
        return next((a for a, form in _ASPECTS.items() if re.search(form, question)), Aspect.DETAIL)

    @property
    def subject_phrase(self) -> str:
        """The definite subject that opens the sentence, such as "The man", if there is one."""
        return found[1] if (found := _SUBJECT.match(self.text)) else ""

    @functools.cached_property
    def subject(self) -> frozenset[str]:
        """The subject's terms, or none for the whole photo. "The man's hat" is a hat."""
        if self.aspect in (Aspect.WEATHER, Aspect.TIME, Aspect.IDENTITY):
            return frozenset()
        named = presumed_words(self.subject_phrase or ("" if self.is_polar else self.question))
        return terms(named[-1]) if named else frozenset()

    @functools.cached_property
    def predicate_terms(self) -> frozenset[str]:
        """The terms of what it says about its subject."""
        said = self.text.removeprefix(self.subject_phrase) if self.is_polar else self.answer
        return terms(said) - self.subject

    @functools.cached_property
    def stances(self) -> frozenset[str]:
        """Its subject's postures and motions. "Flying a kite" does not count as flying."""
        question = re.sub(r"^(What .*) flying\?", r"\1", self.question)
        said = presumed_words(f"{question} {self.answer}")
        return frozenset(_STANCES[word] for word in said if word in _STANCES)

    def clashes_with(self, other: "Claim") -> bool:
        """Whether it may repeat or contradict the other. Doubt counts as a clash."""
        if self.text == other.text or self.question == other.question:
            return True
        aspects, is_same_subject = {self.aspect, other.aspect}, self.subject == other.subject
        if is_same_subject and len(self.stances | other.stances) > 1:
            return True
        if aspects in ({Aspect.COLOUR}, {Aspect.COUNT}):
            return is_same_subject or self.answer == other.answer
        if aspects == {Aspect.IDENTITY} and SHOWN in (self.question, other.question):
            # "This photo shows a man" may stand beside "this is a park".
            people = [claim.predicate_terms == {"person"} for claim in (self, other)]
            return people.count(True) != 1
        if aspects == {Aspect.DETAIL}:
            if terms(self.question) == terms(other.question):
                return True
        elif len(aspects) == 1 and (is_same_subject or not self.subject or not other.subject):
            return True
        return (
            bool(self.predicate_terms & other.predicate_terms)
            or self._adds_nothing(other)
            or other._adds_nothing(self)
        )

    def _adds_nothing(self, other: "Claim") -> bool:
        """Whether the other implies it. "This is a cat" may still precede "the cat is black"."""
        if self.aspect in (Aspect.IDENTITY, Aspect.COUNT):
            return other.aspect == Aspect.COUNT and self.predicate_terms == other.subject
        return terms(self.text) <= terms(other.text)


def statement(question: str, answer: str) -> str:
    """Returns an empty sentence for a pair that no rule converts."""
    try:
        return to_statement(question, answer)
    except StatementError:
        return ""


def terms(text: str) -> frozenset[str]:
    """Returns a text's stemmed content words, so that "surfing" matches "surfboards"."""
    words = (word for word in presumed_words(text) if not _GENERAL.fullmatch(word))
    return frozenset(_root(things.usual_name(word)) for word in words)


def _root(word: str) -> str:
    noun = lexicon.entry(word).noun or word
    base = (noun.endswith("ing") and lexicon.entry(noun).verb) or noun
    return _ENDINGS.sub("", base)
