"""Questions and answers read off a caption by rule, in the manner of COCO-QA (Ren et al.).

VQA's questions were written to stump a robot. Captions say what is plain to see, which is what a
narrative tells. The rules take only the commonest shapes of a caption, and pass over the rest.
"""

import dataclasses
import re
from collections.abc import Iterator

from imagechat_jax.systems.narrative.statements import adverbials, nouns, verbs
from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.systems.narrative.statements.tokens import Words

Pair = tuple[str, str]
SHOWN = "What does this photo show?"

_LEAD = re.compile(r"^(there|this|here) (is|are) |^.{0,22}\b(picture|photo|image|view|up|shot) of ")
_COLLECTIVE = re.compile(
    r"\b(an? )?(large |small )?(group|couple|herd|bunch|pair|crowd|flock|number|lots?|variety|row"
    r"|pile|body|pieces?|slices?|top|side|middle|edge|set) of "
)
_FILLERS = re.compile(
    r"\b(that|who|which) (is|are) |\b(is|are|very|some|together|double decker) |\bdown (?=[io]n )"
)
_RESPELT = {
    **{link: link.replace(" ", "-") for link in ("next to", "in front of")},
    **{word: word.replace(" ", "") for word in ("wet suit", "surf board", "skate board")},
    **{"snow board": "snowboard", "laying": "lying", "racquet": "racket", "grey": "gray"},
}
_PEOPLE = vocab.word_set(
    "man woman person people boy girl child kid guy lady baby player skier surfer skateboarder"
)
_CLOTHES = vocab.word_set("""shirt jacket suit dress hat helmet wetsuit uniform coat tie shorts vest
    glasses sunglasses jeans pants outfit gear costume sweater cap apron clothes clothing""")
_SETTINGS = vocab.word_set("""kitchen bathroom bedroom restaurant office store market beach park
    street city field forest zoo farm airport station harbor stadium yard garden desert""")
_VAGUE = vocab.word_set("""other front top side one area picture photo image view camera it day
    item thing background distance hand way scene lot something back""")
_POSTURES = vocab.word_set("sitting standing lying posing looking getting going being leaning")
_STATES = vocab.word_set("holding wearing carrying")
# These need no object.
_ACTIONS = vocab.word_set("""walking running skiing surfing skateboarding snowboarding sleeping
    eating grazing smiling jumping swimming cooking resting reading talking waiting drinking
    standing sitting lying posing""")
_PLACED = ("in", "on", "at")
_PASSED = ("down", "through", "over", "under", "across", "along")
_BESIDE = ("next-to", "near", "beside", "by", "in-front-of")
_QUALITIES = vocab.word_set("""busy empty crowded grassy snowy cloudy clear lush sandy rocky dirty
    clean modern old tall narrow dry ripe fresh colorful messy calm""")
_MATERIALS = {"wooden": "wood", **{name: name for name in ("wood", "metal", "brick", "stone")}}


@dataclasses.dataclass(frozen=True)
class _Phrase:
    """A noun phrase."""

    words: Words
    end: int  # Its end in the caption.

    @property
    def name(self) -> str:
        """The noun, with the one before it if they are a compound such as "fire hydrant"."""
        before = self.words[-2] if len(self.words) > 1 else "a"
        describes = before in vocab.COLOURS or before in _MATERIALS
        is_compound = (tag(before) == Tag.NOUN and not describes) or before == "living"
        return " ".join(
            self.words[-2 if is_compound or self.words[-2:] == ["hot", "dog"] else -1 :]
        )

    @property
    def noun(self) -> str:
        return entry(self.words[-1]).noun

    @property
    def is_plural(self) -> bool:
        return bool(nouns.is_plural(self.words[-1:])) or self.words[0] in ("two", "three", "four")

    @property
    def asked(self) -> str:
        return f"{'are' if self.is_plural else 'is'} the {self.name}"


def pairs(caption: str) -> list[Pair]:
    """Gives ("Where is the cat sleeping?", "bed"), among others, for "A cat sleeps on a bed"."""
    text = " ".join(re.findall(r"[a-z]+|,", caption.lower()))
    text = _FILLERS.sub("", _COLLECTIVE.sub("", _LEAD.sub("", text)))
    for written, respelt in _RESPELT.items():
        text = re.sub(rf"\b{written}", respelt, text)
    words = text.split()
    found = [*_of_any_phrase(words), *_of_the_time(text)]
    if subject := _phrase(words, 0):
        found += [(SHOWN, subject.name), *_of_the_subject(subject, words)]
    return [(question.replace("-", " "), answer) for question, answer in dict.fromkeys(found)]


def _phrase(words: Words, start: int) -> _Phrase | None:
    """Returns the noun phrase at `start`, unless its noun is vague."""
    end = start
    while end < len(words) and _continues(words, start, end):
        end += 1
    if end == start or tag(words[end - 1]) != Tag.NOUN or entry(words[end - 1]).noun in _VAGUE:
        return None
    return _Phrase(words[start:end], end)


