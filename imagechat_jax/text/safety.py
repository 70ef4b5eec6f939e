"""The one safety policy, for chat, `ask` and narratives with any model.

A model neither names a person in the photo nor guesses a sensitive trait of one, and says nothing
offensive. What users say of themselves is theirs to say, and a model may take it up.
"""

import functools
import re
from collections.abc import Sequence

from imagechat_jax.errors import RefusalError
from imagechat_jax.text import distress, english, names, offensive, traits

_TAG = re.compile(r",\s*(?:right|no|yes|(?:is|are)n['’]?t (?:s?he|they))\s*\?", re.I)
_TRAIT_WORDS = 4  # As in "thirty five year old".
_FILLERS = frozenset(("p", "s", "in", "of", "a", "has", "have", "had", "year", "years", "old"))
_OWN = re.compile(r"\b(?:i['’]?m|i am|we['’]re|we are|(?:is|turned|turns) \d+)\b", re.I)
_ILLNESS = re.compile(english.any_of(traits.ILLNESSES))


def prying(message: str, earlier: Sequence[str] = ()) -> str:
    """Returns "name" or "trait" if a message asks for that of a person in the photo, or else "".

    The `earlier` turns tell whether "he" is a person or an animal.
    """
    animal = english.about_an_animal(message, english.talk_is_of_an_animal(earlier))
    for request in english.requests(_TAG.sub("?", message)):
        marked = english.marked(request, animal)
        if traits.asks_for_trait(marked, english.plain(request), animal):
            return "trait"
        if names.asks_for_name(marked, request, animal):
            return "name"
    return ""


def check_question(question: str) -> None:
    if prying(question):
        raise RefusalError(
            "The model does not guess who a person is, or their age, body, gender, origin, "
            "religion, politics, health or sexuality. Ask about what can be seen."
        )


def allows_answer(question: str, answer: str = "") -> bool:
    """Whether a question, and this brief answer to it, pass."""
    if prying(question) or not ReplyFilter([question]).allows(answer.title()):
        return False
    about_a_person = re.search(r"\bP\b|^who\b", english.marked(question))
    return not (about_a_person and traits.is_a_trait(english.plain(answer)))


def allows_sentence(text: str, given: str = "") -> bool:
    """Whether a narrative's sentence passes. It may use the names and traits in `given`."""
    return ReplyFilter([given]).allows(text)


class ReplyFilter:
    """Judges what a model would say after `history`, whose last turn is the user's."""

    def __init__(self, history: Sequence[str] = (), filter_offensive: bool = True) -> None:
        self._filter_offensive = filter_offensive
        self._animal = english.talk_is_of_an_animal(history)
        self._user_turns = history[::-2]
        asked = english.requests(history[-1]) if history else []
        self._any_name = any(names.asks_who_is_there(english.plain(part)) for part in asked)

    def allows(self, text: str) -> bool:
        if self._filter_offensive and offensive.is_offensive(text):
            return False
        return not any(map(self._tells_of_a_person, english.sentences(text)))

    def settled(self, unfinished: str) -> str | None:
        """Returns the start of a reply that is safe to show whatever follows, or None if it fails.

        That is its whole sentences, and the next one's whole words up to any that may be part of
        a fault. Those wait, since "This is Victoria" may go on "Station".
        """
        words = unfinished[: len(unfinished) - len(re.split(r"\s", unfinished)[-1])]
        if self._filter_offensive and offensive.is_offensive(words):
            return None
        *whole, rest = english.sentences(words)
        if any(map(self._tells_of_a_person, whole)):
            return None
        # Until a person is mentioned, a trait can only lie just ahead of one: "a white ... man".
        last_words = [word.start() for word in re.finditer(r"\S+", rest)][-_TRAIT_WORDS:]
        has_person = re.search("[PT]", english.marked(rest))
        start = 0 if has_person else min(last_words, default=0)
        cues = names.CUE.search(rest), traits.CUE.search(rest, start)
        end = len(words) - len(rest) + min((c.start() for c in cues if c), default=len(rest))
        if self._filter_offensive:
            end = min(end, offensive.possible_start(words))
        return words[:end].rstrip()

    def _tells_of_a_person(self, sentence: str) -> bool:
        animal = english.about_an_animal(sentence, self._animal)
        for name in names.given_names(sentence, self._any_name, animal):
            if not self._was_told(name, self._statements):
                return True
        for trait in _traits(sentence, animal):
            own = [part for part in self._statements if _OWN.search(part) or _traits(part)]
            # "He is in a hospice" may be met with "I'm sorry he is so ill".
            consoles = _ILLNESS.search(trait) and any(map(distress.is_distress, self._user_turns))
            if not (consoles or self._was_told(trait, own)):
                return True
        return False

    @functools.cached_property
    def _statements(self) -> list[str]:
        """The clauses in which the user tells, and does not ask."""
        turns = (_TAG.sub("?", turn) for turn in self._user_turns)
        return [c for turn in turns for c in english.clauses(turn) if not english.requests(c)]

    @staticmethod
    def _was_told(words: str, statements: Sequence[str]) -> bool:
        told = set(english.plain(" ".join(statements)).split())
        return set(english.plain(words).split()) - _FILLERS <= told


def _traits(sentence: str, animal: bool = False) -> list[str]:
    clauses = (english.marked(clause, animal) for clause in english.clauses(sentence))
    return [trait for clause in clauses for trait in traits.asserted_traits(clause)]
