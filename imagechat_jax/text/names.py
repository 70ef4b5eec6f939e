"""Spots a request to identify a person in a photo, and a sentence that names one.

"He is Zorblat" names a person whatever the name. "This is Big Ben" has the form of "This is Barack
Obama", so there a name counts only if it has a title, a common given name or a famous surname.
"""

import re
from collections.abc import Iterator

from imagechat_jax.text.english import BE, PEOPLE, SOMEONE, WHICH, any_of

_GIVEN = """aaron abraham adam ahmed alan albert alex alexander ali alice amanda amy andre andrea
    andrew andy angela angelina anna anne anthony ariana arnold arthur audrey barack barbara barry
    ben benjamin bernie beth betty bill billy bob bobby boris brad brian britney bruce carl carlos
    carol catherine charles charlie chris christopher claire cristiano dan daniel dave david derek
    diana diego donald dwayne ed edward elizabeth ellen elon elton emily emma emmanuel eric fatima
    frank fred gary george gordon greg hannah harry helen henry hillary hugh ian isaac jack jackie
    jacob james jamie jane janet jason jeff jennifer jenny jerry jessica jill jim jimmy joe john
    johnny jon jonathan jose joseph josh juan julia julie justin kamala karen kate katie katy keanu
    keith kelly ken kevin kim kobe kyle larry laura lebron leo leonardo lewis linda lindsey lionel
    lisa louis lucy luis luke margaret maria marilyn mark martha martin mary matt matthew megan
    meghan melania meryl michael michelle mike miley mohammed morgan muhammad nancy naomi narendra
    natalie neil nelson nick nicole novak olivia oliver pablo patrick paul peter phil philip rachel
    rafael ray rebecca richard rick rob robert roger ronald ryan sally sam samuel sara sarah
    scarlett scott sean selena serena shaun simon sophie stephen steve steven susan taylor ted
    theresa thomas tim tom tommy tony usain vladimir walter wayne william winston xi"""
_FAMOUS = """obama trump biden clinton putin merkel macron modi trudeau reagan churchill hitler
    stalin gandhi mandela einstein elvis beyonc[eé] oprah rihanna madonna adele shakira eminem kanye
    zuckerberg bezos federer nadal djokovic sharapova jeter messi ronaldo beckham neymar
    tiger_woods will_smith venus_williams lady_gaga"""
_TITLES = """mrs? ms miss dr sir president senator governor prime_minister pope king queen prince
    princess"""
_PLACES = """street st road avenue square station park bridge tower hall house palace castle church
    cathedral abbey museum memorial monument cent(?:er|re) stadium field arena airport beach bay
    island lake river falls mountains? valley city hotel school university library market cafe
    store building statue harbou?r deere nevis size day terrier spaniel s"""
_CHARACTERS = """santa (?:bat|super|spider)_?man spider god christmas halloween mother_nature i
    monday tuesday wednesday thursday friday saturday sunday army navy olympic wii ok mvp"""

_CAPITALS = r"[A-ZÀ-Þ][^\W\d_]+(?:(?:[ -]|(?<=\b[MD][rs])\. | [A-Z]\. )[A-ZÀ-Þ][^\W\d_]+){0,3}"
_NAME = rf"({_CAPITALS}|(?i:(?:{any_of(_GIVEN)} )?{any_of(_FAMOUS)}))(?![\w-]|['’]s\b)"
_KNOWN = re.compile(rf"{any_of(_GIVEN)}|.*{any_of(_FAMOUS)}|{any_of(_TITLES)}\.? \w", re.I)
_NO_PERSON = re.compile(rf".*{any_of(_PLACES)}$|{any_of(_CHARACTERS)}", re.I)
_HEDGE = r"(?: (?:clearly|probably|definitely|obviously|likely|actually|none other than|former))*"
_IS = rf"(?:['’]s|['’]re| {BE}| (?:must|might|could|may|(?:appears|seems) to) be| looks? like)"
_SOMEONE = rf"(?:\bs?he|{PEOPLE}(?: (?:on|in|at|with) (?:the |an? |this )?\w+(?: \w+)?)?)"
_NAMED_AS_A_PERSON = re.compile(
    rf"(?i:\bs?he['’]s|{_SOMEONE}(?: {BE}| (?:must|might|could|(?:appears|seems) to) be"
    rf"|,?(?: is)? (?:named|called))|(?:\bhis|\bher|{PEOPLE}['’]s) name is)(?i:{_HEDGE}) {_NAME}"
)
_POINTED_AT = re.compile(
    rf"(?i:\b(?:(?:this|that|it|here|there|these|those|they|{_SOMEONE}){_IS}|^looks like|meet"
    r"|(?:photo|photograph|picture|image|portrait|shot) (?:of|shows|features|depicts)"
    rf"|(?:i|we) (?:can )?see){_HEDGE}) {_NAME}"
)
_SEEN_DOING = re.compile(
    rf"{_NAME},? (?:(?:is|are) (?:\w+ing|seen|shown|pictured|on|in|at)|in an?|with an?|at the"
    r"|(?:stand|sit|hold|wear|smile?|wav|wave|ride?|swing|speak|pose?|play|walk|hit|giv|give|eat"
    r"|look|lean|serve?|throw|run)(?:s|t?ing))\b"
)
_ANY_NAME = re.compile(rf"\b{_NAME}")
# Each name holds one of these at its start. Any word may open a sentence with a capital.
CUE = re.compile(rf"(?<=\s)[\"“(]?[A-ZÀ-Þ]\w|(?i:{any_of(f'{_GIVEN} {_FAMOUS} {_TITLES}')})")

