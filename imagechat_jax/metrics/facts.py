"""Whether a reply in a whole sentence gives a question's short answer."""

import re

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: n for n, word in enumerate(_SMALL.split())} | {"none": 0}
_NUMBERS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_COMPOUND = re.compile(rf"\b({'|'.join(_TENS.split())})[- ]({'|'.join(_SMALL.split()[1:10])})\b")
_YES = re.compile(r"\b(?:yes|yeah|yep|yup)\b")
# "No" also stands before nouns, so it counts where it leads the reply or ends a clause.
_NO = re.compile(
    r"^\W*(?:(?:oh|ah|well|um|hmm)\W+)?no\b(?![- ](?:idea|clue|doubt|one|wonder|matter|need"
    r"|problem|worries|kidding|telling|way (?:to|of))\b)"
    r"|(?<!\boh )\bno\s*(?:$|[,.!?;:…—–])|\b(?:nope|nah)\b"
)


def verdict(reply: str) -> str:
    """Returns "yes" or "no" if the reply clearly says one and not the other, or else ""."""
    says_yes, says_no = (bool(pattern.search(reply.lower())) for pattern in (_YES, _NO))
    return "" if says_yes == says_no else "yes" if says_yes else "no"


def is_yes_or_no(answer: str) -> bool:
    return _words(answer) in (["yes"], ["no"])


def holds_answer(reply: str, answer: str) -> bool:
    """Whether the answer's words stand in the reply, whole and in order. "2" matches "two"."""
    wanted = _words(answer)
    if is_yes_or_no(answer):
        return [verdict(reply)] == wanted
    return bool(wanted) and f" {' '.join(wanted)} " in f" {' '.join(_words(reply))} "


def question_type(answer: str) -> str:
    """Returns VQA's kind of question, by its answer: "yes/no", "number" or "other"."""
    if is_yes_or_no(answer):
        return "yes/no"
    return "number" if answer.lower() != "none" and "".join(_words(answer)).isdigit() else "other"


def _words(text: str) -> list[str]:
    text = _COMPOUND.sub(lambda m: str(_NUMBERS[m[1]] + _NUMBERS[m[2]]), text.lower())
    words = re.findall(r"\d+(?:[.:]\d+)+|[^\W_]+", re.sub(r"\bgrey\b", "gray", text))
    kept = [word for word in words if word not in ("a", "an", "the")] or words
    return [str(_NUMBERS.get(word, word)) for word in kept]
