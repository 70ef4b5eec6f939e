"""The entry points: each question goes to the rules for its form."""

import re

from imagechat_jax.errors import StatementError
from imagechat_jax.systems.narrative.statements import (
    adverbials,
    alternatives,
    amounts,
    answers,
    circumstances,
    gaps,
    nouns,
    questions,
    things,
    tokens,
    yes_no,
)
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.systems.narrative.statements.tokens import Words

MAX_CHARACTERS = 300

_CIRCUMSTANCES = {
    "where": circumstances.where,
    "when": circumstances.when,
    "why": circumstances.why,
    "how": circumstances.how,
}
_WH_TERM = re.compile(
    r"\b(?:how (?:many|much)|(?:what|which) (?:kind|type|sort)s? of|(?:what|which) colou?rs?"
    r"|what|which|whose|whom?|where|when|why|how)\b('s\b)?",
    re.IGNORECASE,
)


def to_statement(question: str, answer: str) -> str:
    """Joins a question and its answer in one sentence, without contractions.

    >>> to_statement("How many pens are there?", "2")
    'There are 2 pens.'

    Raises:
        StatementError: No rule fits the pair, the answer does not answer the question, or either
            has more than 300 characters.
    """
    if max(len(question), len(answer)) > MAX_CHARACTERS:
        raise StatementError(
            f"Cannot make a statement from a question or an answer of more than {MAX_CHARACTERS} "
            "characters. Shorten it."
        )
    try:
        parsed = questions.read(question)
        words = _convert(questions.from_answerer(parsed.words), answers.read(answer))
        return tokens.sentence(parsed.lead + words)
    except StatementError as error:
        raise StatementError(
            f"Cannot make a statement from {question!r} and {answer!r}: {error}. "
            "Reword the question or the answer."
        ) from None


def is_yes_no(question: str) -> bool:
    """Whether the question expects yes or no. An either/or question does not."""
    parsed = questions.read(question[:MAX_CHARACTERS])
    return parsed.is_polar and not alternatives.offers_choice(parsed.words)


def replace_wh(question: str, answer: str) -> str:
    """Puts the answer in place of the wh-term, with no regard for grammar.

    "what is on the table?" and "pizza" give "pizza is on the table". The answer follows a
    question that has no wh-term.
    """
    text, answer = " ".join(question.replace("’", "'").split()).rstrip("? "), answer.strip()
    replaced, count = _WH_TERM.subn(lambda term: answer + " is" * bool(term[1]), text, count=1)
    return replaced if count else f"{text} {answer}".strip()


def _convert(words: Words, answer: Words) -> Words:
    if len(words) < 2 or not answer:
        raise StatementError("one of them is empty or incomplete")
    if answers.is_unknown(answer):
        raise StatementError("the answer states nothing")
    truth = answers.polarity(answer)
    if tag(words[0]) == Tag.AUXILIARY:
        if truth is None and (inner := questions.embedded(words)):
            return _convert(inner, answer)
        if truth is None and "or" in words[1:-1]:
            return alternatives.convert(words, answer)
        if truth and alternatives.offers_choice(words) and words[1] != "there":
            raise StatementError("yes picks neither alternative")
        return yes_no.convert(words, answer)
    counts_none = answer == ["no"] and words[:2] == ["how", "many"]
    if truth is not None and "say" not in words and not counts_none:
        raise StatementError("yes or no does not answer it")
    answer = answers.without_echo(answer, words)
    if answer in (["living"], ["dining"]) and "room" in words:
        answer = [*answer, "room"]
    if tag(words[0]) != Tag.WH:
        return _in_place(words, answer)
    parts = gaps.split(words)
    if parts.wh == "how" and parts.asked[:1] in (["many"], ["much"]):
        return amounts.convert(parts, answer)
    return _CIRCUMSTANCES.get(parts.wh, things.convert)(parts, answer)


def _in_place(words: Words, answer: Words) -> Words:
    """Converts the likes of "the man is holding what?", which are in statement order already."""
    start = next((index for index, word in enumerate(words) if tag(word) == Tag.WH), 0)
    counting = words[start : start + 2] == ["how", "many"]
    end = nouns.phrase_end(words, start + 1)
    if words[end : end + 1] == ["of"]:
        end = nouns.phrase_end(words, end + 1)
    inverted = tag_at(words, end) == Tag.AUXILIARY and tag_at(words, start - 1) != Tag.PREPOSITION
    has_verb = any(tag(word) == Tag.AUXILIARY or entry(word).forms for word in words)
    if not start or inverted or not has_verb:
        raise StatementError("it is not a question of a known form")
    if counting:
        phrase = amounts.quantity(answer, words[start + 2 : end])
    elif words[start] == "where" and end == len(words):
        phrase = adverbials.place(answer)
    elif words[start] in _CIRCUMSTANCES:
        raise StatementError("it is not a question of a known form")
    else:
        phrase = answers.phrase(words[start], words[start + 1 : end], answer)
    return [*words[:start], *phrase, *words[end:]]
