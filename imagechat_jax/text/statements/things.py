"""Questions with what, which, who and whose."""

from imagechat_jax.errors import StatementError
from imagechat_jax.text.statements import answers, gaps, nouns, verbs
from imagechat_jax.text.statements import vocabulary as vocab
from imagechat_jax.text.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.text.statements.tokens import Words

_TIMES = vocab.word_set("time year day month season decade century era period date")
_COLOUR = ("color", "colour")
# "The brand of the bus is Volvo", where "the bus is Volvo" would not do.
_PROPERTIES = vocab.word_set("""brand make model company airline manufacturer pattern material style
    flavor language year number size design theme team position speed temperature""")
_UNCOUNTED = (
    _TIMES
    | _PROPERTIES
    | vocab.word_set("""color colour sport game activity weather
    gender purpose score price condition mood emotion expression direction""")
)
_ANYBODY = vocab.word_set("man woman boy girl person child kid lady guy baby friend adult dog cat")


def convert(question: gaps.WhQuestion, answer: Words) -> Words:
    if not question.verb:
        if not question.rest:
            return _without_clause(question, answer)
        question = gaps.WhQuestion(question.wh, question.asked, "is", question.rest)
    if entry(question.verb).verb == "happen" or _happening(question.rest):
        return _event(question, answer)
    if gaps.asks_for_subject(question):
        return _as_subject(question, answer)
    clause = gaps.object_clause(question)
    gap = gaps.find(clause.predicate, clause.auxiliary)
    noun = nouns.head(question.asked)
    if noun in _TIMES and _is_adverbial(clause):
        clause = gaps.adverbial_clause(question)
        return clause.having(clause.predicate + answers.time(answer)).words()
    if gap is not None:
        return _fill(question, clause, gap, answer).words()
    if clause.auxiliary in vocab.BE and not (
        noun
        and clause.predicate[:1]
        and tag(clause.predicate[0]) in nouns.VERBAL
        and noun in ("way", "direction")
    ):
        return _equate(question, clause, answer)
    return clause.having(clause.predicate + _phrase(question, answer)).words()


def _happening(rest: Words) -> bool:
    return rest[:1] == ["happening"] or rest[:2] == ["going", "on"]


def _is_adverbial(clause: verbs.Clause) -> bool:
    if not clause.predicate or gaps.stranded(clause.predicate) is not None:
        return False
    verb = entry(clause.predicate[verbs.skip_adverbs(clause.predicate)])
    telling = ("say", "show", "read", "display", "indicate", "tell", "be", "depict", "represent")
    return bool(verb.forms) and verb.verb not in telling


def _without_clause(question: gaps.WhQuestion, answer: Words) -> Words:
    """ "What color shirt?"."""
    asked = question.asked
    if not asked:
        raise StatementError("the question is incomplete")
    if asked[0] in _COLOUR and asked[1:] and asked[1] != "of":
        return ["the", *asked[1:], verbs.agree("is", bool(nouns.is_plural(asked))), *answer]
    be = verbs.agree("is", bool(nouns.is_plural(asked)))
    return ["the", *asked, be, *_value(nouns.head(asked), answer)]


def _event(question: gaps.WhQuestion, answer: Words) -> Words:
    """ "What happened to the flowers?" is answered with a verb as often as with a noun."""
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


def _phrase(question: gaps.WhQuestion, answer: Words) -> Words:
    if question.wh == "whose":
        if answer[-1] in ("his", "her", "their", "my", "your") or tag(answer[-1]) == Tag.POSSESSIVE:
            return nouns.with_articles(answer + question.asked, "the")
        owner = nouns.with_articles(answer, "the")
        mark = "'" if owner[-1].endswith("s") else "'s"
        return [*owner[:-1], owner[-1] + mark, *question.asked]
    if question.wh in ("who", "whom"):
        if not all(entry(word.lower()).common for word in answer):
            return answers.name(answer)
        anybody = nouns.head(answer) in _ANYBODY or nouns.is_plural(answer)
        return nouns.with_articles(answer, "a" if anybody else "the")
    return answers.thing(answer, question.asked, "the" if question.wh == "which" else "a")


