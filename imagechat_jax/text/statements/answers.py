"""Turns a bare answer into the phrase that its question calls for."""

import re

from imagechat_jax.text.statements import nouns, tokens, verbs
from imagechat_jax.text.statements import vocabulary as vocab
from imagechat_jax.text.statements.lexicon import Tag, entry, proper_spelling, tag, tag_at
from imagechat_jax.text.statements.tokens import Words

KINDS = vocab.word_set("kind type sort style variety breed species form make model genre")
QUALITIES = vocab.word_set("color colour shade size shape pattern flavor flavour brand material")
_YES = r"yes|yeah|yep|yup|sure|true|correct|of course|definitely|absolutely|certainly|indeed"
_NO = r"no|nope|nah|false|never|not really|not at all|not yet|(?:of course|definitely) not"
_ECHO = r"(?:it|he|she|they|there|i|you|we) (?:is|are|am|was|were|do|does|did|has|have|can|will)"
_UNKNOWN = re.compile(
    r"(?:i )?(?:do not know|can not (?:tell|see|say)|(?:am )?not sure|(?:have )?no (?:idea|clue))"
    r"|idk|unknown|unsure|unclear|dunno|n/a|not applicable|who knows"
)
_DIRECTIONS = vocab.PLACE_ADVERBS | vocab.PARTICLES


def read(text: str) -> Words:
    words = tokens.split(text)
    if words and words[0].istitle() and entry(words[0].lower()).common:
        if not any(word.istitle() for word in words[1:]):
            words[0] = words[0].lower()
    if words[:1] == ["its"] and tag_at(words, 1) not in (None, Tag.NOUN):
        words = ["it", "is", *words[1:]]
    if len(words) > 2 and all(word in vocab.COLOURS for word in words):
        words = [*" , ".join(words[:-1]).split(), "and", words[-1]]
    elif "," in words and not {"and", "or"} & set(words) and tag(words[0]) in nouns.NOMINAL:
        if all(word in vocab.COLOURS or word == "," for word in words) or words.count(",") > 1:
            words[len(words) - 1 - words[::-1].index(",")] = "and"
    return [proper_spelling(word) for word in words]


def polarity(answer: Words) -> bool | None:
    """Whether the answer says yes or no, if it says either."""
    text = " ".join(answer).lower()
    if re.match(rf"(?:{_NO})(?: ,| {_ECHO}|$)|{_ECHO} not$", text):
        return False
    if re.match(rf"(?:{_YES})(?: ,| {_ECHO}|$)|yes |{_ECHO}$", text):
        return True
    return None


def is_unknown(answer: Words) -> bool:
    return bool(_UNKNOWN.fullmatch(" ".join(answer).lower()))


def is_clause(answer: Words) -> bool:
    if answer[0] in vocab.PERSONAL_PRONOUNS and len(answer) > 1:
        return answer[1] != "and"
    end = nouns.phrase_end(answer)
    end = 1 if answer[0] == "there" else end
    return 0 < end < len(answer) - 1 and tag(answer[end]) == Tag.AUXILIARY


def is_adjective(answer: Words) -> bool:
    last = tag(answer[-1])
    plain = all(tag(word) not in (Tag.PREPOSITION, Tag.DETERMINER) for word in answer)
    return plain and last in (Tag.ADJECTIVE, Tag.PARTICIPLE)


def name(answer: Words) -> Words:
    small = ("of", "and", "the", "de")
    return [w if w in small or not w.islower() else w[0].upper() + w[1:] for w in answer]


def quoted(answer: Words) -> Words:
    if tag(answer[0]) == Tag.NUMBER and len(answer) == 1 or answer[0][0] in "\"'":
        return answer
    if answer == ["nothing"]:
        return answer
    text = " ".join(answer).replace(" ,", ",")
    return [f'"{text.upper() if len(text) == 1 else text}"']


def action(answer: Words) -> Words:
    """A phrase that starts with a verb: "flying kite" becomes "flying a kite"."""
    return nouns.with_articles(["they", *answer])[1:] if _takes_verb(answer) else answer


