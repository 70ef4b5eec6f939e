"""Which of a photo's things a person's interests mean."""

import functools
from collections.abc import Sequence

import numpy as np

from imagechat_jax.systems.vlm import mentions
from imagechat_jax.systems.vlm.regions import LIKELY, Detector, Scan, Thing
from imagechat_jax.systems.vlm.thing_names import GROUP_OF, KIND_OF, NAMES

_PROMPT = "a photo of {}"
# The similarity of a topic and a name must reach the first. Below the second, it must also be
# within the margin of the topic's closest name, or tennis would mean a baseball bat.
_LEAST, _ENOUGH, _MARGIN = 0.34, 0.52, 0.2
_VAGUE = ["something", "it", "this", "2", "fun"]
_GROUPS = sorted(set(GROUP_OF.values()))
# Whoever likes one of these will look at the others.
_AKIN = ({"car", "taxi", "van", "truck"}, {"skis", "snowboard"}, {"tree", "forest"})


def interesting(
    detector: Detector, scan: Scan, topics: Sequence[str], least: float = LIKELY
) -> list[Thing]:
    """Returns the photo's things that the topics mean: the first topic's first, best first.

    A topic never adds to a thing's score, so wanting to see a thing cannot put it there. A caller
    that checks the things by other means may lower `least`.
    """
    found: list[Thing] = []
    for topic in topics:
        fit = meanings(detector, topic)
        meant = [thing for thing in detector.things(scan, least, among=fit) if thing not in found]
        found += sorted(meant, key=lambda thing: -fit[thing.name] * thing.score)
    return found


def meanings(detector: Detector, topic: str) -> dict[str, float]:
    """Returns the names that a topic means, each with how well it fits, up to 1."""
    words = mentions.split(topic)
    named = mentions.named_in(topic) - ({"person"} if len(words) > 1 else set())
    if named:  # Similarity would give a dog to whoever likes cats.
        akin = mentions.with_kinds(named).union(*(group for group in _AKIN if group & named))
        exact = (name for name in NAMES if {name, KIND_OF.get(name)} & named)
        return dict.fromkeys(akin, 0.5) | dict.fromkeys(exact, 1.0)
    if members := [name for name in NAMES if GROUP_OF[name] == " ".join(words).removesuffix("s")]:
        return dict.fromkeys(members, 1.0)
    centre, senses = _senses(detector)
    similarities = senses @ _unit(detector.encode([" ".join(words)], _PROMPT)[0] - centre)
    least = np.clip(similarities.max() - _MARGIN, _LEAST, _ENOUGH)
    return {
        name: float(similarity)
        for name, similarity in zip(NAMES, similarities, strict=True)
        if similarity >= least and name != "person"
    }


@functools.lru_cache(maxsize=1)
def _senses(detector: Detector) -> tuple[np.ndarray, np.ndarray]:
    """Returns what all names' vectors share, and the rest of each, drawn towards its group's."""
    centre = detector.vocabulary.mean(axis=0)
    groups = _unit(detector.encode(_GROUPS, _PROMPT) - centre)
    own_groups = groups[[_GROUPS.index(GROUP_OF[name]) for name in NAMES]]
    senses = _unit(_unit(detector.vocabulary - centre) + 0.5 * own_groups)
    # Words that show nothing all lie near "painting" and "poster", so their direction is removed.
    vague = _unit(detector.encode(_VAGUE, _PROMPT).mean(axis=0) - centre)
    return centre, senses - np.outer(senses @ vague, vague)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
