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
_PAUSE = re.compile(r"[,;:] | (?=(?:as|while|which|with)\b)")  # Not in "a red and blue sign".
_LEAST_WORDS = 3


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
    whole = [sentence] if re.search(r"[.!?]['\"]?$", sentence) else []
    sound = [
        text
        for text in (*(sentence[:end].rstrip(",;:.!?") + "." for end in ends), *whole)
        if mentions.named_in(text) <= things and _words(text) & _DETAILS <= _words(known)
        if _tells(text, facts[-1]) and safety.allows_sentence(text)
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
    """Whether an answer has a word that `known` lacks, in any form."""
    return bool(_stems(answer) - _stems(known))


def is_colour(answer: str) -> bool:
    return bool(words := _words(answer) - {"and"}) and words <= _COLOURS


def _tells(text: str, fact: Fact) -> bool:
    said, names = _words(text), mentions.with_kinds(mentions.named_in(text))
    has_thing = fact.thing in ("", "person") or fact.thing in names or _words(fact.thing) <= said
    has_thing &= bool(fact.thing) or mentions.named_in(fact.answer) - {"person"} <= names
    has_answer = bool(_stems(fact.answer) & _stems(text))
    return has_thing and has_answer and len(text.split()) >= _LEAST_WORDS


def _stems(text: str) -> set[str]:
    return {word[:4] for word in _words(text) - _SMALL_WORDS}


def _words(text: str) -> set[str]:
    spelt = {"grey": "gray", "golden": "gold", **{str(n): word for n, word in enumerate(_NUMBERS)}}
    return {spelt.get(word, word) for word in re.findall(r"\w+", text.lower())}
