"""Noun phrases: their heads, their number, and the articles that short answers leave out."""

import re

from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, inflections, tag, tag_at
from imagechat_jax.systems.narrative.statements.tokens import Words

NOMINAL = (Tag.NOUN, Tag.ADJECTIVE, Tag.POSSESSIVE, Tag.NUMBER)
VERBAL = (Tag.GERUND, Tag.PARTICIPLE, Tag.VERB)
_SINGULAR_OF = {"people": "person", "men": "man", "women": "woman", "children": "child"}
_PAIRS = vocab.word_set("pants jeans shorts scissors sunglasses goggles")
_PLURAL_WORDS = vocab.word_set("they we you i these those both several many few them")
_ABSTRACT_ENDINGS = ("ness", "ism", "graphy", "ology", "tection", "portation", "ware", "wear")
# Nouns that follow a preposition bare: "on top", "at home".
_BARE_AFTER = {
    "on": vocab.word_set("top fire vacation sale display foot time duty"),
    "in": vocab.word_set("front bed flight motion half color use line town school midair"),
    "at": vocab.word_set("home work school night noon dusk dawn sunset sunrise bat rest"),
    "by": vocab.word_set("hand car bus train plane boat bike truck air accident"),
    "to": vocab.word_set("work school bed church town"),
}


def _continues_phrase(words: Words, index: int, start: int) -> bool:
    found, before = entry(words[index]), tag_at(words, index - 1) if index > start else None
    if found.tag in NOMINAL:
        return True
    if found.tag == Tag.VERB:
        return bool(found.noun) or (before != Tag.NOUN and tag_at(words, index + 1) == Tag.NOUN)
    if found.tag in (Tag.GERUND, Tag.PARTICIPLE):
        after_article = index == start > 0 and words[index - 1] in ("a", "the")
        counted = after_article or words[index].lower() in vocab.COUNTED_ING_NOUNS
        return counted or (before != Tag.NOUN and tag_at(words, index + 1) in NOMINAL)
    if found.tag == Tag.CONJUNCTION or words[index] == ",":
        return before == Tag.ADJECTIVE and tag_at(words, index + 1) == Tag.ADJECTIVE
    if found.tag == Tag.ADVERB:
        return before != Tag.NOUN and tag_at(words, index + 1) == Tag.ADJECTIVE
    return words[index] == "can" and before in (Tag.NOUN, Tag.DETERMINER)


def phrase_end(words: Words, start: int = 0) -> int:
    """Where the simple noun phrase that begins at `start` ends."""
    if tag_at(words, start) == Tag.PRONOUN:
        return start + 1
    while tag_at(words, start) == Tag.DETERMINER:
        start += 1
    end = start
    while end < len(words) and _continues_phrase(words, end, start):
        end += 1
    return end


def head_index(words: Words) -> int:
    """The place of the noun that a phrase is about."""
    end = max(phrase_end(words), 1)
    while end > 1 and tag(words[end - 1]) == Tag.ADJECTIVE and tag(words[end - 2]) == Tag.NOUN:
        end -= 1
    return end - 1


def head(words: Words) -> str:
    """That noun, in the singular."""
    word = words[head_index(words)].lower() if words else ""
    return (entry(word).noun or word) if word else ""


def is_plural(words: Words) -> bool | None:
    """None where the phrase may be either, as "the sheep" and "any of them" may."""
    index = head_index(words)
    word = words[index].lower()
    if words[index + 1 : index + 2] in (["and"], [","]) or word in _PLURAL_WORDS:
        return True
    if word in ("lot", "lots", "most", "all", "some") and words[index + 1 : index + 2] == ["of"]:
        return is_plural(words[index + 2 :] or ["it"])
    if tag(word) == Tag.NUMBER:
        return None if word.isdigit() else word != "one" and word in vocab.NUMBERS
    if words[0] in ("a", "an", "1") and word not in ("few", "couple"):
        return False
    if word in vocab.INVARIANT_NOUNS or word in vocab.QUANTIFIERS:
        return None
    return entry(word).plural


def is_mass(word: str) -> bool:
    word = word.lower()
    activity = word.endswith("ing") and word not in vocab.COUNTED_ING_NOUNS
    return activity or word in vocab.MASS_NOUNS or word.endswith(_ABSTRACT_ENDINGS)