def _takes_verb(answer: Words) -> bool:
    return tag(answer[0]) in nouns.VERBAL or tag(answer[0]) not in nouns.NOMINAL


def thing(answer: Words, asked: Words, article: str = "a") -> Words:
    """The phrase that stands for "what" or "which" and the words `asked` after it."""
    if answer in (["none"], ["0"]) and asked and asked[0] not in ("of", "number"):
        return ["no", *asked]
    if not asked or asked == ["else"]:
        return nouns.with_articles(answer, article)
    noun, rest = nouns.head(asked), asked[nouns.head_index(asked) + 1 :]
    if noun in KINDS | QUALITIES and rest[:1] == ["of"] and rest[1:]:
        return _of_kind(answer, noun, [word for word in rest[1:] if word not in ("a", "an")])
    if entry(asked[0]).noun in QUALITIES | {"kind", "type"} and noun not in KINDS | QUALITIES:
        return _of_kind(answer, entry(asked[0]).noun, asked[1:])
    if noun in vocab.WRITTEN_THINGS:
        return ["the", noun + "s" * _several(noun, answer), *quoted(answer)]
    if noun in vocab.NAMED_THINGS and tag(answer[0]) != Tag.DETERMINER:
        if noun in ("team", "logo", "street", "road") and is_adjective(answer):
            return ["the", *answer, noun]
        return ["the", *name(answer), noun] if noun == "logo" else place_name(answer)
    if noun in ("sport", "game", "activity", "color", "colour", "material", "season", "meal"):
        return action(answer) if tag(answer[0]) == Tag.GERUND else nouns.with_articles(answer, "")
    if noun in ("direction", "way", "time", "year", "shape") and is_adjective(answer):
        return answer
    if noun == "number" and tag(answer[0]) == Tag.NUMBER:
        return ["the", "number", *answer] if len(answer) == 1 else answer
    return _picked_out(answer, asked, article)


def place_name(answer: Words) -> Words:
    words = name(answer)
    return ["the", *words] if words[-1] in ("USA", "UK", "Us", "States", "Kingdom") else words


def _several(noun: str, answer: Words) -> bool:
    return (
        len(answer) > 1 or len(answer[0]) > 1
        if noun == "letter"
        else noun == "word" and len(answer) > 1
    )


def _picked_out(answer: Words, asked: Words, article: str) -> Words:
    """For "which hand", "left" gives "the left hand"."""
    noun = ["one"] if asked[0] == "of" else asked[: nouns.head_index(asked) + 1]
    if answer in (["both"], ["neither"], ["all"]):
        if asked[0] == "of" or noun == ["one"]:
            return answer + asked[asked.index("of") :] if "of" in asked else answer
        return answer + (noun if answer == ["neither"] else nouns.plural(noun))
    if len(answer) == 1 and answer[0] in vocab.POSITIONS:
        if noun[-1] in ("side", "part"):
            return ["the", *answer, *asked]
        if noun[-1] in ("hand", "foot", "leg", "arm", "eye", "ear", "paw", "wrist", "one", "lane"):
            return ["the", *answer, *noun]
        side = "on" if answer[0] in vocab.ON_PLACES else "in"
        return ["the", *noun, side, "the", *answer]
    if tag(answer[0]) == Tag.PREPOSITION and len(answer) > 1:
        return ["the", *noun, *nouns.with_articles(answer)]
    fruit = answer == ["orange"] and nouns.head(asked) in vocab.CATEGORIES
    if is_adjective(answer) and not fruit:
        return nouns.with_articles([*answer, *noun], article)
    return nouns.with_articles(answer, article)