def _as_subject(question: gaps.WhQuestion, answer: Words) -> Words:
    verb, rest = question.verb, question.rest
    if answers.is_clause(answer) and not _is_text(rest):
        return nouns.with_articles(answer, "the")
    if not rest and verb in vocab.AUXILIARIES:
        return _without_clause(question, answer)
    if rest[:1] == ["there"]:
        phrase = _phrase(question, answer)
        return ["there", verbs.agree(verb, bool(nouns.is_plural(phrase))), *phrase, *rest[1:]]
    if not question.asked and _is_text(rest):
        return [*answers.quoted(answer), verbs.agree(verb, False), *rest]
    if verb in vocab.BE and "about" in rest[1:3] or rest[:2] == ["wrong", "with"]:
        return ["what", verb, *rest, "is", *nouns.with_articles(answer, "the")]
    if not question.asked and answers.is_adjective(answer) and answer != ["orange"]:
        answer = ["something", *answer]
    subject = _phrase(question, answer)
    if subject == ["none"]:
        subject = ["no", "one"] if question.wh == "who" else ["nothing"]
    several = nouns.is_plural(subject) and nouns.head(question.asked) not in vocab.NAMED_THINGS
    if several is None:
        several = verbs.expects_plural(verb) and nouns.head(subject) in vocab.INVARIANT_NOUNS
        several = several or (nouns.head(subject) in vocab.INVARIANT_NOUNS and len(subject) == 1)
        subject = subject[1:] if several and subject[0] == "a" else subject
    return [*subject, verbs.agree(verb, bool(several)), *rest]


def _is_text(rest: Words) -> bool:
    return bool({"written", "spelled"} & set(rest[:2]))


def _fill(question: gaps.WhQuestion, clause: verbs.Clause, gap: int, answer: Words) -> verbs.Clause:
    before, after = clause.predicate[:gap], clause.predicate[gap:]
    last = before[-1]
    verb = entry(last).verb
    noun = nouns.head(question.asked)
    if verb == "do" and (tag(answer[0]) in nouns.VERBAL or tag(answer[-1]) == Tag.GERUND):
        if last == "doing" and "VBG" in entry(answer[0]).forms | entry(answer[-1]).forms:
            phrase = answers.action(answer)
            echo = set(after[-1:]) & set(phrase)
            alone = len(phrase) > 1 and after[:1] in (["to"], ["with"])
            after = after[1:] if after[:1] == ["to"] and len(phrase) == 1 else after
            return clause.having([*before[:-1], *phrase, *([] if echo or alone else after)])
    if last == "do" and entry(answer[0]).forms and (len(before) > 1 or after[:1] != ["for"]):
        return clause.having(
            [*before[:-1], entry(answer[0]).verb, *nouns.with_articles(answer[1:]), *after]
        )
    if last == "doing" and (
        answer[-1] in vocab.GAMES or answer[-1] in ("tennis", "soccer", "golf")
    ):
        return clause.having([*before[:-1], "playing", *answer, *after])
    if last == "like" and answers.is_adjective(answer):
        return clause.having([*before[:-1], *answer, *after])
    if last == "for" and tag(answer[0]) == Tag.VERB and "VB" in entry(answer[0]).forms:
        return clause.having([*before[:-1], *answers.purpose(answer), *after])
    if tag(last) == Tag.PREPOSITION and tag(answer[0]) == Tag.PREPOSITION and answer[1:]:
        phrase = (
            answers.purpose(answer[1:])
            if answer[0] == "to" and last == "for"
            else nouns.with_articles(answer)
        )
        return clause.having([*before[:-1], *phrase, *after])
    spelt = before[-2:] == ["spell", "out"]
    if (
        verb in vocab.QUOTING_VERBS and last not in ("reading", "writing") or spelt
    ) and noun not in _TIMES:
        phrase = answers.quoted(answer)
    elif verb == "name":
        phrase = answers.name(answer)
    elif verb == "mean" and tag(answer[0]) != Tag.DETERMINER:
        phrase = answers.quoted(answer)
    elif verb == "play" and answer[-1] in vocab.GAMES or _is_substance(before):
        phrase = answer
    elif last == "for" and tag(answer[0]) == Tag.GERUND:
        phrase = answers.action(answer)
    elif noun in ("way", "direction") and tag(last) != Tag.PREPOSITION:
        plain = (
            len(answer) > 1
            or answer[0] in ("left", "right")
            or tag(answer[0]) != Tag.NOUN
            or answer[0] in vocab.PLACE_ADVERBS
        )
        phrase = nouns.with_articles(answer, "the") if not plain or len(answer) > 1 else answer
    else:
        phrase = _phrase(question, answer)
    return clause.having([*before, *phrase, *after])


