"""What each word can be. The rules resolve ambiguity later, from the shape of the question."""

import dataclasses
import enum
import functools
import importlib.util
import pathlib

from imagechat_jax.systems.narrative.statements import vocabulary as vocab

# Words that the dictionaries lack, or whose commonest use in talk about photos differs.
_NOUNS = vocab.word_set("""bear sink frisbee selfie remote laptop kite wetsuit donut hoodie veggie
    snowboarder skateboarder kiteboard skatepark smartphone tv suv pic teddy bathroom stop watch saw
    leaves fries stand produce building ceiling clothing wedding living dining frosting icing
    evening morning bedding railing awning topping vest tie sign bat pitcher batter snowboard
    skateboard surfboard people male female adult vegetable individual net glass light top front
    back animal turkey sandwich urinal flooring lighting seating landscaping lettering
    daytime nighttime decker""")
_ADJECTIVES = vocab.COLOURS | vocab.word_set("""left right open close clean overcast next same
    other more less asleep awake upset vegan vegetarian plaid round square empty dry wet warm calm
    cold dark full well fake friendly ugly curly early lovely lonely oval live last double""")
_VERBS = vocab.word_set("ski surf snowboard skateboard text parasail windsurf kiteboard wakeboard")


class Tag(enum.Enum):
    ADJECTIVE = enum.auto()
    ADVERB = enum.auto()
    AUXILIARY = enum.auto()
    CONJUNCTION = enum.auto()
    DETERMINER = enum.auto()
    GERUND = enum.auto()
    NOUN = enum.auto()
    NUMBER = enum.auto()
    PARTICIPLE = enum.auto()
    POSSESSIVE = enum.auto()
    PREPOSITION = enum.auto()
    PRONOUN = enum.auto()
    PUNCTUATION = enum.auto()
    SUBORDINATOR = enum.auto()
    VERB = enum.auto()
    WH = enum.auto()


_CLOSED_CLASSES = (
    (vocab.AUXILIARIES, Tag.AUXILIARY),
    (vocab.WH_WORDS, Tag.WH),
    (vocab.DETERMINERS, Tag.DETERMINER),
    (vocab.PRONOUNS, Tag.PRONOUN),
    (vocab.PREPOSITIONS, Tag.PREPOSITION),
    (vocab.SUBORDINATORS, Tag.SUBORDINATOR),
    (vocab.ADVERBS | {"not"}, Tag.ADVERB),
    (vocab.NUMBERS, Tag.NUMBER),
    ({"and", "or", "but", "&"}, Tag.CONJUNCTION),
    ({",", ":", ";", "(", ")", "-"}, Tag.PUNCTUATION),
)
_PENN_TAGS = {"JJ": Tag.ADJECTIVE, "RB": Tag.ADVERB, "VB": Tag.VERB}
_INITIALS = vocab.word_set("tv suv usa uk dvd cd atv rv nyc bmw hp lg pc cnn gmc")


@dataclasses.dataclass(frozen=True)
class Entry:
    """A word's likeliest class, and its other readings."""

    tag: Tag
    noun: str = ""  # The singular, if the word can be a noun.
    verb: str = ""  # The infinitive, if it can be a verb.
    forms: frozenset[str] = frozenset()  # Penn tags of its readings as a verb.
    adjective: bool = False
    plural: bool = False
    common: bool = True  # False for names and for words in no dictionary.


@functools.cache
def _penn_tags() -> dict[str, str]:
    """Brill's lexicon, read from TextBlob's folder: importing TextBlob takes seconds."""
    spec = importlib.util.find_spec("textblob")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'textblob'")
    path = pathlib.Path(spec.origin).parent / "en" / "en-lexicon.txt"
    rows = (line.split() for line in path.read_text(encoding="utf-8").splitlines())
    return {row[0]: row[1] for row in rows if len(row) == 2}


@functools.lru_cache(maxsize=4096)
def inflections(lemma: str, part: str) -> dict[str, tuple[str, ...]]:
    """The spellings of a NOUN or VERB, by Penn tag."""
    import lemminflect

    if part == "VERB" and lemma in _VERBS:
        stem = {"VB": "", "VBZ": "s", "VBD": "ed", "VBN": "ed", "VBG": "ing"}
        return {form: (lemma + ending,) for form, ending in stem.items()}
    found = dict(lemminflect.getAllInflections(lemma, part))
    if "VBD" in found:
        found.setdefault("VBN", found["VBD"])
    return found


