"""Which of a photo's things a person's interests mean."""

import functools
from collections.abc import Sequence

import numpy as np

from imagechat_jax.systems.vlm import mentions
from imagechat_jax.systems.vlm.regions import Detector, Scan, Thing
from imagechat_jax.systems.vlm.thing_names import GROUP_OF, KIND_OF, NAMES

_PROMPT = "a photo of {}"
_SURE = 0.6  # The least score of a thing: wanting to see it must not put it there.
_RELATED = 0.42  # The least similarity, which passes 4% of a list of unrelated pairs.
_GROUPS = sorted(set(GROUP_OF.values()))
# Whoever likes one of these will look at the others.
_AKIN = ({"car", "taxi", "van", "truck"}, {"skis", "snowboard"}, {"tree", "forest"})


def interesting(detector: Detector, scan: Scan, topics: Sequence[str]) -> list[Thing]:
    """Returns the photo's things that the topics mean: the first topic's first, best first."""
    things = detector.things(scan, least=_SURE) if topics else []
    found: list[Thing] = []
    for topic in topics if things else ():
        fit = meanings(detector, topic)
        meant = [thing for thing in things if thing.name in fit and thing not in found]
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
    return {
        name: float(similarity)
        for name, similarity in zip(NAMES, similarities, strict=True)
        if similarity >= _RELATED and name != "person"
    }


@functools.lru_cache(maxsize=1)
def _senses(detector: Detector) -> tuple[np.ndarray, np.ndarray]:
    """Returns what all names' vectors share, and the rest of each, drawn towards its group's."""
    centre = detector.vocabulary.mean(axis=0)
    groups = _unit(detector.encode(_GROUPS, _PROMPT) - centre)
    own_groups = groups[[_GROUPS.index(GROUP_OF[name]) for name in NAMES]]
    return centre, _unit(_unit(detector.vocabulary - centre) + 0.5 * own_groups)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
