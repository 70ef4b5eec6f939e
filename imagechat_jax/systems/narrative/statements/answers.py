"""Turns a bare answer into the phrase that its question calls for."""

import re

from imagechat_jax.systems.narrative.statements import nouns, tokens
from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import (
    Tag,
    entry,
    proper_spelling,
    tag,
    tag_at,
)
from imagechat_jax.systems.narrative.statements.tokens import Words

KINDS = vocab.word_set("kind type sort style variety breed species form make model genre")
QUALITIES = vocab.word_set("color colour shade size shape pattern flavor flavour brand material")
_YES = r"yes|yeah|yep|yup|sure|true|correct|of course|definitely|absolutely|certainly|indeed"
_NO = r"no|nope|nah|false|never|not really|not at all|not yet|(?:of course|definitely) not"
_ECHO = r"(?:it|he|she|they|there|i|you|we) (?:is|are|am|was|were|do|does|did|has|have|can|will)"
_UNKNOWN = re.compile(
    r"(?:i )?(?:do not know|can not (?:tell|see|say)|(?:am )?not sure|(?:have )?no (?:idea|clue))"
    r"|idk|unknown|unsure|unclear|dunno|n/a|not applicable|who knows"
)
_POSSESSIVES = {
    "i": "my",
    "you": "your",
    "he": "his",
    "she": "her",
    "it": "its",
    "we": "our",
    "they": "their",
}
_UNCOUNTED = vocab.word_set("sport game activity color colour material season weather position")
_ANYBODY = vocab.word_set("man woman boy girl person child kid lady guy baby friend adult dog cat")
_SAID_BY_ADJECTIVE = vocab.word_set("direction way time year shape size age gender sex race")
_NARRATING = vocab.word_set("happen know tell say read")
# Names that the dictionaries also list as common words.
_FIRST_NAMES = vocab.word_set("john tom bob jack mike bill sally joe mark frank sue jimmy")
GROUPS = vocab.word_set("team band")


def read(text: str) -> Words:
    words = tokens.split(tokens.sentences(text)[0])
    if len(words) == 1 and len(words[0]) == 1:
        return [words[0].upper()]
    capitals = [index for index, word in enumerate(words) if word.istitle()]
    if capitals == [0] and entry(words[0].lower()).common:
        words[0] = words[0].lower()
    if words[:1] == ["its"] and tag_at(words, 1) not in (None, Tag.NOUN):
        words = ["it", "is", *words[1:]]
    if len(words) > 2 and all(word in vocab.COLOURS or word == "cream" for word in words):
        words = [*" , ".join(words[:-1]).split(), "and", words[-1]]
    elif _is_bare_list(words):
        words[len(words) - 1 - words[::-1].index(",")] = "and"
    spelt = [proper_spelling(word) for word in words]
    is_name = len(words) == 2 and spelt[0] != words[0] and not entry(words[1]).common
    return name(spelt) if is_name else spelt


def polarity(answer: Words) -> bool | None:
    """Whether the answer says yes or no, if it says either."""
    text = " ".join(answer).lower()
    if re.match(rf"(?:{_NO})(?: ,| {_ECHO}|$)|{_ECHO} not$|i do not think so$", text):
        return False
    if re.match(rf"(?:{_YES})(?: ,| {_ECHO}|$)|yes |{_ECHO}$|i think so$", text):
        return True
    return None


def _is_bare_list(words: Words) -> bool:
    """True for "red, white" and "cats, dogs, birds", but not for "Paris, France"."""
    if "," not in words or {"and", "or"} & set(words) or tag(words[0]) not in nouns.NOMINAL:
        return False
    return all(entry(word).common for word in words) and polarity(words) is None


def is_unknown(answer: Words) -> bool:
    return bool(_UNKNOWN.fullmatch(" ".join(answer).lower()))


