"""The entry points: each question goes to the rules for its form."""

import re

from imagechat_jax.errors import StatementError
from imagechat_jax.text.statements import (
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
from imagechat_jax.text.statements import vocabulary as vocab
from imagechat_jax.text.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.text.statements.tokens import Words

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
        return tokens.sentence(_convert(questions.read(question), answers.read(answer)))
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


def _convert(question: questions.Question, answer: Words) -> Words:
    words = question.words
    if len(words) < 2 or not answer:
        raise StatementError("one of them is empty or incomplete")
    if answers.is_unknown(answer):
        raise StatementError("the answer states nothing")
    words = _from_answerer(words)
    if question.is_polar:
        choice = "or" in words[1:-1] and answers.polarity(answer) is None
        if not choice and alternatives.offers_choice(words) and answers.polarity(answer):
            words = words if words[1] == "there" else _refuse_yes()
        return question.lead + (alternatives if choice else yes_no).convert(words, answer)
    counts_none = answer == ["no"] and words[:2] == ["how", "many"]
    if answers.polarity(answer) is not None and "say" not in words and not counts_none:
        raise StatementError("yes or no does not answer it")
    if tag(words[0]) != Tag.WH:
        return question.lead + _in_place(words, answer)
    parts = gaps.split(words)
    if parts.wh == "how" and parts.asked[:1] in (["many"], ["much"]):
        return question.lead + amounts.convert(parts, answer)
    return question.lead + _CIRCUMSTANCES.get(parts.wh, things.convert)(parts, answer)


def _refuse_yes() -> Words:
    raise StatementError("yes picks neither alternative")


def _from_answerer(words: Words) -> Words:
    """ "Would you eat this?" is answered with "I". The "you" of "can you" is anybody."""
    if "you" not in words:
        return words
    index = words.index("you")
    opener = words[index - 1]
    about_anybody = words[0] in ("how", "where", "why", "when") or {"need", "call"} & set(words)
    if opener not in ("do", "did", "would", "will", "have", "are", "were") or about_anybody:
        return words
    swapped = {"your": "my", "yours": "mine", "yourself": "myself"}
    result = [swapped.get(word, word) for word in words]
    for place, word in enumerate(words):
        if word == "you":
            is_object = place != index and (
                tag(words[place - 1]) == Tag.PREPOSITION
                or tag(words[place - 1]) == Tag.VERB
                and entry(words[place - 1]).verb != "think"
            )
            result[place] = "me" if is_object else "i"
        elif place > index + 1 and words[place - 1] == "you" and word == "are":
            result[place] = "am"
    return result


def _in_place(words: Words, answer: Words) -> Words:
    """ "The man is holding what?" is already in statement order."""
    start = next((i for i, word in enumerate(words) if word in ("what", "which", "whom", "who")), 0)
    if not start or not any(word in vocab.AUXILIARIES or tag(word) == Tag.VERB for word in words):
        raise StatementError("it is not a question of a known form")
    end = nouns.phrase_end(words, start + 1)
    if words[end : end + 1] == ["of"]:
        end = nouns.phrase_end(words, end + 1)
    if tag_at(words, end) == Tag.AUXILIARY:
        raise StatementError("it is not a question of a known form")
    return [*words[:start], *answers.thing(answer, words[start + 1 : end]), *words[end:]]
