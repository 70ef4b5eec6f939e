"""Questions with what, which, who and whose."""

import dataclasses

from imagechat_jax.systems.narrative.statements import (
    adverbials,
    answers,
    gaps,
    identities,
    nouns,
    verbs,
)
from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.systems.narrative.statements.tokens import Words

_WAYS = vocab.word_set("way direction")
_TELLING = vocab.word_set("say show read display indicate tell depict represent")
_PLAYED = vocab.GAMES | vocab.word_set("tennis soccer golf")
_FORM_OF_DO = {"doing": "VBG", "done": "VBN"}

# "The brand of the bus is Volvo", where "the bus is Volvo" would not do.


def convert(question: gaps.WhQuestion, answer: Words) -> Words:
    if not question.rest and (not question.verb or question.verb in vocab.BE):
        return identities.without_verb(question, answer)
    question = dataclasses.replace(question, verb=question.verb or "is")
    if entry(question.verb).verb == "happen" or _happening(question.rest):
        return _event(question, answer)
    if gaps.asks_for_subject(question):
        return _as_subject(question, answer)
    if identities.has_no_gap(question):
        return identities.convert(question, verbs.Clause(question.rest, question.verb, []), answer)
    if adverbial := _as_adverbial(question, answer):
        return adverbial
    clause = gaps.object_clause(question)
    gap = gaps.find(clause.predicate, clause.auxiliary)
    if gap is not None:
        before, after = clause.predicate[:gap], clause.predicate[gap:]
        if answers.is_clause(answer) and entry(before[-1]).verb not in vocab.QUOTING_VERBS:
            return nouns.with_articles(answer, "the")
        if before == ["do"] and after == ["for", "a", "living"]:
            be = verbs.agree("is", clause.auxiliary == "do")
            return verbs.Clause(clause.subject, be, nouns.with_articles(answer)).words()
        if before == ["do"] and clause.auxiliary == "did" and "VBD" in entry(answer[0]).forms:
            return [*clause.subject, answer[0], *nouns.with_articles(answer[1:]), *after]
        predicate = _activity(clause.subject, before, after, answer)
        return clause.having(predicate or _filled(question, before, answer) + after).words()
    if clause.auxiliary in vocab.BE:
        return identities.convert(question, clause, answer)
    return clause.having(clause.predicate + _phrase(question, answer)).words()


def _as_adverbial(question: gaps.WhQuestion, answer: Words) -> Words | None:
    """Converts "what year was it built" and the like, which leave a preposition unsaid."""
    noun = nouns.head(question.asked)
    noun = nouns.head(question.asked[2:]) if noun in answers.KINDS else noun
    if noun not in vocab.TIMES | vocab.PLACES | _WAYS:
        return None
    clause = gaps.adverbial_clause(question)
    predicate = clause.predicate
    if noun in _WAYS and predicate[-1:] in (["in"], ["to"]):
        predicate = predicate[:-1]
    if not predicate or gaps.stranded(predicate) is not None:
        return None
    verb = entry(predicate[verbs.skip_adverbs(predicate)])
    if not verb.forms or verb.verb in _TELLING or predicate[-1] == "be":
        return None
    if noun in _WAYS:
        plain = answer[0] in ("left", "right") or tag(answer[0]) != Tag.NOUN
        phrase = nouns.with_articles(answer) if plain else adverbials.place(answer, "toward")
        gap = gaps.find(predicate, clause.auxiliary) or len(predicate)
        return clause.having(predicate[:gap] + phrase + predicate[gap:]).words()
    if noun in vocab.TIMES:
        return clause.having(predicate + adverbials.time(answer)).words()
    complete = gaps.find(predicate, clause.auxiliary) is None
    if complete or verb.verb in vocab.INTRANSITIVE_VERBS:
        return clause.having(predicate + adverbials.place(_phrase(question, answer))).words()
    return None


def _phrase(question: gaps.WhQuestion, answer: Words) -> Words:
    return answers.phrase(question.wh, question.asked, answer)


def _as_subject(question: gaps.WhQuestion, answer: Words) -> Words:
    verb, rest = question.verb, question.rest
    if not question.asked and {"written", "spelled"} & set(rest[:2]):
        return [*answers.quoted(answer), verbs.agree(verb, False), *rest]
    if answers.is_clause(answer):
        return nouns.with_articles(answer, "the")
    remarkable = tag_at(rest, 0) == Tag.ADJECTIVE and rest[1:2] == ["about"]
    if remarkable or rest[:2] == ["wrong", "with"]:
        return ["what", verb, *rest, "is", *_remark(rest[2:], answer)]
    subject = _phrase(question, answer if question.asked else _as_noun(question.wh, answer))
    if subject[0] == "a" and subject[-1] in vocab.INVARIANT_NOUNS and verbs.expects_plural(verb):
        subject = subject[1:]
    several = nouns.is_plural(subject)
    if several is None:
        several = verbs.expects_plural(verb) and tag(subject[-1]) != Tag.NUMBER
    elif (
        nouns.head(question.asked) in vocab.NAMED_THINGS - answers.GROUPS
        and "of" not in question.asked
    ):
        several = False
    elif "and" in subject and subject[-1] in vocab.COLOURS:
        several = True
    verb = verbs.agree(verb, bool(several))
    if rest[:1] == ["there"]:
        end = len(rest) if rest[-1] == "of" else 1  # "What are there two of?"
        return ["there", verb, *rest[1:end], *subject, *rest[end:]]
    return [*subject, *question.adverbs, verb, *rest]