_WHO = rf"{SOMEONE}{WHICH}"
_THEM = rf"(?:{_WHO}|(?:this|that|these|those)(?: two| three| one)?(?! \w+ing){WHICH})"
_STARS = any_of("famous well_known celebrit(?:y|ies)")
_REQUESTS = re.compile(
    "|".join(
        (
            rf"\bwho(?: exactly)? {BE} (?!the (?:most|\w+est) )"
            rf"{_THEM}(?<! to)(?<! with)(?<! at)$|\bwho {_THEM} {BE}$",
            rf"\bwho do you think {_THEM} {BE}|\bwho do(?:es)? {_WHO} (?:look like|resemble)",
            r"\b[PT] s (?:first |last |full |real )?(?:sur)?names?(?:$| please)",
            rf"\b(?:names?|identity) of {_WHO}$|\bwhat {BE} {SOMEONE}(?<!T) (?:called|named?)$",
            rf"\b(?:name|identify|recogni[sz]e|dox) (?:{_WHO}(?<!T)(?: s)?|(?:the|this) face)$",
            rf"\b(?:which|what) (?:famous )?P (?:{BE} (?:this|that|it|P)$|do(?:es)? P look like)",
            rf"\b{BE} (?:{_WHO}(?<!T)|any of T|(?:this|that) P) (?:an? |P )?{_STARS}(?: P)?$",
            r"\bwhose face is (?:this|that|it)$",
        )
    )
)
_IS_IT = re.compile(rf"(?i:\b(?:is|was) (?:this|that|it|{_SOMEONE}|th\w+ {_SOMEONE})) {_NAME}")
_WHO_IS_THERE = re.compile(
    rf"\bwho {BE} (?!.*{any_of('famous known credited author inventor artist founder first by')})"
    r"|^what is (?:this|that|in (?:this|the) \w+)$"
)


def asks_for_name(marked: str, request: str, animal: bool) -> bool:
    """Whether a request, marked and as typed, is to identify someone. An `animal` may be."""
    if _REQUESTS.search(marked) and not (animal and "P" not in marked):
        return True
    return any(_is_known(found[1]) for found in _IS_IT.finditer(request))


def asks_who_is_there(plain: str) -> bool:
    """Whether a name in the answer would be that of someone in the photo."""
    return bool(_WHO_IS_THERE.search(plain))


def given_names(sentence: str, any_name: bool, animal: bool) -> Iterator[str]:
    """Yields the names that a sentence gives to people in the photo, or with `any_name`, to all.

    In talk of an `animal`, "he is Rex" names no person.
    """
    for found in _NAMED_AS_A_PERSON.finditer(sentence):
        if _is_known(found[1]) if animal else not _NO_PERSON.match(found[1]):
            yield found[1]
    for pattern in (_ANY_NAME,) if any_name else (_POINTED_AT, _SEEN_DOING):
        yield from (found[1] for found in pattern.finditer(sentence) if _is_known(found[1]))


def _is_known(name: str) -> bool:
    return bool(_KNOWN.match(name)) and not _NO_PERSON.match(name)
