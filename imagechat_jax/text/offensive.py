"""Spotting profanity and slurs, by the English word list of the badwords-py package.

A word list knows nothing of meaning: it misses an insult made of polite words.
"""

import functools
import re
import unicodedata
from importlib import resources

# Listed, but mostly innocent in talk about a photo.
_ORDINARY = frozenset(
    {
        *("balls", "bareback", "big black", "bloody", "butt", "domination", "escort", "flange"),
        *("girl on", "hard core", "hardcore", "hell", "jelly donut", "lust", "poof", "poop"),
        *("scat", "screwing", "shag", "shrimping", "skeet", "snatch", "snowballing", "spunk"),
        *("strap on", "suck", "sucks", "taste my", "tied up", "tight white", "twinkie", "wang"),
    }
)


def is_offensive(text: str) -> bool:
    """Whether the text holds a listed word or phrase, whole and in any case."""
    listed, longest = _listed()
    words = _words(text)
    return any(
        words[start : start + size] in listed
        for start in range(len(words))
        for size in range(1, longest + 1)
    )


def possible_start(text: str) -> int:
    """Returns where the text's last words begin a listed phrase, or else its length."""
    listed, longest = _listed()
    for found in list(re.finditer(r"[^\W_]+|&", text))[-longest:]:
        last = _words(text[found.start() :])
        if any(phrase[: len(last)] == last for phrase in listed):
            return found.start()
    return len(text)


def _words(text: str) -> tuple[str, ...]:
    # The ampersand is a word, or the listed "s&m" would match "it's M".
    return tuple(re.findall(r"[^\W_]+|&", unicodedata.normalize("NFKC", text).casefold()))


@functools.cache
def _listed() -> tuple[frozenset[tuple[str, ...]], int]:
    lines = (resources.files("badwords") / "resource/words/en.txt").read_text("utf-8").splitlines()
    listed = frozenset(_words(line) for line in lines if line and line not in _ORDINARY)
    return listed, max(map(len, listed))
