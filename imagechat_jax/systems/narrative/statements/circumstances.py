"""Questions with where, when, why and how."""

from imagechat_jax.errors import StatementError
from imagechat_jax.systems.narrative.statements import (
    adverbials,
    answers,
    gaps,
    nouns,
    subjects,
    verbs,
)
from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.systems.narrative.statements.tokens import Words

_DIMENSIONS = vocab.word_set("tall high long wide deep thick old")
_DEGREES = vocab.word_set("""very not quite extremely fairly somewhat partly pretty really too so
    slightly moderately super""")


def _clause(question: gaps.WhQuestion) -> verbs.Clause:
    """In "where is the cup on the left", all that follows "is" names the cup."""
    clause = gaps.adverbial_clause(question)
    subject, predicate = clause.subject, clause.predicate
    named = tag(subject[0]) not in (Tag.PRONOUN, Tag.ADVERB)
    if clause.auxiliary not in vocab.BE or not named or subject[-1] in vocab.DEMONSTRATIVES:
        return clause
    describes = predicate and tag(predicate[0]) not in (*nouns.VERBAL, Tag.ADVERB)
    if describes and gaps.stranded(predicate) is None and question.wh != "when":
        subject, predicate = subject + predicate, []
    if tag(subject[0]) == Tag.NOUN:
        subject = nouns.with_articles(subject, "the")
    return verbs.Clause(subject, clause.auxiliary, predicate)


def where(question: gaps.WhQuestion, answer: Words) -> Words:
    clause = _clause(question)
    predicate, preposition = clause.predicate, ""
    if answers.is_clause(answer):
        return answer
    if predicate[-1:] in (["at"], ["to"], ["from"], ["in"], ["on"]):
        predicate, preposition = predicate[:-1], predicate[-1].replace("at", "")
    elif predicate and entry(predicate[-1]).verb in ("go", "head", "travel", "lead"):
        preposition = "to"
    elif predicate and entry(predicate[-1]).verb in ("look", "point", "stare"):
        preposition = "at"
    elif predicate and entry(predicate[-1]).verb == "face":
        preposition = "toward"
    if answer in (["left"], ["right"]) and preposition in ("at", "toward"):
        preposition = "to"
    phrase = adverbials.place(answer, preposition)
    if preposition == "from" and phrase[0] != "from":
        phrase = ["from", *phrase]
    if predicate[-1:] == phrase[:1]:
        phrase = phrase[1:]
    return clause.having(predicate + phrase).words()


def when(question: gaps.WhQuestion, answer: Words) -> Words:
    clause = _clause(question)
    if answer == ["never"]:
        return clause.having(answer + clause.predicate).words()
    phrase = ["when", *answer] if answers.is_clause(answer) else adverbials.time(answer)
    return clause.having(clause.predicate + phrase).words()


def why(question: gaps.WhQuestion, answer: Words) -> Words:
    if question.verb not in vocab.AUXILIARIES or question.asked:
        raise StatementError("its verb is unclear")
    clause = subjects.parse(question.verb, question.rest)
    return clause.words() + adverbials.reason(answer, clause)


def how(question: gaps.WhQuestion, answer: Words) -> Words:
    if not question.verb and question.asked and question.rest:
        question = gaps.WhQuestion("how", question.asked, "is", question.rest)
    clause = _clause(question)
    predicate = clause.predicate
    verb = entry(predicate[-1]).verb if predicate else "be"
    if question.asked:
        phrase = _degree(question.asked, answer, verb in ("be", "look", "seem", "turn"))
        if clause.auxiliary in vocab.BE and (clause.subject == ["it"] or not predicate):
            return clause.having(phrase + predicate).words()
        if predicate[verbs.skip_adverbs(predicate) :][:1] == ["take"]:
            end = verbs.skip_adverbs(predicate) + 1
            end += tag_at(predicate, end) == Tag.PRONOUN
            phrase = [word for word in phrase if word != "for"]
            return clause.having(predicate[:end] + phrase + predicate[end:]).words()
    elif verb in ("be", "feel", "look", "seem", "taste", "smell", "appear"):
        phrase = nouns.with_articles(answer)
    elif clause.auxiliary in vocab.BE and tag(answer[0]) == Tag.PARTICIPLE and len(predicate) == 1:
        return clause.having(answers.action(answer)).words()
    elif verb in ("know", "tell") or {"know", "tell"} & set(predicate[:1]):
        phrase = adverbials.reason(answer, clause)
    else:
        phrase = adverbials.manner(answer)
    return clause.having(predicate + phrase).words()


def _degree(asked: Words, answer: Words, is_complement: bool) -> Words:
    """For "how tall": "very" gives "very tall", and "6 feet" gives "6 feet tall"."""
    quality = asked[0]
    if all(word in _DEGREES for word in answer):
        return answer + asked
    if not any(tag(word) == Tag.NUMBER for word in answer):
        answer = nouns.with_articles(answer)
        lasting = quality == "long" and not is_complement and tag(answer[-1]) == Tag.NOUN
        return ["for", *answer] if lasting else answer
    if answer[-1] in asked:
        return answer
    if quality == "old" and tag(answer[-1]) == Tag.NUMBER:
        return [*answer, "year" if answer[-1] in ("1", "one") else "years", "old"]
    if asked[-1] in ("ago", "away", "apart"):
        return [*answer, asked[-1]]
    if quality == "long" and not is_complement:
        return ["for", *answer]
    timed = entry(answer[-1]).noun in ("hour", "minute", "day") and quality != "old"
    return [*answer, quality] if quality in _DIMENSIONS and not timed else answer
