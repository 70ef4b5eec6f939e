"""Written lines for a model to fit to its photo and its talk, as in Retrieve and Refine.

A small model sees well and writes a style badly. With a draft it has only to edit.
"""

import collections
import csv
import functools
import random
import re
from collections.abc import Sequence

from imagechat_jax.core import storage
from imagechat_jax.core.manifest import STARTERS
from imagechat_jax.text import english, styles

# Each style has an opener for each.
SUBJECTS = (
    *("person", "people", "child", "dog", "cat", "animal", "food", "street", "building"),
    *("room", "land", "water", "plants", "vehicle", "sport", "sky", "object", "performance"),
)
ANYTHING = "anything"

_OF_ASKING = re.compile(r"\?|\b(ask|answer|question|inquir|know)", re.IGNORECASE)
_STYLES = styles.Styles(styles.STANDARD)


def has(style: str) -> bool:
    return _STYLES.find(style) is not None


def opener(style: str, subject: str) -> str:
    return _lines("replies.tsv", "subject")[_STYLES.find(style), subject][0]


def aside(style: str, history: Sequence[str], skip: int = 0) -> str:
    """Returns a line to follow the response to the last message, or "" once all have been used.

    Sympathetic has none, since it also answers sad news.
    """
    *earlier, kind = (_kind(message) for message in history[::-2][::-1])
    lines, used = _lines("asides.tsv", "after")[_STYLES.find(style), kind], earlier.count(kind)
    if used >= len(lines):
        return ""
    # Another talk starts at another line.
    return lines[(int(storage.digest(history[0]), 16) + used + skip) % len(lines)]


def for_a_story(style: str, seed: int) -> list[str]:
    """Returns the asides that have nothing to do with questions, shuffled."""
    lines = _lines("asides.tsv", "after")[_STYLES.find(style), "answer"]
    told = [line for line in lines if not _OF_ASKING.search(line)]
    return random.Random(seed).sample(told, len(told))


def _kind(message: str) -> str:
    return "answer" if english.requests(message) else "remark"


@functools.cache
def _lines(name: str, column: str) -> dict[tuple[int | None, str], list[str]]:
    found = collections.defaultdict(list)
    with (STARTERS / name).open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            found[_STYLES.find(row["style"]), row[column]].append(row["text"])
    return found
