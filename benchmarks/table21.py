"""The baseline for statements: the rules of the narratives paper's Table 21, and no others.

The paper names no parser. This uses the package's own to find phrases and to conjugate, so that
the comparison is between the rules alone.
"""

from imagechat_jax.errors import StatementError
from imagechat_jax.systems.narrative.statements import gaps, subjects, tokens, vocabulary
from imagechat_jax.systems.narrative.statements.tokens import Words


def to_statement(question: str, answer: str) -> str:
    words, said = tokens.split(question), answer.split()
    if len(words) < 2 or not said:
        raise StatementError("No rule fits.")
    if words[0] in vocabulary.AUXILIARIES:
        statement = _yes_no(words, said)
    elif words[:2] == ["how", "many"]:
        statement = _number(gaps.split(words), said)
    elif words[0] in vocabulary.WH_WORDS:
        statement = _other(gaps.split(words), said)
    else:
        statement = None
    if not statement:
        raise StatementError("No rule fits.")
    return tokens.sentence(statement)


def _yes_no(words: Words, answer: Words) -> Words | None:
    """VB1 + NP + VB2/JJ, and MD + NP + VB. The table has no existential "there" for yes/no."""
    if answer not in (["yes"], ["no"]) or words[1] == "there":
        return None
    clause = subjects.parse(words[0], words[1:])
    return clause.having(["not"] * (answer == ["no"]) + clause.predicate).words()


def _number(question: gaps.WhQuestion, answer: Words) -> Words | None:
    counted = answer + question.asked[1:]
    if not question.verb:
        return None
    if question.verb in ("is", "are") and question.rest[:1] == ["there"]:
        return ["there", question.verb, *counted, *question.rest[1:]]
    if gaps.asks_for_subject(question):
        # The table's rule drops the noun, but its example keeps it. This follows the example.
        return [*counted, question.verb, *question.rest]
    return gaps.object_clause(question).words() + counted


def _other(question: gaps.WhQuestion, answer: Words) -> Words | None:
    if not question.verb or question.wh == "whose":
        return None
    if question.wh in ("where", "when", "why", "how"):  # Only WRB + is/are + NP.
        if question.asked or question.verb not in ("is", "are"):
            return None
        clause = gaps.adverbial_clause(question)
        return None if clause.predicate else clause.words() + answer
    if question.asked:  # WP + NP + VP drops the noun, and WDT + NP + VP keeps it.
        noun = question.asked if question.wh == "which" else []
        return [*answer, *noun, question.verb, *question.rest]
    if gaps.asks_for_subject(question):
        return [*answer, question.verb, *question.rest]
    return gaps.object_clause(question).words() + answer