def _continues(words: Words, start: int, index: int) -> bool:
    word, found = words[index], entry(words[index])
    follows_noun = index > start and tag(words[index - 1]) == Tag.NOUN
    if "-" in word or word in _PASSED:
        return False
    if not follows_noun:
        joins_colours = word == "and" and index > start and words[index - 1] in vocab.COLOURS
        describes = found.tag in nouns.VERBAL and index > start
        opens = found.tag in (Tag.DETERMINER, Tag.NUMBER, Tag.ADJECTIVE, Tag.NOUN)
        return opens or joins_colours or describes or word in ("his", "her", "its", "their")
    # In "a man rides a horse", the last noun-like word before the object is the verb.
    several = bool(nouns.is_plural(words[index - 1 : index]))
    is_verb = ("VBZ" in found.forms and words[start] in ("a", "an", "the")) or several
    return (found.tag == Tag.NOUN or word == "covered") and not is_verb


def _of_any_phrase(words: Words) -> Iterator[Pair]:
    index = 0
    while index < len(words):
        if (phrase := _phrase(words, index)) is None:
            index += 1
            continue
        index, described = phrase.end, phrase.words[: -len(phrase.name.split())]
        if words[index : index + 3] == ["in", "the", "background"]:
            yield "What is in the background?", phrase.name
        if phrase.words[-1] in _SETTINGS:
            yield "Where was this photo taken?", phrase.noun
        if phrase.noun in _PEOPLE:
            continue
        if colours := [word for word in described if word in vocab.COLOURS]:
            yield f"What color {phrase.asked}?", " and ".join(sorted(colours[:2]))
        for word in described:
            if word in _MATERIALS:
                yield f"What {phrase.asked} made of?", _MATERIALS[word]
            elif word in _QUALITIES:
                yield f"What {phrase.asked} like?", word


def _of_the_time(text: str) -> Iterator[Pair]:
    if weather := re.search(r"\b(sunny|cloudy|rainy|overcast|foggy) day\b", text):
        yield "What is the weather like?", weather[1]
    if time := re.search(r"\bat (night|sunset|dusk)\b", text):
        yield "What time of day is it?", time[1]


def _of_the_subject(subject: _Phrase, words: Words) -> Iterator[Pair]:
    """Yields the pairs from the rest of the caption, until its subject changes."""
    index, verb, is_person = subject.end, "", subject.noun in _PEOPLE
    while index < len(words):
        word, after = words[index], _phrase(words, index + 1)
        if word in (*_PLACED, *_PASSED, *_BESIDE, "with", "of"):
            if after is None:
                return
            yield from _related(subject, verb, word, after)
            if not is_person and not verb and word not in _PLACED:
                return  # In "a desk with a cat sleeping", the verb is the cat's.
            index, verb = after.end, "" if verb in ("", "parked") else "done"
        elif not verb and (verb := _verb(word)):
            if after and tag_at(words, index + 1) != Tag.ADVERB:
                if verb not in (*_POSTURES, "doing") and after.noun != "shirt":
                    yield f"What {subject.asked} {verb}?", after.name
                index, verb = after.end, "" if verb in _STATES else "done"
                continue
            if verb in _ACTIONS or (verb == "flying" and not is_person):
                yield f"What {subject.asked} doing?", verb
            index += 1
        else:
            return


def _verb(word: str) -> str:
    """Returns the participle that would follow "is", if the word can be a verb."""
    found = entry(word)
    if "VBG" in found.forms or word == "parked":
        return word
    is_finite = found.forms & {"VBZ", "VB", "VBP"} and found.tag != Tag.AUXILIARY
    return _RESPELT.get(gerund := verbs.gerund(found.verb), gerund) if is_finite else ""


def _related(subject: _Phrase, verb: str, link: str, other: _Phrase) -> Iterator[Pair]:
    is_person, acting = subject.noun in _PEOPLE, f" {verb}" if verb not in ("", "done") else ""
    if _CLOTHES & {other.noun, other.words[-1]}:
        if is_person and link in ("in", "with") and other.noun != "shirt":
            yield f"What {subject.asked} wearing?", other.name
    elif link == "with":
        if not is_person and not verb and other.noun not in _PEOPLE:
            do = "do" if subject.is_plural else "does"
            yield f"What {do} the {subject.name} have?", other.name
    elif link == "of":
        if subject.noun in ("plate", "bowl", "vase", "box", "basket", "tray", "cup"):
            where = "on" if subject.noun in vocab.ON_PLACES else "in"
            yield f"What is {where} the {subject.name}?", other.name
    elif link in _PLACED:
        # A bare noun is the answer, so the statement rules must choose this same preposition.
        if adverbials.place(other.name.split())[0] == link:
            yield f"Where {subject.asked}{acting}?", other.name
        elif acting:
            yield f"What {subject.asked}{acting} {link}?", other.name
    elif link in _BESIDE:
        yield f"What {subject.asked} {link if 'front' in link else 'next-to'}?", other.name
    elif acting:
        yield f"What {subject.asked}{acting} {link}?", other.name
