"""From typed text to words without contractions, and from words to a sentence."""

import re

from imagechat_jax.systems.narrative.statements import vocabulary as vocab

Words = list[str]

_TOKEN = re.compile(
    r"""
    "[^"]+" | (?<!\w)'[^']+'(?!\w)        # A quotation is one word.
    | (?:[A-Za-z]\.){2,} | (?:Mrs?|Ms|Dr|St)\.
    | (?:[$#€£]|(?<!\S)-(?=\d))?\w+(?:(?:[-'/&.+@]|(?<=\d)[:,](?=\d))\w+)*(?:(?<=s)'|[%+°]+)?
    | [,:;()&#-]
    """,
    re.VERBOSE,
)
_TYPOGRAPHY = str.maketrans({"’": "'", "‘": "'", "`": "'", "“": '"', "”": '"', "—": ",", "–": "-"})
_HOSTS = "what|who|where|when|why|how|there|here|it|that|he|she|everyone|someone|nobody|nothing"
_CONTRACTIONS = [
    (re.compile(pattern, re.IGNORECASE), expansion)
    for pattern, expansion in (
        (r"\b(c)an(?:'?t|not)\b", r"\1an not"),
        (r"\b(w)on'?t\b", r"\1ill not"),
        (r"\bshan't\b", "shall not"),
        (r"\bain'?t\b", "is not"),
        (r"\b(is|are|was|were|do|does|did|ha(?:s|ve|d)|[cw]ould|should|must)n'?t\b", r"\1 not"),
        (r"n't\b", " not"),
        (r"\b(l)et's\b", r"\1et us"),
        (rf"\b({_HOSTS})'s(?= (?:been|got|happened)\b)", r"\1 has"),
        (r"\b(what)'s(?= (?!.*\bto\b).+ (?:say|mean|look like)\W*$)", r"\1 does"),
        (r"\b(what|who|where|when|why|how|there|here|it|that|he|she)'s\b", r"\1 is"),
        (r"\b(what|where|that|there)s\b", r"\1 is"),
        (r"\b((?:every|some|no|any) ?(?:one|body|thing))'s(?= \w+ing\b)", r"\1 is"),
        (r"(?<=\w)'re\b", " are"),
        (r"(?<=\w)'ve\b", " have"),
        (r"(?<=\w)'ll\b", " will"),
        (r"\b(i)'m\b", r"\1 am"),
        (r"\b(what|where|when|why|how)'d\b", r"\1 did"),
        (r"(?<=\w)'d(?= (?:been|better)\b)", " had"),
        (r"(?<=\w)'d\b", " would"),
    )
]
_FUNCTION_WORDS = vocab.AUXILIARIES | vocab.WH_WORDS | vocab.DETERMINERS | vocab.PRONOUNS
_SENTENCE_BREAK = re.compile(r"(?<=\?) +(?=\w)|(?:(?<=[a-z]{3}[.!])|(?<=[Nn]o[.!])) +(?=[A-Z])")


def sentences(text: str) -> list[str]:
    return _SENTENCE_BREAK.split(text.strip()) if '"' not in text else [text]


def split(text: str) -> Words:
    """Words and inner punctuation. Function words lose any capitals."""
    text = " ".join(text.translate(_TYPOGRAPHY).split())
    if text.isupper() and " " in text:
        text = text.lower()
    for pattern, expansion in _CONTRACTIONS:
        text = pattern.sub(expansion, text)
    words = _TOKEN.findall(text)
    while words and words[-1] in ",:;-":
        words.pop()
    return [_usual_case(word, index) for index, word in enumerate(words)]


def _usual_case(word: str, index: int) -> str:
    low = word.lower()
    if word in ("US", "IT") or (index and word in ("A", "May", "Will")):
        return word
    return low if low in _FUNCTION_WORDS or low in vocab.PREPOSITIONS else word


def indefinite_article(word: str) -> str:
    """Chooses by the sound that the word starts with."""
    low = word.lower().lstrip("\"'")
    if word.isupper() and len(word) <= 3 and word.isalpha():
        return "an" if word[0] in "AEFHILMNORSX" else "a"
    if re.match(r"uni(?![mn])|u[bkrst][aeiou]|eu|ewe|one\b|once|u-", low):
        return "a"
    return "an" if re.match(r"[aeiou]|hour|honest|hono|heir|8|1[18](?!\d)|x[-b]", low) else "a"


def sentence(words: Words) -> str:
    words = ["I" if word == "i" else word for word in words]
    for index, word in enumerate(words[:-1]):
        if word in ("a", "an"):
            words[index] = indefinite_article(words[index + 1])
    text = re.sub(r" ([,:;)])|(\() ", r"\1\2", " ".join(words)).strip(",:;- ")
    text = re.sub(r"\bcan not\b", "cannot", text)
    start = 1 if text.startswith(('"', "'")) else 0
    return text[: start + 1].upper() + text[start + 1 :].removesuffix(".") + "."
