"""Statements that affirm or deny a question."""

from imagechat_jax.errors import StatementError
from imagechat_jax.systems.narrative.statements import answers, nouns, subjects, verbs
from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.systems.narrative.statements.tokens import Words

_AFFIRMED = {"any" + end: "some" + end for end in ("", "one", "body", "thing", "where")}
_DOUBTED = {some: any_ for any_, some in _AFFIRMED.items()}
_DENIED = {
    start + end: denial.split()
    for start in ("any", "some")
    for end, denial in (("", "no"), ("one", "no one"), ("body", "nobody"), ("thing", "nothing"))
} | {"a": ["no"], "an": ["no"], "either": ["neither"]}
_HEDGES = vocab.word_set("maybe perhaps possibly probably sometimes usually apparently")
_AMOUNTS = vocab.word_set("lot few little couple bit")


def convert(words: Words, answer: Words) -> Words:
    clause = subjects.parse(words[0], words[1:])
    if clause.predicate[:1] == ["not"]:  # "Isn't it cold?" is answered as "Is it cold?" is.
        clause = clause.having(clause.predicate[1:])
    if not clause.predicate:
        raise StatementError("the question is incomplete")
    truth, lead = answers.polarity(answer), []
    if truth is None and answer[0] in _HEDGES and answer[1:] in ([], ["not"]):
        truth, lead = len(answer) == 1, answer[:1]
    if truth is None:
        if not _repeats(clause, answer):
            raise StatementError("the answer is neither yes nor no")
        truth = True
    return lead + (_affirm(clause) if truth else _deny(clause)).words()


def _repeats(clause: verbs.Clause, answer: Words) -> bool:
    return clause.predicate[-len(answer) :] == answer


def _affirmed(words: Words) -> Words:
    result = []
    for index, word in enumerate(words):
        if word == "any" and tag_at(words, index + 1) in nouns.NOMINAL:
            last = words[nouns.phrase_end(words, index) - 1]
            counted = not (entry(last).plural or nouns.is_mass(last)) and tag(last) == Tag.NOUN
            result.append("a" if counted and last not in vocab.INVARIANT_NOUNS else "some")
        elif word == "much" and tag_at(words, index + 1) == Tag.NOUN and "too" not in words:
            result += ["a", "lot", "of"]
        elif word not in ("ever", "yet"):
            result.append(_AFFIRMED.get(word, word))
    return result


def _affirm(clause: verbs.Clause) -> verbs.Clause:
    subject = _affirmed(clause.subject)
    auxiliary = clause.auxiliary
    if subject[:2] == ["either", "of"]:
        subject[0], auxiliary = "one", verbs.agree(auxiliary, False)
    elif subject[:2] == ["some", "of"] and nouns.is_plural(subject):
        auxiliary = verbs.agree(auxiliary, True)
    return verbs.Clause(subject, auxiliary, _affirmed(clause.predicate))


def _negated_phrase(words: Words) -> Words | None:
    """The noun phrase with the denial inside it, where English puts it there."""
    first, rest = words[0], words[1:]
    if first in ("any", "some", "one") and rest[:1] == ["of"]:
        return ["none", *rest]
    if first in _DENIED and not _AMOUNTS & set(rest[:1]):
        return _DENIED[first] + rest
    return None


def _deny(clause: verbs.Clause) -> verbs.Clause:
    subject, auxiliary = clause.subject, clause.auxiliary
    if {subject[0], clause.predicate[0]} & {"no", "none", "nobody", "nothing", "neither"}:
        raise StatementError("no is an ambiguous answer to a negative question")
    predicate = [_DOUBTED.get(word, word) for word in clause.predicate]
    if subject == ["there"] and auxiliary in vocab.BE:
        bare = tag(predicate[0]) in (Tag.NOUN, Tag.ADJECTIVE, *nouns.VERBAL)
        if (
            bare
            and predicate[1:2] != ["to"]
            and predicate[0] not in ("more", "less", "lots", "plenty", "fewer")
        ):
            return clause.having(["no", *predicate])
        return clause.having(_negated_phrase(predicate) or ["not", *predicate])
    generic = subject[0] in ("a", "an") and auxiliary not in vocab.BE
    if not generic and (negated := _negated_phrase(subject)):
        return verbs.Clause(
            negated,
            verbs.agree(auxiliary, False) if negated[0] == "neither" else auxiliary,
            predicate,
        )
    if subject[0] in ("all", "every", "everyone", "everybody", "everything", "many", "each"):
        subject = (
            ["every", *subject[1:]] if subject[0] == "each" and "of" not in subject else subject
        )
        return verbs.Clause(["not", *subject], auxiliary, predicate)
    if subject[0] == "both" and len(subject) > 1:
        rest = subject[2:] if subject[1] == "of" and subject[2:] else subject[1:]
        rest = ["they"] if rest == ["them"] else nouns.with_articles(rest, "the")
        return verbs.Clause(rest, auxiliary, ["not", "both", *predicate])
    if predicate[0] == "ever":
        return clause.having(["never", *predicate[1:]])
    if predicate[0] == "still":
        return clause.having(
            ["no", "longer", *predicate[1:]] if auxiliary in vocab.BE else ["not", *predicate]
        )
    if predicate[0] == "probably":
        return clause.having(
            ["probably", "not", *predicate[1:]]
            if auxiliary not in vocab.DO
            else ["not", *predicate[1:]]
        )
    return clause.having(["not", *predicate])
