"""Finds where the subject of an inverted question ends.

In "is the man in the red shirt holding a bat" no one word marks the place. Every split is given
a cost, for how odd its left side is as a noun phrase and its right side as a predicate, and the
cheapest wins. A cost of 1 is unusual English and 3 is barely English.
"""

import math
from collections.abc import Callable

from imagechat_jax.errors import StatementError
from imagechat_jax.systems.narrative.statements import nouns, verbs
from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.systems.narrative.statements.tokens import Words

_WORST_COST = 9.0
_OPENERS = (Tag.DETERMINER, Tag.PRONOUN)
_RELATIVES = ("that", "who", "which", "where", "whose", "what")


def _is_noun(word: str) -> bool:
    found = entry(word)
    return found.tag == Tag.NOUN or (found.tag == Tag.VERB and bool(found.noun))


def _sequence_cost(words: Words) -> float:
    """How odd the neighbouring words are, in a stretch that should have no main verb."""
    cost, open_clause = 0.0, False
    for index in range(1, len(words)):
        word, before = words[index], words[index - 1]
        found, after_noun = entry(word), _ends_noun_phrase(words, index - 1)
        if word in _RELATIVES or found.tag in (Tag.SUBORDINATOR, Tag.WH):
            open_clause = True
        elif found.tag in _OPENERS and after_noun:
            relative = any(tag(later) == Tag.AUXILIARY for later in words[index + 1 : index + 5])
            cost += 1.0 if open_clause else 0.6 if relative else 3.0
            open_clause = True
        elif found.tag == Tag.AUXILIARY or (found.tag == Tag.VERB and not found.noun):
            cost += 0.0 if open_clause or before in ("to", "and", "or") else 3.0
        elif not after_noun:
            continue
        elif found.tag == Tag.ADJECTIVE and word != "next":
            cost += 1.5 if open_clause or tag_at(words, index + 1) == Tag.NOUN else 2.8
        elif found.tag in (Tag.GERUND, Tag.PARTICIPLE):
            cost += 0.8 if open_clause else 1.5
        elif found.tag == Tag.NUMBER:
            cost += 0.0 if before == "number" else 1.5
        elif _is_noun(word) and not open_clause:
            cost += (1.2 if entry(before).plural else 0.1) + 0.8 * (found.tag == Tag.VERB)
    return cost


def _last_word_cost(subject: Words) -> float:
    word, found = subject[-1], entry(subject[-1])
    before = tag_at(subject, len(subject) - 2)
    if found.tag in (Tag.NOUN, Tag.PRONOUN) or word == "else":
        return 0.0
    if found.tag == Tag.DETERMINER:
        alone = word in vocab.DEMONSTRATIVES or word in vocab.QUANTIFIERS or word == "her"
        return 0.2 + 2 * (before == Tag.NOUN) if alone else math.inf
    if found.tag == Tag.NUMBER:
        return 0.0 if word == "one" else 0.8
    if found.tag == Tag.VERB:
        return 0.2 if found.noun else 3.0
    if _ends_noun_phrase(subject, len(subject) - 1):
        return 0.0
    if vocab.AUXILIARIES & set(subject[:-1] if found.tag == Tag.PREPOSITION else subject[-3:-1]):
        return 0.5  # The end of a relative clause: "the box that he is sitting on".
    if found.tag in (Tag.ADJECTIVE, Tag.GERUND, Tag.PARTICIPLE, Tag.POSSESSIVE):
        if before in (Tag.NOUN, Tag.AUXILIARY):
            return 0.8
        return 1.6 if found.noun else 3.0
    if word in ("here", "there", "can", "inside", "outside", ")"):
        return 1.0
    return 4.0 if found.tag == Tag.PREPOSITION else math.inf


