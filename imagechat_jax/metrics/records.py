"""What a system gave for one example, and the figures that follow from many such records."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from imagechat_jax.metrics import intervals

UNBOUNDED = ("words", "cider_d", "rank", "loss")  # All other measures run from 0 to 100.
LOWER_IS_BETTER = ("names_absent", "rank", "loss")


@dataclasses.dataclass(frozen=True)
class Record:
    """One example, and one system's output for it.

    Attributes:
      part: What was scored, such as "replies" or "answers".
      photo: The photo's name in the data, or "".
      path: Its file, if it has one. It is not stored.
      style, turn, question_type: What the report slices by.
      context: What the system was told, oldest first. It is the same for every system.
      output: What it gave.
      references: What people gave.
      scores: Percentages, the weightiest first. A list holds several observations of a measure.
      opener: The system's own turn before the context, if it had one.
      refusal: Why there is no output, if the system refused.
      boxes, true_boxes: The system's and people's, as shares of the photo's width and height.
      dialogue: A label shared by the turns of a dialogue that has no photo.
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
    boxes: Sequence[Sequence[float]] = ()
    true_boxes: Sequence[Sequence[float]] = ()
    dialogue: str = ""

    def values(self, measure: str) -> list[float]:
        """Returns the observations of a measure, which may be none."""
        found = self.scores.get(measure, [])
        return found if isinstance(found, list) else [found]


def by_part(records: Sequence[Record]) -> dict[str, list[Record]]:
    found: dict[str, list[Record]] = {}
    for record in records:
        found.setdefault(record.part, []).append(record)
    return found


def measures(records: Sequence[Record]) -> list[str]:
    """Returns the measures that have any observation."""
    names = dict.fromkeys(name for record in records for name in record.scores)
    return [name for name in names if any(record.values(name) for record in records)]


def groups(records: Sequence[Record]) -> np.ndarray:
    """Returns a number for each record. Those of one photo or dialogue share theirs."""
    labels = [
        repr((r.photo, r.dialogue) if r.photo or r.dialogue else n) for n, r in enumerate(records)
    ]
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