def singular(words: Words) -> Words:
    index = head_index(words)
    word = words[index].lower()
    if word in _PAIRS:
        return ["pair", "of", *words]
    if entry(word).plural and word not in vocab.INVARIANT_NOUNS:
        return [*words[:index], _SINGULAR_OF.get(word, entry(word).noun), *words[index + 1 :]]
    return words


def plural(words: Words) -> Words:
    index = head_index(words)
    word = words[index]
    if tag(word) != Tag.NOUN or is_plural(words) is not False or is_mass(word):
        return words
    spelling = "people" if word == "person" else inflections(word, "NOUN").get("NNS", (word,))[0]
    return [*words[:index], spelling, *words[index + 1 :]]


def pronoun(subject: Words) -> str:
    if subject[0] in vocab.PERSONAL_PRONOUNS:
        return subject[0]
    noun = head(subject)
    if is_plural(subject) or noun in vocab.ROLES:
        return "they"
    if noun in ("man", "boy", "guy", "gentleman"):
        return "he"
    return "she" if noun in ("woman", "girl", "lady") else "it"


def _article(phrase: Words, wanted: str, preposition: str) -> Words:
    """What a simple noun phrase needs in front of it, if anything."""
    first, last = phrase[0], phrase[-1]
    found = entry(last)
    if first.lower() in ("lot", "few", "couple", "bunch", "while") and len(phrase) == 1:
        return ["a"]
    if re.fullmatch(r"\d+0'?s", first):
        return ["the"]
    if tag(first) in (Tag.DETERMINER, Tag.PRONOUN, Tag.NUMBER) and phrase != ["one"]:
        return []
    if len(phrase) == 1 and last in _BARE_AFTER.get(preposition, ()):
        return []
    owners = [word for word in phrase if tag(word) == Tag.POSSESSIVE]
    if owners:
        owner = owners[0].removesuffix("'s").removesuffix("'")
        return ["the"] if owner.islower() and entry(owner).common and len(phrase) > 1 else []
    if last in vocab.UNIQUE_NOUNS or last in ("USA", "UK", "US", "States", "Kingdom"):
        return ["the"]
    if last in ("left", "right"):
        return ["the"] if preposition else []
    if last[0].isupper() and last not in ("TV", "SUV", "DVD", "CD", "ATV", "RV", "PC", "Wii"):
        return []
    if last == "one" and len(phrase) > 1:
        return [wanted] if wanted else []
    if (not found.noun and last != "can") or found.tag == Tag.PARTICIPLE:
        return []
    if found.tag == Tag.ADJECTIVE and wanted != "the" and last != "orange":
        return []
    if wanted == "the" or re.fullmatch(r"\d+(?:st|nd|rd|th)|first|second|third|last", first):
        return ["the"]
    vessel = last == "glass" and phrase[0] in ("wine", "beer", "shot", "water", "drinking")
    counted = vessel or not (found.plural or is_mass(last))
    return ["a"] if counted and wanted and last[0].isalpha() else []


def with_articles(words: Words, article: str = "a") -> Words:
    """Restores articles: "cat on table" becomes "a cat on the table"."""
    result: Words = []
    index = 0
    while index < len(words):
        end = phrase_end(words, index)
        if end == index or (index and tag(words[index]) in VERBAL and _is_verb(words, index)):
            result.append(words[index])
            index += 1
            continue
        before = words[index - 1] if index else ""
        wanted = article if before in ("", "and", ",", "or") else "a"
        if before == "of":
            wanted = "the" if index > 1 and words[index - 2] in vocab.POSITIONS else ""
        elif before in vocab.PREPOSITIONS and before not in ("for", "with", "as", "like"):
            wanted = "the"
        elif before and entry(before).verb == "play" and words[end - 1] in vocab.GAMES:
            wanted = ""
        phrase = words[index:end]
        result += [*_article(phrase, wanted, before), *phrase]
        index = end
    return result


def _is_verb(words: Words, index: int) -> bool:
    before = words[index - 1]
    if before == "to":
        return "VB" in entry(words[index]).forms
    if before in ("from", "without", "while"):
        return tag(words[index]) == Tag.GERUND
    return tag(before) in (Tag.AUXILIARY, Tag.PRONOUN, Tag.NOUN, Tag.ADVERB)