def without_echo(answer: Words, question: Words) -> Words:
    """Reads "I think she is holding a cup" as "a cup", if the question has "holding"."""
    if answer[:2] in (["i", "think"], ["i", "guess"], ["looks", "like"]) and answer[2:]:
        answer = answer[2:]
    pointing = answer[0] in vocab.PERSONAL_PRONOUNS | {"there", "this", "that"}
    narrates = question[0] == "why" or any(entry(word).verb in _NARRATING for word in question)
    if narrates or not pointing or len(answer) < 3 or answer[1] not in vocab.BE:
        return answer
    answer = answer[2:]
    repeated = answer[0] in question and tag(answer[0]) in nouns.VERBAL
    return answer[1:] if repeated and answer[1:] else answer


def is_clause(answer: Words) -> bool:
    if answer[0] in vocab.PERSONAL_PRONOUNS and len(answer) > 1:
        return answer[1] != "and"
    end = nouns.phrase_end(answer)
    end = 1 if answer[0] == "there" else end
    return 0 < end < len(answer) - 1 and tag(answer[end]) == Tag.AUXILIARY


def is_adjective(answer: Words) -> bool:
    plain = all(tag(word) not in (Tag.PREPOSITION, Tag.DETERMINER) for word in answer)
    return plain and tag(answer[-1]) in (Tag.ADJECTIVE, Tag.PARTICIPLE)


def is_infinitive(answer: Words) -> bool:
    first = entry(answer[0])
    has_object = tag_at(answer, 1) in (Tag.DETERMINER, Tag.PRONOUN)
    only_verb = not first.noun and len(answer) > 1 and first.tag != Tag.ADJECTIVE
    return "VB" in first.forms and (first.tag == Tag.VERB or has_object or only_verb)


def name(answer: Words) -> Words:
    small = ("of", "and", "the", "de")
    return [w if w in small or not w.islower() else w[0].upper() + w[1:] for w in answer]


def quoted(answer: Words) -> Words:
    number = tag(answer[0]) == Tag.NUMBER and len(answer) == 1
    if number or answer[0][0] in "\"'" or answer == ["nothing"]:
        return answer
    text = " ".join(answer).replace(" ,", ",")
    return [f'"{text.upper() if len(text) == 1 else text}"']


def action(answer: Words, subject: Words | None = None) -> Words:
    """A phrase that starts with a verb: "flying kite" becomes "flying a kite"."""
    if subject and len(answer) == 2 and answer[1] in vocab.BODY_PARTS and answer[0] != "holding":
        return [answer[0], _POSSESSIVES[nouns.pronoun(subject)], answer[1]]
    if tag(answer[0]) in nouns.NOMINAL:
        return answer
    return nouns.with_articles(["they", *answer])[1:]


def thing(answer: Words, asked: Words, article: str = "a") -> Words:
    """The phrase that stands for "what" or "which" and the words `asked` after it."""
    if not asked or asked == ["else"]:
        return nouns.with_articles(answer, article)
    owner = asked[0].removesuffix("'s")
    if owner != asked[0] and owner in vocab.NAMED_THINGS | {"animal", "person"} and asked[1:]:
        return _owned(thing(answer, [owner], article), asked[1:])
    noun, rest = nouns.head(asked), asked[nouns.head_index(asked) + 1 :]
    if noun in KINDS | QUALITIES and rest[:1] == ["of"]:
        return _of_kind(answer, noun, [word for word in rest[1:] if word not in ("a", "an")])
    if entry(asked[0]).noun in QUALITIES | {"kind", "type"} and noun not in KINDS | QUALITIES:
        return _of_kind(answer, entry(asked[0]).noun, asked[1:])
    if answer in (["none"], ["0"]) and asked[0] not in ("of", "number"):
        return ["no", *asked]
    if noun in vocab.WRITTEN_THINGS:
        return ["the", noun + "s" * _several(noun, answer), *quoted(answer)]
    if noun in vocab.NAMED_THINGS and tag(answer[0]) != Tag.DETERMINER:
        return _named(answer, noun)
    if noun in _UNCOUNTED and tag(answer[0]) == Tag.GERUND:
        return action(answer)
    if noun in _UNCOUNTED:
        return nouns.with_articles(answer, "a" if answer[-1] == "game" else "")
    if noun in _SAID_BY_ADJECTIVE and is_adjective(answer):
        return answer
    if noun == "number" and tag(answer[0]) == Tag.NUMBER:
        return ["the", "number", *answer] if len(answer) == 1 else answer
    return _picked_out(answer, asked, article)


