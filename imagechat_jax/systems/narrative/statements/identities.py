"""Questions whose only verb is "be": what something is, or what one of its properties is."""

from imagechat_jax.errors import StatementError
from imagechat_jax.systems.narrative.statements import answers, gaps, nouns, verbs
from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.systems.narrative.statements.tokens import Words

_COLOUR = vocab.word_set("color colour colors colours")
# "The brand of the bus is Volvo", where "the bus is Volvo" would not do.
_PROPERTIES = vocab.word_set("""brand make model company airline manufacturer pattern material style
    flavor language year number size design theme team position speed temperature age season""")
_UNCOUNTED = (
    vocab.TIMES
    | _PROPERTIES
    | vocab.word_set("""color colour sport game activity weather
    gender purpose score price condition mood emotion expression direction""")
)
_UNNAMED = vocab.CATEGORIES - vocab.word_set(
    "dog pet place building establishment business facility location venue event"
)
_ABSTRACT = vocab.word_set("name age brand purpose reason term word gender shape size height price")
_VAGUE = vocab.word_set("thing object item stuff substance structure")


def without_verb(question: gaps.WhQuestion, answer: Words) -> Words:
    """Converts the likes of "what color shirt?"."""
    asked = question.asked
    if not asked:
        raise StatementError("the question is incomplete")
    if nouns.head(asked) in answers.KINDS:
        value = answers.thing(answer, asked)
        return ["they", "are", *value] if nouns.is_plural(value) else ["it", "is", *value]
    be = verbs.agree("is", bool(nouns.is_plural(asked)))
    if asked[0] in _COLOUR and asked[1:] and asked[1] != "of":
        return ["the", *asked[1:], be, *answer]
    return ["the", *asked, be, *_property(nouns.head(asked), answer)]


def convert(question: gaps.WhQuestion, clause: verbs.Clause, answer: Words) -> Words:
    subject, tail = _subject(clause.subject + clause.predicate)
    be, asked, noun = clause.auxiliary, question.asked, nouns.head(question.asked)
    if answers.is_clause(answer):
        return [*subject, be, *tail, "that", *answer]
    several = nouns.is_plural(subject)
    if several is not None and subject != ["there"]:
        be = verbs.agree(be, several)
    described = len(subject) > 1 or tag(subject[0]) == Tag.NOUN
    if described and noun in _PROPERTIES and "of" not in asked and not _COLOUR & set(asked):
        be = verbs.agree(be, bool(nouns.is_plural(asked)))
        return ["the", *asked, "of", *subject, be, *_property(noun, answer)]
    value = _complement(question, subject, answer, described)
    if question.wh == "which" and subject[0] == "the" and asked and noun not in answers.KINDS:
        return [*value, verbs.agree(be, bool(nouns.is_plural(value))), *subject]
    one = value[0] == "a" and len(value) > 1 and nouns.phrase_end(value) == len(value)
    if one and verbs.expects_plural(be) and subject[0] not in ("you", "i"):
        value = nouns.plural(value[1:])
    many = len(value) == 1 and value[0].islower() and entry(value[0]).plural
    if many and subject in (["this"], ["that"]) and not _UNCOUNTED & set(asked):
        subject, be = ["these" if subject == ["this"] else "those"], verbs.agree(be, True)
    return verbs.Clause(subject, be, value + tail).words()


def _subject(words: Words) -> tuple[Words, Words]:
    """The subject, and what follows the answer: "it" and "in the photo"."""
    modified = tag_at(words, 1) in (Tag.PREPOSITION, Tag.ADVERB)
    modified = modified or words[1:3] in (["next", "to"], ["most", "likely"])
    pointing = words[0] in vocab.DEMONSTRATIVES and modified
    if pointing or words[0] in vocab.PERSONAL_PRONOUNS or words[0] == "there":
        return words[:1], words[1:]
    if tag(words[0]) in (Tag.NOUN, Tag.ADJECTIVE, Tag.POSSESSIVE):
        return nouns.with_articles(words, "the"), []
    return words, []


def _complement(question: gaps.WhQuestion, subject: Words, answer: Words, described: bool) -> Words:
    asked, noun, about = question.asked, nouns.head(question.asked), nouns.head(subject)
    if not asked and question.wh in ("what", "which"):
        owner = nouns.head(subject[subject.index("of") + 1 :]) if "of" in subject else ""
        if about == "name" and owner in answers.KINDS | _UNNAMED and entry(answer[-1]).common:
            about = ""  # The name of a fruit is no proper name.
        return _property(about, answer)
    if noun == "century" and tag(answer[-1]) == Tag.ADJECTIVE:
        return ["the", *answer, noun]
    if _COLOUR & set(asked) or noun in vocab.TIMES or noun in ("number", "gender", "sex"):
        return answer
    if (
        described
        and answers.is_adjective(answer)
        and answer != ["orange"]
        and question.wh == "what"
    ):
        return answer
    if described and noun in answers.KINDS and len(asked) == 1:
        asked = [noun, "of", subject[nouns.head_index(subject)]]
    return answers.phrase(question.wh, asked, answer)


def _property(noun: str, answer: Words) -> Words:
    """The answer as the value of a property, such as a name or a colour."""
    if noun in vocab.WRITTEN_THINGS:
        return answers.quoted(answer)
    if noun in vocab.NAMED_THINGS and noun != "logo" and tag(answer[0]) != Tag.DETERMINER:
        return answers.place_name(answer)
    if noun in ("purpose", "function", "use", "job", "goal") and answers.is_infinitive(answer):
        return answers.purpose(answer)
    if tag(answer[0]) == Tag.GERUND and noun in ("purpose", "activity", "function", "action"):
        return answers.action(answer)
    return nouns.with_articles(answer, "" if noun in _UNCOUNTED else "a")


def has_no_gap(question: gaps.WhQuestion) -> bool:
    """True where a verb only describes the subject: "what is the age of the man running"."""
    rest = question.rest
    if question.asked or question.verb not in vocab.BE or rest[-1] in ("called", "for"):
        return False
    if nouns.head(rest) in _VAGUE:
        final_verb = tag(rest[-1]) in nouns.VERBAL or "doing" in rest
        return not final_verb and gaps.stranded(rest) is None
    linked = rest[nouns.phrase_end(rest) :][:1] in (["of"], ["for"])
    return linked and nouns.head(rest) in _COLOUR | _ABSTRACT
