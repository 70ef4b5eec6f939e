"""Turns a bare answer into a phrase of place, time, reason or manner."""

import re

from imagechat_jax.systems.narrative.statements import answers, nouns, verbs
from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.systems.narrative.statements.tokens import Words

_DIRECTIONS = vocab.PLACE_ADVERBS | vocab.PARTICLES


def place(answer: Words, preposition: str = "") -> Words:
    first = answer[0].lower()
    if tag(first) == Tag.PREPOSITION or first in _DIRECTIONS or answer[1:2] in (["to"], ["of"]):
        if first in vocab.POSITIONS and first not in ("left", "right"):
            return ["on" if first in vocab.ON_PLACES else "in", *nouns.with_articles(answer, "the")]
        if first in ("next", "close") or first in vocab.PLACE_ADVERBS:
            return [first, *nouns.with_articles(answer[1:])]
        return nouns.with_articles(answer)
    if tag(first) in (Tag.GERUND, Tag.PARTICIPLE) and tag_at(answer, 1) in (None, Tag.PREPOSITION):
        return answers.action(answer)
    if not entry(answer[-1].lower()).common:
        return [preposition or "in", *answers.place_name(answer)]
    noun = nouns.head(answer)
    preposition = preposition or (
        "at" if noun in vocab.AT_PLACES else "on" if noun in vocab.ON_PLACES else "in"
    )
    return nouns.with_articles([preposition, *answer])


def time(answer: Words) -> Words:
    last = answer[-1].lower()
    if tag(answer[0]) in (Tag.PREPOSITION, Tag.ADVERB, Tag.WH, Tag.SUBORDINATOR) or last == "ago":
        return nouns.with_articles(answer)
    if answer[0] in ("last", "next", "this", "every") or tag(last) in (Tag.ADJECTIVE, Tag.ADVERB):
        return answer
    if last in vocab.AT_PLACES or re.fullmatch(r"\d\d?([:.]\d\d)?([ap]m)?|[ap]m|o'clock", last):
        return ["at", *answer]
    if last == "day":
        return ["during", "the", *answer] if len(answer) == 1 else ["on", *answer]
    if last.endswith("day"):
        return ["on", *nouns.with_articles(answer)]
    if re.fullmatch(r"\d+'?s", last):
        return ["in", "the", *answer]
    return nouns.with_articles(["in", *answer])


def reason(answer: Words, clause: verbs.Clause) -> Words:
    first = entry(answer[0])
    if answer[0] in ("because", "since", "so", "due"):
        return answer
    if first.tag == Tag.PREPOSITION and answer[0] in ("to", "for"):
        return (
            answers.purpose(answer[1:], clause.subject)
            if answer[0] == "to" and answer[1:]
            else nouns.with_articles(answer)
        )
    if answers.is_clause(answer):
        return ["because", *nouns.with_articles(answer, "the")]
    if answer[0] in ("no", "too") and tag(answer[-1]) == Tag.NOUN:
        return ["because", "there", "are" if nouns.is_plural(answer[-1:]) else "is", *answer]
    if nouns.head(answer) in vocab.PURPOSES and first.tag in nouns.NOMINAL:
        return ["for", *nouns.with_articles(answer)]
    if answers.is_infinitive(answer):
        return answers.purpose(answer, clause.subject)
    if (
        answers.is_adjective(answer)
        or first.tag in (Tag.GERUND, Tag.PREPOSITION)
        or answer[0] == "not"
    ):
        weather = answer[-1] in ("raining", "snowing", "sunny", "cold", "hot", "rainy", "dark")
        subject = "it" if weather else nouns.pronoun(clause.subject)
        be = "was" if clause.auxiliary in ("was", "were", "did") else "is"
        be = verbs.agree(be, subject in ("they", "we", "you"))
        return [
            "because",
            subject,
            "am" if (subject, be) == ("i", "is") else be,
            *answers.action(answer),
        ]
    return ["because", "of", *nouns.with_articles(answer, "the")]


def manner(answer: Words) -> Words:
    first = entry(answer[0])
    if first.tag == Tag.GERUND:
        return ["by", *answers.action(answer)]
    if answers.is_clause(answer):
        return ["because", *answer]

    if answers.is_infinitive(answer):
        return ["by", verbs.gerund(answer[0]), *nouns.with_articles(answer[1:])]
    if first.tag in (Tag.PREPOSITION, Tag.ADVERB, Tag.NUMBER) or answers.is_adjective(answer):
        return (
            answer
            if first.tag == Tag.PREPOSITION and entry(answer[-1]).plural
            else nouns.with_articles(answer)
        )
    if answer[-1] in ("car", "bus", "train", "plane", "boat", "bike", "truck", "hand", "airplane"):
        return ["by", *answer]
    return ["with", *nouns.with_articles(answer)]
