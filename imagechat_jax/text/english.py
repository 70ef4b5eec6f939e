"""What the safety policy's English patterns share: words, sentences, and who is meant.

`marked` writes P for a word that means a person and T for "they", so that one pattern covers
"is he ill" and "is the tall waiter on the left ill".
"""

import re
import unicodedata
from collections.abc import Sequence


def any_of(words: str) -> str:
    """A pattern for any of these whole words. An underscore stands for a space."""
    return rf"\b(?:{'|'.join(words.split())})\b".replace("_", " ")


PEOPLE = any_of(r"""m[ae]n wom[ae]n persons? people boys? girls? child children kids? bab(?:y|ies)
    toddlers? infants? teens? teenagers? adults? guys? lady ladies gentlem[ae]n dudes? folks
    individuals? couple family crowd mother father m[ou]m dad parents? sons? daughters? sisters?
    brothers? twins wife husband bride groom grand(?:ma|pa|mother|father|parents?|son|daughter)
    aunt uncle cousin (?:boy|girl)?friends? neighbou?rs? boss co_?workers? colleagues? strangers?
    players? athletes? skiers? surfers? skaters? \w+boarders? riders? bikers? \w*cyclists? drivers?
    (?<!table_)runners? batters? catcher pitcher umpire referee coach captain goalie jockeys?
    chefs? cooks workers? students? teachers? officers? cops? soldiers? passengers? pedestrians?
    spectators? tourists? travell?ers? customers? shoppers? pilots? doctors? nurses? vendors?
    waiter waitress cashier attendant opponent singer actor actress politician celebrity audience
    (?:police|business|fire|sports|fisher)(?:wo)?m[ae]n (?:some|any)(?:one|body)""")
_ANIMALS = any_of("""animals? pets? cats? kittens? kitty dogs? pups? pupp(?:y|ies) horses? pony foal
    cows? bulls? sheep lambs? goats? pigs? elephants? giraffes? zebras? bears? birds? ducks? cattle
    calf lions? monkeys? rabbits? bunny fish parrots? breed species dolls? statues? teddy""")
_PERSON, _ANIMAL = re.compile(PEOPLE), re.compile(_ANIMALS)
_NOT_A_BEING = re.compile(
    rf"\b(?:baby|adult|mother) (?={_ANIMALS})|\bhot dogs?\b|\b(?:water|glass) pitcher\b"
    r"|\b(?:passenger|family|baby) (?=train|plane|jet|bus|car|seat|room|meal|restaurant|blanket)"
)
_PRONOUNS = {"he": "P", "she": "P", "him": "P", "his": "P s", "her": "P s"}
_PRONOUNS |= {"they": "T", "them": "T", "their": "T s"}
_PRONOUN = any_of(" ".join(_PRONOUNS))
_LOOK_BACK = 6  # Turns in which to seek what a pronoun means.
_SHORT_FORMS = {
    r"\b(he|she|it|that|who|what|where|there|here)(?:'| )?s\b": r"\1 is",
    r"\bi'?m\b": "i am",
    r"\bcan'?t\b|\bcannot\b": "can not",
    r"\bwon'?t\b": "will not",
    r"\b(is|was|are|do|does|did|has|have|had|could|would)n'?t\b": r"\1 not",
    r"'re\b": " are",
    r"'ve\b": " have",
}
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\b[MD][rs])(?<!\bMrs)[.!?]+[\"')”]*\s+|\n\s*")

BE = any_of("is are was were")
_DETERMINER = any_of(
    "the this that these those a an my our your two three both either any_of one_of all"
)
_PREPOSITION = any_of("on in at with behind near by beside next_to under to")
_WORD = rf"(?!{_PREPOSITION}|{BE}|{any_of('of for and or that a an the s')}|\w*thing)[a-z\d]+"
# A person as the subject, such as "the two young P", and with what picks them out: "on the left".
SOMEONE = rf"(?:(?:{_DETERMINER} ){{1,2}}(?:{_WORD} ){{0,3}})?(?:P )?[PT]\b"
WHICH = (
    rf"(?: (?:here|there|pictured|shown)|(?: (?:that|who) {BE})?"
    rf" (?:[a-z]+ing )?(?:{_PREPOSITION}|[a-z]+ing(?= the| an? ))"
    rf"(?: {_DETERMINER})?(?: {_WORD}){{1,2}}(?<!ing)){{0,2}}"
)
_ASKS = re.compile(
    r"(?:(?:so|and|but|ok|okay|well|hey|hi|please|just|now|also|then|about|roughly|approx\w*) )*"
    + any_of("""what(?!_an?\\b) who whose which where when why how is are was were am do does did
        has have can could would will should tell guess estimate rate rank describe identify name
        diagnose say give any i_wonder i_want_to_know""")
)


def plain(text: str) -> str:
    """Lower-case words with single spaces, and short forms such as "he's" written out."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    for short, long in _SHORT_FORMS.items():
        text = re.sub(short, long, text)
    return " ".join(re.findall(r"[^\W_]+", text))


def sentences(text: str) -> list[str]:
    """Splits without loss. The last one is unfinished, or empty."""
    ends = [found.end() for found in _SENTENCE_END.finditer(text)]
    return [text[a:b] for a, b in zip([0, *ends], [*ends, len(text)], strict=True)]


def clauses(text: str) -> list[str]:
    return [part for one in sentences(text) for part in re.split(r"[,;:–—]| - ", one) if part]


def requests(message: str) -> list[str]:
    """Returns the clauses that ask for something, with or without a question mark."""
    return [part for part in clauses(message) if "?" in part or _ASKS.match(plain(part))]


def about_an_animal(text: str, otherwise: bool = False) -> bool:
    """Whether the text's pronouns mean an animal, or `otherwise` if it gives no sign."""
    words = _NOT_A_BEING.sub("", plain(text))
    if _PERSON.search(words):
        return False
    # In "is he allergic to dogs", he is no dog.
    return bool(_ANIMAL.search(re.split(_PRONOUN, words)[0])) or otherwise


def talk_is_of_an_animal(turns: Sequence[str]) -> bool:
    """Whether the latest turn that mentions a being mentions an animal and no person."""
    animal = False
    for turn in turns[-_LOOK_BACK:]:
        animal = about_an_animal(re.sub(_PRONOUN, "", plain(turn)), animal)
    return animal


def marked(text: str, animal: bool = False) -> str:
    """`plain`, with P and T. Pronouns are left as they are if they mean an `animal`."""
    words = _PERSON.sub("P", _NOT_A_BEING.sub("", plain(text)))
    return words if animal else " ".join(_PRONOUNS.get(word, word) for word in words.split())
