"""The parts of a wh-question, and the place in its clause that the wh-phrase came from."""

import dataclasses

from imagechat_jax.errors import StatementError
from imagechat_jax.systems.narrative.statements import nouns, questions, subjects, verbs
from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.systems.narrative.statements.tokens import Words

_PHRASE_STARTS = (*nouns.NOMINAL, Tag.DETERMINER, Tag.PRONOUN)
_FIRST_OF_PAIR = vocab.word_set("up down out off over inside outside along around")


@dataclasses.dataclass(frozen=True)
class WhQuestion:
    """A question in four parts, such as: what | kind of hat | is | he wearing."""

    wh: str
    asked: Words
    verb: str  # An auxiliary, the main verb, or "" where the asker left out "be".
    rest: Words
    adverbs: tuple[str, ...] = ()  # Those before the verb: "who | usually | sits here".


def split(words: Words) -> WhQuestion:
    words = _without_options(words)
    for index in range(1, len(words)):
        word, before = words[index], words[index - 1]
        if _is_auxiliary(words, index) or _is_main_verb(words, index):
            start = index
            while start > 1 and tag(words[start - 1]) == Tag.ADVERB and words[0] != "how":
                start -= 1
            adverbs = [word for word in words[start:index] if word not in ("else", "exactly")]
            return WhQuestion(words[0], words[1:start], word, words[index + 1 :], tuple(adverbs))
        opens_clause = tag(word) in (Tag.DETERMINER, Tag.PRONOUN) and word not in vocab.QUANTIFIERS
        if opens_clause and tag(before) in (Tag.WH, Tag.NOUN, Tag.ADJECTIVE):
            clause = questions.invert(words[index:]) or ["is", *words[index:]]
            relative = sum(tag(later) == Tag.AUXILIARY for later in words[index:]) > 1
            if word == "that" and relative:
                continue
            return WhQuestion(words[0], words[1:index], clause[0], clause[1:])
    start = 2 if words[0] == "how" else 1
    end = nouns.phrase_end(words, start) if words[0] != "who" else start
    if words[end : end + 1] == ["of"]:
        end = nouns.phrase_end(words, end + 1)
    if len(words) == 1:
        raise StatementError("the question is incomplete")
    return WhQuestion(words[0], words[1:end], "", words[end:])


def _without_options(words: Words) -> Words:
    """Drops the end of "which is taller, the boy or the girl"."""
    marks = [index for index, word in enumerate(words) if word in (",", ":", ";", "-")]
    return words[: marks[0]] if marks and "or" in words[marks[0] :] else words


def _is_auxiliary(words: Words, index: int) -> bool:
    in_relative_clause = index > 1 and words[index - 1] in ("that", "who", "to")
    if tag(words[index]) != Tag.AUXILIARY or in_relative_clause:
        return False
    return words[index] != "can" or tag_at(words, index + 1) != Tag.AUXILIARY


def _is_main_verb(words: Words, index: int) -> bool:
    found, before = entry(words[index]), entry(words[index - 1])
    finite = found.forms & {"VBZ", "VBD"} or ("VB" in found.forms and before.plural)
    if not finite or before.tag in (Tag.DETERMINER, Tag.PREPOSITION, Tag.POSSESSIVE):
        return False
    if words[0] == "how" and (index < 3 or found.tag == Tag.PARTICIPLE or before.tag != Tag.NOUN):
        return False
    if words[index + 1 : index + 2] == ["of"] or tag_at(words, index + 1) == Tag.AUXILIARY:
        return False
    if tag_at(words, index + 1) in (Tag.DETERMINER, Tag.PRONOUN):
        return True
    if any(
        tag(word) == Tag.AUXILIARY and words[i - 1] != "to"
        for i, word in enumerate(words[index:], index)
    ):
        return words[0] == "who" or (index == 1 and found.tag == Tag.VERB and not found.noun)
    later_verb = tag_at(words, index + 1) == Tag.VERB
    return (found.tag in nouns.VERBAL or index == 1 or before.tag == Tag.NOUN) and not later_verb


def asks_for_subject(question: WhQuestion) -> bool:
    """True for "what is on the table", false for "what is the man holding"."""
    verb, rest = question.verb, question.rest
    if verb not in vocab.AUXILIARIES or not rest:
        return True
    if rest[0] not in vocab.QUANTIFIERS or (tag_at(rest, 1) == Tag.PREPOSITION and rest[1] != "of"):
        rest = rest[verbs.skip_adverbs(rest) :]
    first = entry(rest[0])
    if verb in vocab.HAVE:
        return first.tag == Tag.PARTICIPLE or not _has_perfect(rest)
    if verb not in vocab.BE:
        if "VB" in first.forms and first.tag != Tag.NOUN:
            return question.rest[0] == "not" or verb in vocab.MODALS
        return not any("VB" in entry(word).forms or word == "has" for word in rest[1:])
    if (rest != question.rest and question.rest[0] != "not") or rest[0] == "left":
        return True
    if first.tag == Tag.ADJECTIVE or rest[0] in ("most", "more"):
        nominal = any(tag(word) == Tag.NOUN for word in rest[: nouns.phrase_end(rest)])
        return not nominal and rest[:2] != ["most", "of"]
    return first.tag not in _PHRASE_STARTS and not (first.tag == Tag.VERB and first.noun)


