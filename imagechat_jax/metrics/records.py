"""What a system gave for one example, and the figures that follow from many such records."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from imagechat_jax.metrics import intervals

# These are not percentages.
UNBOUNDED = ("words", "cider_d")


@dataclasses.dataclass(frozen=True)
class Record:
    """One example, and one system's output for it.

    Attributes:
      part: What was scored, such as "replies" or "answers".
      photo: The photo's name in the data, or "".
      path: Its file, if it has one. It is not stored.
      context: What the system was told, oldest first. It is the same for every system.
      references: What people gave.
      scores: By measure. A list holds several observations, such as one for each object named.
      opener: The system's own turn before the context, if it had one.
      refusal: Why there is no output, if the system refused.
    """

    part: str
    photo: str
    path: str = ""
    style: str = ""
    turn: int = 0
    question_type: str = ""
    context: Sequence[str] = ()
    output: str = ""
    references: Sequence[str] = ()
    scores: Mapping[str, float | list[float]] = dataclasses.field(default_factory=dict)
    opener: str = ""
    refusal: str = ""

    def values(self, measure: str) -> list[float]:
        found = self.scores.get(measure, [])
        return found if isinstance(found, list) else [found]


def measures(records: Sequence[Record]) -> list[str]:
    """Returns the measures that have any observation."""
    return list(dict.fromkeys(name for r in records for name in r.scores if r.values(name)))


def groups(records: Sequence[Record]) -> np.ndarray:
    """Returns a number for each record. Those about one photo share theirs."""
    labels = [f"photo {r.photo}" if r.photo else str(n) for n, r in enumerate(records)]
    return np.unique(labels, return_inverse=True)[1]


def summary(records: Sequence[Record]) -> dict[str, Any]:
    """Returns each measure's mean, its `NAME_interval`, and as `NAME_count` what it is over."""
    found: dict[str, Any] = {"examples": len(records)}
    labels = groups(records)
    for name in measures(records):
        each = [record.values(name) for record in records]
        values, owners = np.concatenate(each), np.repeat(labels, list(map(len, each)))
        if name in UNBOUNDED:
            mean, interval = intervals.unbounded_interval(values, owners)
        else:
            mean, interval = intervals.mean_interval(values, owners)
        found |= {name: mean, f"{name}_interval": interval, f"{name}_count": len(values)}
    return found | {"refused": sum(bool(record.refusal) for record in records)}
