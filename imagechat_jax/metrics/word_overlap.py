"""The Image-Chat paper's information-retrieval baseline, as ParlAI computes it."""

import functools
import math
import re
import sys
from collections.abc import Mapping, Sequence

import numpy as np

_TOKEN = re.compile(r"\w+|[^\w\s]|\n")


def tokenise(text: str) -> list[str]:
    """ParlAI's word tokens in lower case. Each punctuation mark and newline is one."""
    return _TOKEN.findall(text.lower())


def overlap_scores(
    query: str, candidates: Sequence[str], counts: Mapping[str, int] | None = None
) -> np.ndarray:
    """Scores each candidate by the distinct tokens that it shares with the query.

    `counts` holds the frequency of `tokenise`'s tokens in training text, and makes common ones
    weigh less. The sum is divided by the fourth root of the product of the two lengths.
    """
    words = tokenise(query)
    counts = counts or {}
    weights = {word: 1 / (1 + math.log1p(counts.get(word, 0))) for word in words}
    asked = frozenset(weights)
    scores = np.zeros(len(candidates))
    for index, candidate in enumerate(candidates):
        offered = _distinct_tokens(candidate)
        if shared := asked.intersection(offered):
            # An exact sum keeps ties from depending on the order of a set.
            total = math.fsum(map(weights.__getitem__, shared))
            scores[index] = total / (len(offered) * len(words)) ** 0.25
    return scores


@functools.lru_cache(maxsize=2**17)
def _distinct_tokens(text: str) -> tuple[str, ...]:
    """Cached, as each reply of a split appears in about a hundred candidate lists."""
    return tuple(map(sys.intern, set(tokenise(text))))