def _named(answer: Words, noun: str) -> Words:
    if noun in ("team", "logo") and answer[-1] in vocab.COLOURS | vocab.POSITIONS:
        return ["the", *answer, noun]
    if noun == "logo":
        return ["the", *name(answer), noun]
    if noun in GROUPS and answer[-1].endswith("s"):
        return ["the", *name(answer)]
    return place_name(answer)


def place_name(answer: Words) -> Words:
    words = ["US"] if answer == ["us"] else name(answer)
    described = (
        "USA",
        "UK",
        "US",
        "States",
        "Kingdom",
        "Alps",
        "Netherlands",
        "Atlantic",
        "Pacific",
    )
    return ["the", *words] if words[-1] in described and words[0] != "the" else words


def _several(noun: str, answer: Words) -> bool:
    letters = noun == "letter" and len(answer[0]) > 1
    return letters or (noun in ("letter", "word") and len(answer) > 1)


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
    if answer == ["none"]:
        return ["no", *category]
    noun, last = nouns.head(category), entry(answer[-1])
    several = bool(nouns.is_plural(category))
    if kind in ("brand", "make"):
        answer = name(answer)
    repeats = noun in (entry(word).noun for word in answer) or answer[-1].endswith(noun)
    describes = is_adjective(answer) and not (answer == ["orange"] and kind in KINDS)
    stands_alone = noun in vocab.CATEGORIES or last.plural or not _is_simple(answer)
    if repeats or (stands_alone and not describes and kind not in (QUALITIES | {"make"})):
        if (noun in _UNCOUNTED and answer[-1] != "game") or noun in (
            "meat",
            "fabric",
            "metal",
            "art",
        ):
            return nouns.with_articles(answer, "")
        if answer[-1].istitle() and noun in ("dog", "cat", "bird", "horse", "vehicle", "car"):
            return answer if several or not _is_simple(answer) else ["a", *answer]
        return nouns.with_articles(nouns.plural(answer) if several else answer)
    phrase = [*answer, *category[: nouns.head_index(category) + 1]]
    counted = not several and (phrase[-1] == "day" or not nouns.is_mass(phrase[-1]))
    rest = category[nouns.head_index(category) + 1 :]
    return ["a"] * (counted and tag(answer[0]) != Tag.DETERMINER) + phrase + rest


def _is_simple(answer: Words) -> bool:
    return len(answer) == 1 or (
        nouns.phrase_end(answer) == len(answer) and tag(answer[0]) != Tag.DETERMINER
    )


def purpose(answer: Words, subject: Words | None = None) -> Words:
    if subject and len(answer) == 2 and answer[1] in vocab.BODY_PARTS:
        return ["to", *action(answer, subject)]
    return ["to", answer[0], *nouns.with_articles(answer[1:])]


def phrase(wh: str, asked: Words, answer: Words) -> Words:
    """The noun phrase that stands for any wh-phrase."""
    if wh == "whose":
        return _owned(answer, asked)
    if wh in ("who", "whom"):
        if answer[0] in _FIRST_NAMES or not entry(answer[0].lower()).common:
            return name(answer)
        anybody = nouns.head(answer) in _ANYBODY or nouns.is_plural(answer)
        return nouns.with_articles(answer, "a" if anybody else "the")
    return thing(answer, asked, "the" if wh == "which" else "a")


def _owned(owner: Words, asked: Words) -> Words:
    if asked and owner[-1] == asked[-1] and owner[1:]:
        owner = owner[:-1]
    if owner == ["mine"] or owner[0] in ("hers", "theirs", "yours", "ours"):
        return ["my" if owner == ["mine"] else owner[0][:-1], *asked] if asked else owner
    if tag(owner[-1]) in (Tag.POSSESSIVE, Tag.DETERMINER):
        return nouns.with_articles([*owner, "one"], "the")[:-1] + asked
    owner = nouns.with_articles(owner, "the")
    return [*owner[:-1], owner[-1] + ("'" if owner[-1].endswith("s") else "'s"), *asked]