def subject_cost(subject: Words, auxiliary: str) -> float:
    first = tag(subject[0])
    if first in (Tag.PREPOSITION, Tag.AUXILIARY, Tag.CONJUNCTION, Tag.PUNCTUATION):
        return math.inf
    if subject[0] in vocab.PERSONAL_PRONOUNS and subject[1:2] != ["and"]:
        return 0.0 if len(subject) == 1 else math.inf
    if subject[0] in vocab.DEMONSTRATIVES and tag_at(subject, 1) == Tag.DETERMINER:
        return _WORST_COST / 2
    cost = _sequence_cost(subject) + _last_word_cost(subject)
    for index, word in enumerate(subject):
        if tag(word) == Tag.PREPOSITION and word != "of":
            places = {"left", "right", "background", "foreground", "middle"}
            cost += -0.1 if places & set(subject[index + 2 : index + 3]) else 0.5
            cost += 1.0 * (word == "to") + 3.0 * (subject[index - 1] in vocab.DEMONSTRATIVES)
        elif word == "or":
            cost += 1.0
        elif word in _RELATIVES and 0 < index < len(subject) - 1 and _is_noun(subject[index - 1]):
            cost += _relative_clause_cost(subject[index + 1 :])
    number, expected = nouns.is_plural(subject), verbs.expects_plural(auxiliary)
    if None not in (number, expected) and number != expected:
        cost += 1.7
    return cost


def _relative_clause_cost(words: Words) -> float:
    finite = {"VBZ", "VBD", "VBP"}
    return 0.3 if any(tag(w) == Tag.AUXILIARY or entry(w).forms & finite for w in words) else 4.0


def _seam_cost(subject: Words, auxiliary: str, predicate: Words) -> float:
    """The cost of parting words that belong together, as "all the" and "dog food" do."""
    if not predicate:
        return 0.0
    last, first = subject[-1], predicate[0]
    if last in vocab.QUANTIFIERS and first in ("the", "of", *vocab.DEMONSTRATIVES):
        return 4.0
    if first in ("here", "there") and predicate[1:] and tag(last) == Tag.NOUN:
        return 1.5 * (tag(predicate[1]) != Tag.PREPOSITION)
    if auxiliary not in vocab.BE or "or" in predicate:
        return 0.0
    if len(predicate) == 1 and tag(first) == Tag.PREPOSITION and vocab.AUXILIARIES & set(subject):
        return 2.0  # The preposition belongs to a relative clause.
    if tag(last) == tag(first) == Tag.NOUN and len(subject) == 2 and subject[0] in ("this", "that"):
        compound = nouns.is_mass(first) and first not in vocab.MATERIALS
        return 0.6 * (compound and last not in vocab.CATEGORIES)
    return 0.0


def _complement_cost(words: Words) -> float:
    """How odd the start of these words is after "be"."""
    first = entry(words[0])
    if first.tag in (Tag.GERUND, Tag.PARTICIPLE):
        return 0.0
    if first.tag == Tag.PREPOSITION:
        return 3.0 if words[0] in ("of", "than") else 0.6
    if words[0] == "that" and len(words) == 2 and tag(words[1]) == Tag.ADJECTIVE:
        return 0.5
    if first.tag in (Tag.DETERMINER, Tag.PRONOUN, Tag.WH):
        return 3.0 if words[0] == "that" else 0.0 if words[0] in ("a", "an") else 0.4
    if first.tag in (Tag.ADVERB, Tag.NUMBER):
        return 0.5
    if first.tag not in (*nouns.NOMINAL, Tag.VERB):
        return 6.0
    phrase = words[: max(nouns.phrase_end(words), 1)]
    last = entry(phrase[-1])
    if last.tag == Tag.ADJECTIVE or any(tag(word) == Tag.POSSESSIVE for word in phrase):
        return 0.0 if first.tag == Tag.ADJECTIVE else 0.5
    if last.adjective or last.forms & {"VBN", "VBG"} or phrase[-1] in vocab.MATERIALS:
        return 0.9 + 0.2 * (first.tag == Tag.NOUN and len(phrase) > 1)
    bare = last.plural or nouns.is_mass(phrase[-1]) or not last.common or phrase[-1] == "part"
    return (1.1 if bare or last.tag == Tag.NUMBER else 2.4) - 0.3 * (first.tag == Tag.ADJECTIVE)


