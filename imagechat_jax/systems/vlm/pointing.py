"""What a phrase points at: its subject, and the words that choose among several such things."""

import dataclasses
from collections.abc import Callable

import numpy as np

from imagechat_jax.metrics import boxes as geometry
from imagechat_jax.systems.vlm import mentions

Measure = Callable[[np.ndarray], np.ndarray]

# How well each of some boxes [N, 4] fits a cue. Sizes differ less than places, so they are scaled
# up. What stands nearer is larger, and reaches lower in a photo.
_MEASURES: dict[str, Measure] = {
    "left leftmost": lambda b: -(b[:, 0] + b[:, 2]),
    "right rightmost": lambda b: b[:, 0] + b[:, 2],
    "top topmost upper highest": lambda b: -(b[:, 1] + b[:, 3]),
    "bottom lower lowest": lambda b: b[:, 1] + b[:, 3],
    "middle center centre central": lambda b: -np.linalg.norm(b[:, :2] + b[:, 2:] - 1, axis=1),
    "front foreground nearest closest nearer closer": lambda b: 2 * (b[:, 3] + _side(b)),
    "back background distance distant farthest furthest rear": lambda b: -2 * (b[:, 3] + _side(b)),
    "largest biggest larger bigger large big huge": lambda b: 4 * _side(b),
    "smallest smaller small little tiny": lambda b: -4 * _side(b),
}
_MOST_WORDS = 60
_CUES = {word: measure for words, measure in _MEASURES.items() for word in words.split()}
_RELATIONS = mentions.word_set("""on in at by near next beside behind under underneath below above
    over with without from to of for about that which who because is are was were but
    , . ; : ! ?""")
# What is said around a thing's name, and is no part of it.
_FILLERS = mentions.word_set("""i we you me it its this these those they there s m d ll ve am be
    a an the my his her their some like love enjoy prefer adore want think guess mean see choose
    pick tell show find got has have say go where what would really very most more best favourite
    favorite interested interesting maybe probably definitely just please yes oh well one ones thing
    things object side part corner far photo image group pair couple bunch pile piece slice""")


@dataclasses.dataclass(frozen=True)
class Pointer:
    """What "I like the brown dog on the left, by the car" asks for.

    Attributes:
      subject: "brown dog". It is empty if the words give only a place.
      name: The subject's name among the detector's things, if it has one: "dog".
      cues: Words of place and size: ("left",).
      landmark: Another of those things, which the subject is near: "car".
    """

    subject: str
    name: str | None
    cues: tuple[str, ...]
    landmark: str | None

    def fit(self, boxes: np.ndarray) -> np.ndarray:
        """Returns how well each box fits the cues. Higher is better."""
        return np.sum([_CUES[cue](boxes) for cue in self.cues], axis=0)


def parse(text: str) -> Pointer:
    words = mentions.split(text)[:_MOST_WORDS]
    cues = tuple(word for n, word in enumerate(words) if _is_cue(words, n))
    phrases: list[list[str]] = [[]]
    for word in words:
        named = mentions.mentions(phrases[-1])
        ends_in_name = bool(named) and named[-1].end == len(phrases[-1])
        is_verb = word.endswith("ing") and not mentions.mentions([word])
        if word in ("'s", "’s"):  # "The dog's collar" is about the collar.
            phrases[-1] = []
        elif word in _RELATIONS or (ends_in_name and (is_verb or word in ("and", "or"))):
            phrases.append([])
        elif word in ("the", "a", "an") and not named:  # What came before was no noun.
            phrases[-1] = []
        elif word not in _FILLERS and word not in _CUES:
            phrases[-1].append(word)
    subject, *others = [phrase for phrase in phrases if _has_noun(phrase, phrases)] or [[]]
    last = mentions.mentions(["the", *subject])[-1:]
    name = last[0].name if last and last[0].end > len(subject) else None
    landmarks = (found.name for phrase in others for found in mentions.mentions(phrase))
    return Pointer(" ".join(subject), name, cues, next(landmarks, None))


def _is_cue(words: list[str], n: int) -> bool:
    """A phrase such as "in front of" or "on his back" gives no place in the photo."""
    before, after = " ".join(words[:n][-1:]), words[n + 1 : n + 4]
    if words[n] in ("front", "top", "back") and after[:1] == ["of"]:
        return bool({"photo", "picture", "image", "frame"} & set(after))
    return words[n] in _CUES and before not in ("his", "her", "its", "their")


def _has_noun(phrase: list[str], phrases: list[list[str]]) -> bool:
    """The first phrase of "looking at the dog" has none."""
    is_verb = len(phrase) == 1 and phrase[0].endswith("ing") and not mentions.mentions(phrase)
    return bool(phrase) and not (is_verb and sum(map(bool, phrases)) > 1)


def _side(boxes: np.ndarray) -> np.ndarray:
    return np.sqrt(geometry.area(boxes))
