"""Whether a story's sentence keeps to what its questions and answers have shown."""

import re
from collections.abc import Iterable, Sequence

from imagechat_jax.systems.vlm import mentions
from imagechat_jax.systems.vlm.prompts import Fact
from imagechat_jax.text import safety

_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_COLOURS = mentions.word_set(
    "red orange yellow green blue purple pink brown black white gray silver gold tan beige"
)
# What a sentence may say only if an answer has.
_DETAILS = {*_NUMBERS[2:], *_COLOURS, "left", "right"}
_SMALL_WORDS = mentions.word_set("a an the of in on at to and with is are it its for")
_CLAUSE_END = re.compile(r"[,;:.!?] | (?=(?:and|but|as|while|which|so|with|like)\b)")
_PAUSE = re.compile(r"[,;:] | (?=(?:as|while|which|with|and an?)\b)")  # Not in "red and blue".
_LEAST_NEWS = 2


def supported(
    sentence: str, facts: Sequence[Fact], present: Iterable[str], shortest: bool = False
) -> str:
    """Returns as much of a sentence about the last fact as holds, or "" if it loses that fact.

    What it may not add is a thing, a colour, a number or a side. Moods and opinions pass, unless
    the `shortest` start is wanted that tells as much of the answer.
    """
    known = " ".join(f"{fact.thing}. {fact.question} {fact.answer}." for fact in facts)
    things = mentions.with_kinds({*present, *mentions.named_in(known)})
    ends = [match.start() for match in _CLAUSE_END.finditer(sentence)]
    uncut = [sentence] if re.search(r"[.!?]['\"]?$", sentence) else []
    sound = [
        text
        for text in (*(sentence[:end].rstrip(",;:.!?") + "." for end in ends), *uncut)
        if mentions.named_in(text) <= things and _words(text) & _DETAILS <= _words(known)
        if _tells(text, facts) and safety.allows_sentence(text)
    ]
    answer = _stems(facts[-1].answer)
    order = sound if shortest else reversed(sound)
    return max(order, key=lambda text: len(answer & _stems(text)), default="")


def first_sentence(text: str) -> str:
    """Returns it without its full stop, or of an unfinished one the clauses that are whole."""
    if end := re.search(r"[.!](?= |$)", text):
        return text[: end.start()]
    return text[: max((pause.start() for pause in _PAUSE.finditer(text)), default=0)]


def cut_before(absent: set[str], text: str) -> str:
    """Returns the clauses of a text up to the first that names an absent thing."""
    starts = [text[: match.start()] for match in _PAUSE.finditer(text)]
    sound = (start for start in (text, *starts[::-1]) if not mentions.named_in(start) & absent)
    return next(sound, "").rstrip(",;:")


def is_news(answer: str, known: str) -> bool:
    """Whether an answer has a few words that `known` lacks, in any form."""
    return len(_stems(answer) - _stems(known)) >= _LEAST_NEWS


def names(text: str, thing: str) -> bool:
    return thing in mentions.with_kinds(mentions.named_in(text)) or _words(thing) <= _words(text)


def _tells(text: str, facts: Sequence[Fact]) -> bool:
    """Whether it keeps the last answer's new things and details, and half of its words."""
    earlier, answer = " ".join(fact.answer for fact in facts[:-1]), facts[-1].answer
    things = mentions.named_in(answer) - mentions.named_in(earlier) - {"person"}
    details = _words(answer) & _DETAILS - _words(earlier)
    has_words = 2 * len(_stems(answer) & _stems(text)) >= len(_stems(answer))
    return has_words and details <= _words(text) and all(names(text, name) for name in things)


def _stems(text: str) -> set[str]:
    return {word[:4] for word in _words(text) - _SMALL_WORDS}


def _words(text: str) -> set[str]:
    spelt = {"grey": "gray", "golden": "gold", **{str(n): word for n, word in enumerate(_NUMBERS)}}
    return {spelt.get(word, word) for word in re.findall(r"\w+", text.lower())}