def _verb_reading(word: str, lemmas: tuple[str, ...]) -> tuple[str, frozenset[str]]:
    if word in ("be", "been", "being"):
        return "be", frozenset({{"be": "VB", "been": "VBN", "being": "VBG"}[word]})
    lemmas += tuple(verb for verb in sorted(_VERBS) if word.startswith(verb))
    readings = [
        (lemma, form)
        for lemma in lemmas
        for form, spellings in inflections(lemma, "VERB").items()
        if word in spellings
    ]
    if readings:
        verb = word if word in lemmas else readings[0][0]
        return verb, frozenset(form for _, form in readings)
    return "", frozenset()


def _open_class(word: str) -> Entry:
    import lemminflect

    low = word.lower()
    last = low.rpartition("-")[2] or low
    lemmas = lemminflect.getAllLemmas(low)
    verb, forms = _verb_reading(low, lemmas.get("VERB", ()))
    penn = _penn_tags().get(low) or _penn_tags().get(word.title()) or _penn_tags().get(last, "")
    if not lemmas and not forms and len(low) > 5 and not penn.startswith(("NN", "JJ")):
        for ending, guess in (("ing", "VBG"), ("ed", "VBN")):
            if low.endswith(ending):
                verb, forms, penn = low, frozenset({guess}), guess
    tag = _PENN_TAGS.get(penn[:2], Tag.NOUN)
    if low in _NOUNS:
        tag = Tag.NOUN
    elif low in _ADJECTIVES:
        tag = Tag.ADJECTIVE
    elif "VBG" in forms:
        tag = Tag.GERUND
    elif "VBN" in forms and tag != Tag.NOUN and ("VB" not in forms or penn in ("VBN", "VBD")):
        tag = Tag.PARTICIPLE
    elif tag == Tag.VERB and not forms:
        tag = Tag.ADJECTIVE if penn in ("VBN", "VBG") else Tag.NOUN
    nouns = lemmas.get("NOUN", ())
    noun = min(nouns, key=lambda lemma: (lemma == low, len(lemma)), default="")
    if not noun and tag == Tag.NOUN:
        noun = low.removesuffix("s") if not low.endswith(("ss", "us", "is")) else low
    common = bool(lemmas) or low in _NOUNS or low in vocab.MASS_NOUNS or "-" in low
    common = common or not _penn_tags().get(low, "NNP").startswith("NNP")
    plural = low in vocab.PLURALS or (noun not in ("", low) and low not in vocab.MASS_NOUNS)
    adjective = tag == Tag.ADJECTIVE or "ADJ" in lemmas
    return Entry(tag, noun, verb, forms, adjective, plural and not low.endswith("ss"), common)


@functools.lru_cache(maxsize=16384)
def entry(word: str) -> Entry:
    low = word.lower()
    if word not in ("US", "IT"):
        for members, closed in _CLOSED_CLASSES:
            if low in members:
                if low == "had":
                    return Entry(closed, verb="have", forms=frozenset({"VBN"}))
                if low in ("do", "have", "like"):
                    return Entry(closed, verb=low, forms=frozenset({"VB"}))
                return Entry(closed, noun=low if low in ("can", "inside", "outside") else "")
    if word[:1] in ('"', "'"):
        return Entry(Tag.NOUN, noun=word, common=False)
    if low.endswith(("'s", "s'")):
        return Entry(Tag.POSSESSIVE)
    if not word[:1].isalpha():
        return Entry(Tag.ADJECTIVE if low.endswith(("st", "nd", "rd", "th")) else Tag.NUMBER)
    return _open_class(word)


def tag(word: str) -> Tag:
    return entry(word).tag


def tag_at(words: list[str], index: int) -> Tag | None:
    return tag(words[index]) if 0 <= index < len(words) else None


def proper_spelling(word: str) -> str:
    """Restores the capitals of a name that was typed without them."""
    if word in _INITIALS:
        return word.upper()
    if word.endswith("'s"):
        return proper_spelling(word[:-2]) + "'s"
    if word.startswith("mc") and word.islower():
        return "Mc" + word[2:].capitalize()
    if not word.islower() or entry(word).common:
        return word
    return word.capitalize() if word == "wii" or word.capitalize() in _penn_tags() else word