def _is_substance(before: Words) -> bool:
    return "made" in before[-3:] and before[-1] in ("of", "from")


def _value(noun: str, answer: Words) -> Words:
    """The answer as the value of a property, such as a name or a colour."""
    if noun in vocab.WRITTEN_THINGS:
        return answers.quoted(answer)
    if noun in vocab.NAMED_THINGS and noun != "logo" and tag(answer[0]) != Tag.DETERMINER:
        return answers.place_name(answer)
    if tag(answer[0]) == Tag.GERUND and noun in ("purpose", "activity", "function", "action"):
        return answers.action(answer)
    if noun in ("purpose", "function") and tag(answer[0]) == Tag.VERB:
        return answers.purpose(answer)
    return nouns.with_articles(answer, "" if noun in _UNCOUNTED else "a")


def _equate(question: gaps.WhQuestion, clause: verbs.Clause, answer: Words) -> Words:
    """ "What is X?": X is the answer."""
    subject, be, asked = clause.subject + clause.predicate, clause.auxiliary, question.asked
    noun, tail = nouns.head(asked), []
    if (
        subject[0] in vocab.PERSONAL_PRONOUNS
        or subject[0] == "there"
        or (
            subject[0] in vocab.DEMONSTRATIVES
            and tag_at(subject, 1) in (Tag.PREPOSITION, Tag.ADVERB)
        )
    ):
        subject, tail = subject[:1], subject[1:]
    elif tag(subject[0]) in (Tag.NOUN, Tag.ADJECTIVE, Tag.POSSESSIVE):
        subject = nouns.with_articles(subject, "the")
    if answers.is_clause(answer):
        if answer[0] not in vocab.PERSONAL_PRONOUNS or answer[1] not in vocab.BE or not answer[2:]:
            return [*subject, be, *tail, "that", *answer]
        answer = answer[2:]
    several = nouns.is_plural(subject)
    if several is not None and subject != ["there"] and be != "am":
        be = verbs.agree(be, several)
    pointing = len(subject) == 1 and tag(subject[0]) in (Tag.PRONOUN, Tag.DETERMINER, Tag.ADVERB)
    if not asked:
        about = nouns.head(subject)
        if question.wh == "who":
            value = _phrase(question, answer)
        elif about in answers.KINDS and about not in vocab.NAMED_THINGS:
            value = nouns.with_articles(answer)
        else:
            value = _value(about, answer)
    elif noun in _COLOUR or asked[0] in _COLOUR:
        value = answer
    elif noun in _PROPERTIES and asked[-1] == asked[nouns.head_index(asked)] and not pointing:
        return [
            "the",
            *asked,
            "of",
            *subject,
            verbs.agree(be, noun != asked[-1]),
            *_value(noun, answer),
        ]
    elif (
        answers.is_adjective(answer)
        and not pointing
        and answer != ["orange"]
        and question.wh != "which"
    ):
        value = answer
    elif noun in _TIMES or noun in ("number", "gender", "sex"):
        value = answer
    else:
        value = _phrase(question, answer)
    if question.wh == "which" and subject[0] == "the" and asked and not pointing:
        return [*value, verbs.agree(be, bool(nouns.is_plural(value))), *subject]
    if verbs.expects_plural(be) and value[0] == "a" and "and" not in value and subject != ["you"]:
        value = nouns.plural(value[1:]) if nouns.phrase_end(value) == len(value) else value
    return verbs.Clause(subject, be, value + tail).words()
