"""Questions with "how many" and "how much"."""

from imagechat_jax.errors import StatementError
from imagechat_jax.systems.narrative.statements import gaps, nouns, verbs
from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, tag
from imagechat_jax.systems.narrative.statements.tokens import Words

_NONE = (["0"], ["zero"], ["none"], ["no"], ["nothing"], ["nobody"], ["no", "one"])
_NEED_OF = vocab.word_set("""lot lots plenty couple bunch dozens hundreds thousands millions tons
    loads bit""")
_VAGUE = vocab.word_set("many few several some all both much little more numerous multiple dozen")


def quantity(answer: Words, counted: Words) -> Words:
    """The amount with its noun: "1" and "pens" give "1 pen"."""
    partitive = counted[:1] == ["of"]
    if answer in _NONE:
        return ["no", *counted] if counted and not partitive else ["none", *counted]
    if answer[:2] == ["too", "many"]:
        answer = answer[:2]
    if not any(tag(w) == Tag.NUMBER or w in _NEED_OF | _VAGUE or w == "half" for w in answer):
        raise StatementError("the answer is not an amount")
    if answer[0] in ("lot", "few", "couple", "bunch", "dozen", "little", "bit"):
        answer = ["a", *answer]
    if not counted or partitive:
        return answer + counted
    last = answer[-1]
    if last in _NEED_OF:
        return [*answer, "of", *counted]
    if last == "half":
        return [*answer, "of", "the", *counted]
    if tag(last) == Tag.NOUN and last != "dozen":
        return [*answer, "of", *counted] if nouns.is_mass(counted[-1]) else answer
    if last in ("1", "one"):
        counted = [word for word in counted if word != "different"] or counted
        if counted[1:2] == ["of"] and entry(counted[0]).noun in ("kind", "type") and counted[2:]:
            counted = counted[:2] + nouns.singular(counted[2:])
        if counted[1:2] == ["and"] or counted[1:2] == ["or"]:
            counted = [counted[0], "or", *nouns.singular(counted[2:] or ["one"])]
        return answer + nouns.singular(counted)
    return answer + nouns.plural(counted)


def convert(question: gaps.WhQuestion, answer: Words) -> Words:
    counted, verb, rest = question.asked[1:], question.verb, question.rest
    much = question.asked[0] == "much"
    if much and not counted and tag(answer[0]) == Tag.ADJECTIVE:
        phrase = answer
    else:
        phrase = quantity(answer, counted)
    several = entry(answer[-1]).plural if much else answer[-1] not in ("1", "one")
    if not much and counted and tag(phrase[-1]) == Tag.NOUN and nouns.is_mass(nouns.head(counted)):
        several = several and bool(entry(counted[nouns.head_index(counted)]).plural)
    if not verb or (verb in vocab.BE and (not rest or rest[0] == "there")):
        rest = rest[1:] if rest[:1] == ["there"] else rest
        return ["there", verbs.agree(verb or "is", several), *phrase, *rest]
    if verb in vocab.BE and rest[-1] == "there" and tag(rest[0]) == Tag.PREPOSITION:
        return ["there", verbs.agree(verb, several), *phrase, *rest[:-1]]
    if gaps.asks_for_subject(question):
        if verb in vocab.BE and tag(rest[0]) == Tag.PREPOSITION and counted[:1] != ["of"]:
            return ["there", verbs.agree(verb, several), *phrase, *rest]
        return [*phrase, verbs.agree(verb, several), *rest]
    clause = gaps.object_clause(question)
    gap = gaps.find(clause.predicate, verb)
    if (
        gap is None
        and verb in vocab.BE
        and not much
        and tag(rest[0]) != Tag.PRONOUN
        and rest[0] not in ("the", *vocab.DEMONSTRATIVES)
    ):
        complement = rest if several else nouns.with_articles(nouns.singular(rest))
        return [*phrase, verbs.agree(verb, several), *complement]
    gap = len(clause.predicate) if gap is None else gap
    if clause.subject == ["there"]:
        gap = min(1, len(clause.predicate))
    return clause.having([*clause.predicate[:gap], *phrase, *clause.predicate[gap:]]).words()
