"""Which of the detector's things a text names."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from imagechat_jax.systems.vlm.thing_names import KIND_OF, NAME_OF


def word_set(text: str) -> set[str]:
    return set(text.split())


_ARTICLES = word_set("a an the one another this that each his her its their my your some")
_PHRASE_ENDS = word_set("""is are was were sits lies rests has have on in at by near next beside
    behind under over with of for that which and or but while , . ; : ! ?""")
_COLOURS = word_set("red yellow green blue purple pink brown black white grey gray orange")
_ALSO_ADJECTIVES = word_set("orange peach lime rose remote")
_ALSO_VERBS = word_set("swing duck dress fish rock suit monitor shower plant train tie sign")
# A bus stop is no bus.
_OTHER_HEADS = word_set("""station stop shop store park lane rack slope lift resort court yard
    food juice sauce shaped colored coloured""")
_MODIFYING_PEOPLE = word_set("baby adult passenger")  # As in "baby elephant".


class Mention(NamedTuple):
    name: str
    start: int
    end: int


def named_in(text: str) -> set[str]:
    """Returns the things that a text names: {"dog", "hot dog"} for "Puppies eat a hot dog"."""
    return {mention.name for mention in mentions(split(text))}


def with_kinds(names: Iterable[str]) -> set[str]:
    """Adds what the things may also be called, as "bird" for "duck"."""
    return {either for name in names for either in (name, KIND_OF.get(name, name))}


def split(text: str) -> list[str]:
    """Returns lower-case words and punctuation marks. A hyphen parts words."""
    return re.findall(r"\w+|['’]s\b|[,.;:!?]", text.lower())


def mentions(words: list[str]) -> list[Mention]:
    """Returns the things named, in order. The longest name wins, and modifiers do not count."""
    found, start = list[Mention](), 0
    while start < len(words):
        ends = range(min(start + _LONGEST, len(words)), start, -1)
        end = next((end for end in ends if " ".join(words[start:end]) in _NAME_OF), 0)
        if end and _is_noun(words, start, end, found):
            found.append(Mention(_NAME_OF[" ".join(words[start:end])], start, end))
        start = end or start + 1
    starts = {mention.start for mention in found}
    return [mention for mention in found if not _is_modifier(words, mention, starts)]


def _is_noun(words: list[str], start: int, end: int, earlier: list[Mention]) -> bool:
    word = " ".join(words[start:end])
    before = words[start - 1] if start else "."
    after, later = [*words[end : end + 2], ".", "."][:2]
    if word in _ALSO_ADJECTIVES:
        is_listed = before in ("and", ",") and earlier and earlier[-1].end == start - 1
        has_article = before in _ARTICLES or _ARTICLES & set(words[:start][-2:])
        in_colours = after in ("and", "or", ",") and later in _COLOURS
        return (
            bool(is_listed or has_article or not start) and after in _PHRASE_ENDS and not in_colours
        )
    if _ALSO_VERBS & {word, word.removesuffix("s"), word.removesuffix("es")}:
        follows_subject = earlier and earlier[-1].end == start and earlier[-1].name == "person"
        return not (follows_subject or before in ("to", "he", "she", "they", "it", "who"))
    return True


def _is_modifier(words: list[str], mention: Mention, starts: set[int]) -> bool:
    """Whether it only says what sort of thing the next word is, as in "dog bowl"."""
    word = " ".join(words[mention.start : mention.end])
    if word not in NAME_OF or (mention.name == "person" and word not in _MODIFYING_PEOPLE):
        return False
    return mention.end in starts or bool(_OTHER_HEADS & set(words[mention.end :][:1]))


def _plural(word: str) -> str:
    for ending, plural in (("([^aeou])y", "ies"), ("(l|ar)f", "ves"), ("(s|x|ch|sh|ato)", "es")):
        if re.search(f"{ending}$", word):
            return re.sub(f"{ending}$", rf"\1{plural}", word)
    return f"{word}s"


_NAME_OF = {_plural(word): name for word, name in NAME_OF.items()} | NAME_OF
_LONGEST = max(len(word.split()) for word in NAME_OF)