def _of_kind(answer: Words, kind: str, category: Words) -> Words:
    """For "what kind of tree", "palm" gives "a palm tree"; of an animal, "cat" gives "a cat"."""
    if not category:
        return answer
    noun, last = nouns.head(category), entry(answer[-1])
    several = bool(nouns.is_plural(category))
    if kind in ("brand", "make"):
        answer = name(answer)
    repeats = noun in (entry(word).noun for word in answer) or answer[-1].endswith(noun)
    describes = is_adjective(answer) and not (answer == ["orange"] and kind in KINDS)
    stands_alone = noun in vocab.CATEGORIES or last.plural or not _is_simple(answer)
    if repeats or (stands_alone and not describes and kind not in (QUALITIES | {"make"})):
        if noun in ("sport", "game", "weather", "material", "activity"):
            return nouns.with_articles(answer, "")
        return nouns.with_articles(nouns.plural(answer) if several else answer)
    phrase = [*answer, *category[: nouns.head_index(category) + 1]]
    counted = not several and not nouns.is_mass(phrase[-1])
    rest = category[nouns.head_index(category) + 1 :]
    return ["a"] * (counted and tag(answer[0]) != Tag.DETERMINER) + phrase + rest


def _is_simple(answer: Words) -> bool:
    return len(answer) == 1 or (
        nouns.phrase_end(answer) == len(answer) and tag(answer[0]) != Tag.DETERMINER
    )


def place(answer: Words, preposition: str = "") -> Words:
    first = answer[0].lower()
    if tag(first) == Tag.PREPOSITION or first in _DIRECTIONS or answer[1:2] in (["to"], ["of"]):
        if first in vocab.POSITIONS and first not in ("left", "right"):
            return ["on" if first in vocab.ON_PLACES else "in", *nouns.with_articles(answer, "the")]
        if first in ("next", "close"):
            return [first, *nouns.with_articles(answer[1:])]
        return nouns.with_articles(answer)
    if tag(first) in (Tag.GERUND, Tag.PARTICIPLE) and tag_at(answer, 1) in (None, Tag.PREPOSITION):
        return action(answer)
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
            purpose(answer[1:]) if answer[0] == "to" and answer[1:] else nouns.with_articles(answer)
        )
    if is_clause(answer):
        return ["because", *nouns.with_articles(answer, "the")]
    if answer[0] in ("no", "too") and tag(answer[-1]) == Tag.NOUN:
        return ["because", "there", "are" if nouns.is_plural(answer[-1:]) else "is", *answer]
    if answer[-1] in vocab.PURPOSES and first.tag in nouns.NOMINAL:
        return ["for", *nouns.with_articles(answer)]
    if first.tag == Tag.VERB and "VB" in first.forms:
        return purpose(answer)
    if is_adjective(answer) or first.tag in (Tag.GERUND, Tag.PREPOSITION) or answer[0] == "not":
        weather = answer[-1] in ("raining", "snowing", "sunny", "cold", "hot", "rainy", "dark")
        subject = "it" if weather else nouns.pronoun(clause.subject)
        be = "was" if clause.auxiliary in ("was", "were", "did") else "is"
        be = verbs.agree(be, subject in ("they", "we", "you"))
        return ["because", subject, "am" if (subject, be) == ("i", "is") else be, *action(answer)]
    return ["because", "of", *nouns.with_articles(answer, "the")]


def purpose(answer: Words) -> Words:
    rest = answer[1:]
    return ["to", answer[0], *nouns.with_articles(rest)]


def manner(answer: Words) -> Words:
    first = entry(answer[0])
    if first.tag == Tag.GERUND:
        return ["by", *action(answer)]
    if is_clause(answer):
        return ["because", *answer]
    if first.tag in (Tag.PREPOSITION, Tag.ADVERB, Tag.NUMBER) or is_adjective(answer):
        return nouns.with_articles(answer)
    if first.tag == Tag.VERB and "VB" in first.forms:
        return ["by", verbs.gerund(answer[0]), *nouns.with_articles(answer[1:])]
    if answer[-1] in ("car", "bus", "train", "plane", "boat", "bike", "truck", "hand", "airplane"):
        return ["by", *answer]
    return ["with", *nouns.with_articles(answer)]