def predicate_cost(predicate: Words, auxiliary: str) -> float:
    if not predicate:
        return math.inf
    words = predicate[verbs.skip_adverbs(predicate) :]
    first = entry(words[0])
    if auxiliary in vocab.BE:
        return _complement_cost(words) + _sequence_cost(words)
    if not first.forms & ({"VBN", "VBD"} if auxiliary in vocab.HAVE else {"VB"}):
        # People also write "does the man has a hat".
        finite = words[0] == "has" or (first.tag in nouns.VERBAL and first.forms & {"VBZ", "VBD"})
        return 5.0 if finite and auxiliary in vocab.DO else math.inf
    cost = 1.0 if first.tag in (Tag.NOUN, Tag.ADJECTIVE, Tag.PREPOSITION) else 0.0
    cost += 2.0 * (words[1:2] == ["of"]) + 3.0 * (tag_at(words, 1) == Tag.AUXILIARY)
    cost += 1.5 * (tag_at(words, 1) == Tag.VERB and "VB" in entry(words[1]).forms)
    return cost + 0.6 * _sequence_cost(words[1:])


def parse(
    auxiliary: str, words: Words, cost_of: Callable[[Words, str], float] = predicate_cost
) -> verbs.Clause:
    """Splits the words that follow a fronted auxiliary into subject and predicate."""
    negation = words[:1] if words[:1] == ["not"] else []
    words = words[len(negation) :]
    if words[:1] == ["there"] and (auxiliary in vocab.BE or len(words) > 1):
        return verbs.Clause(["there"], auxiliary, negation + words[1:])
    start = 2 if words[:2] in (["at", "least"], ["more", "than"]) else 0
    costs = {
        end: subject_cost(words[start:end], auxiliary)
        + _seam_cost(words[:end], auxiliary, words[end:])
        + cost_of(words[end:], auxiliary)
        for end in range(start + 1, len(words) + 1)
    }
    end = min(costs, key=costs.__getitem__, default=0)
    if not end or costs[end] > _WORST_COST:
        raise StatementError("its subject and verb are unclear")
    return _mended(verbs.Clause(words[:end], auxiliary, negation + words[end:]))


def _mended(clause: verbs.Clause) -> verbs.Clause:
    """Mends two slips that askers often make: a lost article, and a verb that does not agree."""
    subject, auxiliary = clause.subject, clause.auxiliary
    noun = subject[nouns.head_index(subject)]
    if subject[nouns.head_index(subject) + 1 :][:2] == ["and", "the"]:
        return verbs.Clause(subject, verbs.agree(auxiliary, True), clause.predicate)
    if tag(noun) != Tag.NOUN or not noun.islower() or {"and", "or", "of"} & set(subject):
        return clause
    several = subject[0] in ("these", "those") or nouns.is_plural(subject)
    bare = nouns.with_articles(subject)[0] != subject[0] and noun not in vocab.INVARIANT_NOUNS
    if bare and subject[0].islower() and "written" not in clause.predicate:
        subject = ["the", *subject]
    nominal = tag_at(clause.predicate, 0) in (Tag.NOUN, Tag.DETERMINER)
    if (
        several is not None
        and subject[0] in ("the", "these", "those")
        and auxiliary != "were"
        and not nominal
    ):
        auxiliary = verbs.agree(auxiliary, several)
    return verbs.Clause(subject, auxiliary, clause.predicate)


def _ends_noun_phrase(words: Words, index: int) -> bool:
    word, before = words[index], words[index - 1] if index else ""
    if word in ("left", "right"):
        return before in ("the", "far", "on")
    if tag(word) == Tag.GERUND and before in ("the", "a", "this"):
        return index > 1 and tag_at(words, index + 1) != Tag.NOUN
    return _is_noun(word) or tag(word) == Tag.PRONOUN