def _could_take_object(predicate: Words, index: int, auxiliary: str) -> bool:
    """Whether this word is an active verb of the main clause, or of an infinitive in it."""
    word, before = entry(predicate[index]), predicate[index - 1] if index else ""
    first = index == verbs.skip_adverbs(predicate)
    if "VB" in word.forms and before == "to":
        return (
            word.tag != Tag.NOUN
            or tag_at(predicate, index - 2) in (*nouns.VERBAL, Tag.ADJECTIVE)
            or "about" in predicate
        )
    if "VB" in word.forms and first and auxiliary not in vocab.BE:
        return True
    after_be = before in ("be", "been", "being")
    if not (first or after_be or before in ("have", "for", "of") or tag(before) == Tag.ADVERB):
        return False
    active = not (after_be or auxiliary in vocab.BE) or word.verb in vocab.NAMING_VERBS
    return "VBG" in word.forms or ("VBN" in word.forms and active)


def _has_perfect(words: Words) -> bool:
    end = nouns.phrase_end(words)
    index = verbs.skip_adverbs(words, end)
    if tag_at(words, index) != Tag.PARTICIPLE or words[0] in ("a", "an"):
        return False
    return find(words[index:], "has") is not None


def stranded(predicate: Words) -> int | None:
    """The place after a preposition that has lost its object."""
    if predicate[:1] == ["like"] and tag_at(predicate, 1) in (Tag.PREPOSITION, Tag.ADVERB):
        return 1  # "What is it like outside?"
    for index in reversed(range(len(predicate))):
        word, after = predicate[index], predicate[index + 1 : index + 2]
        if tag(word) != Tag.PREPOSITION or (index and tag(predicate[index - 1]) == Tag.DETERMINER):
            continue
        if (
            not after
            or after[0] in (",", "here", "today", "now")
            or tag(after[0]) == Tag.SUBORDINATOR
        ):
            return index + 1
        paired = word in _FIRST_OF_PAIR or after[0] in ("of", "between") or word == "from"
        paired = paired or (word in ("on", "about") and after == ["to"])
        if tag(after[0]) == Tag.PREPOSITION and not paired:
            return index + 1
    return None


def find(predicate: Words, auxiliary: str) -> int | None:
    """Where an object is missing, if one is."""
    end = next((i for i in range(len(predicate)) if _opens_clause(predicate, i)), None)
    main = predicate[:end]
    if main[1:2] in (["most"], ["best"]) and main[0] in ("like", "love", "enjoy", "prefer"):
        return 1
    after_preposition, after_verb = stranded(main), _missing_object(main, auxiliary)
    if after_preposition is None:
        named = main and entry(main[0]).verb in vocab.NAMING_VERBS and after_verb == len(main) > 1
        return len(predicate) if named else after_verb
    # In "doing with its head down", the last word needs no object.
    particle = main[after_preposition - 1] in vocab.PARTICLES
    if particle and after_verb and main[after_verb : after_verb + 1] == ["with"]:
        return after_verb
    return after_preposition


def _missing_object(predicate: Words, auxiliary: str) -> int | None:
    found = None
    for index, word in enumerate(predicate):
        if not _could_take_object(predicate, index, auxiliary):
            continue
        verb, following = entry(word).verb, tag_at(predicate, index + 1)
        if following is None:
            complete = verb in vocab.INTRANSITIVE_VERBS - {"walk", "sail", "surf", "run"}
            return index + 1 if (found is None and not complete) or verb == "do" else found
        chained = predicate[index + 1] == "to" and verb in vocab.CATENATIVE_VERBS
        helping = verb == "be" or (verb == "have" and auxiliary in vocab.MODALS)
        chained = chained or (helping and following in nouns.VERBAL)
        if found is not None or chained or verb in vocab.INTRANSITIVE_VERBS:
            continue
        if following not in _PHRASE_STARTS or predicate[index + 1] == "next":
            found = index + 1
        elif verb in vocab.NAMING_VERBS:
            return len(predicate)
    return found


def _opens_clause(words: Words, index: int) -> bool:
    relative = words[index] == "that" and tag_at(words, index + 1) in (Tag.AUXILIARY, Tag.VERB)
    return relative or tag(words[index]) in (Tag.WH, Tag.SUBORDINATOR)


def _cost_with_gap(predicate: Words, auxiliary: str) -> float:
    if not predicate:
        return 0.7 if auxiliary in vocab.BE else subjects.predicate_cost(predicate, auxiliary)
    missing = 2.5 * (find(predicate, auxiliary) is None)
    return subjects.predicate_cost(predicate, auxiliary) + missing


def _cost_if_optional(predicate: Words, auxiliary: str) -> float:
    if not predicate and auxiliary in vocab.BE:
        return 0.0
    return subjects.predicate_cost(predicate, auxiliary)


def object_clause(question: WhQuestion) -> verbs.Clause:
    """The clause of a question that asks for an object or a complement."""
    return subjects.parse(question.verb, question.rest, _cost_with_gap)


def adverbial_clause(question: WhQuestion) -> verbs.Clause:
    """The clause of a question that asks for a place, a time or a manner."""
    if question.verb not in vocab.AUXILIARIES:
        raise StatementError("its verb is unclear")
    return subjects.parse(question.verb, question.rest, _cost_if_optional)