def _remark(topic: Words, answer: Words) -> Words:
    """What is odd about the topic: "the color", or "that it is blurry"."""
    if not answers.is_adjective(answer) and tag(answer[0]) != Tag.GERUND:
        return nouns.with_articles(answer, "the")
    subject = nouns.pronoun(topic or ["it"])
    be = verbs.agree("is", subject in ("they", "we", "you"))
    return ["that", subject, be, *answers.action(answer)]


def _as_noun(wh: str, answer: Words) -> Words:
    """An answer that can be a subject: "blue" becomes "something blue" or "the blue one"."""
    if answer == ["none"]:
        return ["no", "one"] if wh == "who" else ["nothing"]
    if not answers.is_adjective(answer):
        return answer
    if wh != "what" or answer[-1] in vocab.POSITIONS:
        return ["the", *answer, "one"]
    also_noun = entry(answer[-1]).noun and answer[-1] not in vocab.COLOURS - {"orange"}
    return answer if also_noun else ["something", *answer]


def _happening(rest: Words) -> bool:
    return rest[:1] == ["happening"] or rest[:2] == ["going", "on"]


def _event(question: gaps.WhQuestion, answer: Words) -> Words:
    """Converts "what happened to it?", which is answered with a verb as often as with a noun."""
    words = [question.verb, *question.rest]
    if answers.is_clause(answer):
        return nouns.with_articles(answer, "the")
    if "to" in words[:-1] and (tag(answer[0]) in nouns.VERBAL or answers.is_adjective(answer)):
        subject = nouns.with_articles(words[words.index("to") + 1 :], "the")
        if tag(answer[0]) == Tag.VERB:
            return [*subject, *answer]
        be = "is" if question.verb in ("is", "has") else "was"
        return [*subject, verbs.agree(be, bool(nouns.is_plural(subject))), *answers.action(answer)]
    return _as_subject(question, answer)


def _activity(subject: Words, before: Words, after: Words, answer: Words) -> Words | None:
    """The predicate for "what is she doing": the answer's verb takes the place of "do"."""
    if before[-1] == "doing" and answer[-1] in _PLAYED and len(answer) == 1:
        return [*before[:-1], "playing", *answer, *after]
    if before[-1] == "do" and entry(answer[0]).forms:
        phrase = [entry(answer[0]).verb, *nouns.with_articles(answer[1:])]
    elif any(_FORM_OF_DO.get(before[-1]) in entry(word).forms for word in answer):
        phrase = answers.action(answer, subject)
    else:
        return None
    if set(after[-1:]) & set(phrase) or (len(phrase) > 1 and after[:1] == ["to"]):
        after = []
    return [*before[:-1], *phrase, *(after[1:] if after[:1] == ["to"] else after)]


def _filled(question: gaps.WhQuestion, before: Words, answer: Words) -> Words:
    """The predicate as far as the end of the missing object."""
    last, noun = before[-1], nouns.head(question.asked)
    verb = entry(last).verb
    if last == "like" and answers.is_adjective(answer) and not question.asked:
        return before[:-1] + answer
    if tag(last) == Tag.PREPOSITION and noun in _WAYS and answer in (["left"], ["right"]):
        return [*before, "the", *answer]
    use = before[-2:] in (["for"], ["used", "for"]) and answers.is_infinitive(answer)
    if use or (last == "for" and answer[0] == "to" and answer[1:]):
        return before[:-1] + answers.purpose(answer[1:] if answer[0] == "to" else answer)
    if tag(last) == tag(answer[0]) == Tag.PREPOSITION and answer[1:]:
        return before[:-1] + nouns.with_articles(answer)
    if last == "for" and tag(answer[0]) == Tag.GERUND:
        return before + answers.action(answer)
    quoting = verb in vocab.QUOTING_VERBS and last not in ("reading", "writing")
    if (quoting or before[-2:] == ["spell", "out"]) and noun not in vocab.TIMES:
        return before + answers.quoted(answer)
    if (verb in ("mean", "indicate") and answers.is_infinitive(answer)) or verb == "mean":
        return before + answers.quoted(answer)
    if verb == "name":
        return before + answers.name(answer)
    substance = "made" in before[-3:] and last in ("of", "from")
    if (substance and not question.asked) or (verb == "play" and answer[-1] in vocab.GAMES):
        return before + answer
    if verb == "have" and noun in ("job", "occupation", "profession", "role"):
        return [*before, "the", noun, "of", *nouns.with_articles(answer)]
    return before + _phrase(question, answer)
