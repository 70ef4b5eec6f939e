"""A retrieval model's scores, each the dot product of a turn's vector with a reply's.

`chat` joins the vectors, so that one product searches an index. `evaluate` multiplies the same
vectors for each turn's own choices.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from imagechat_jax.metrics import ranking
from imagechat_jax.training.dialogue_task import Turns
from imagechat_jax.training.task import Variables

# For each turn, the numbers of its candidates among the corpus's texts, the true reply first.
Choices = Sequence[np.ndarray]


class Scorer(NamedTuple):
    """The two sides of one or more scores. Each side gives an array of vectors for each score."""

    contexts: Callable[[Variables, Turns], list[np.ndarray]]
    replies: Callable[[Variables, Sequence[str]], list[np.ndarray]]
    needs_photo: bool = False  # It scores 0 without one, so those turns' replies need no encoding.


def unweighted(
    scorers: Sequence[Scorer], variables: Variables, turns: Turns, choices: Choices
) -> list[np.ndarray]:
    """Returns [C, scores] for each turn: every score of each of its candidates."""
    columns = []
    for scorer in scorers:
        rows = np.flatnonzero(turns.has_photo | (not scorer.needs_photo)).tolist()
        if not rows:
            continue
        used = np.unique(np.concatenate([choices[row] for row in rows]))
        places = [np.searchsorted(used, choices[row]) for row in rows]
        contexts = scorer.contexts(variables, turns)
        replies = scorer.replies(variables, [turns.corpus.texts[n] for n in used])
        for context, reply in zip(contexts, replies, strict=True):
            column = [np.zeros(len(texts), np.float32) for texts in choices]
            found = ranking.score_choices(context[rows], reply, places)
            for row, scores in zip(rows, found, strict=True):
                column[row] = scores
            columns.append(column)
    return [np.stack(scores, axis=1) for scores in zip(*columns, strict=True)]


def weighted(parts: Sequence[np.ndarray], weights: np.ndarray) -> list[np.ndarray]:
    """Returns the weighted sum of each turn's [C, scores]. Further weights are ignored."""
    return [(scores * weights[: scores.shape[1]]).sum(axis=1) for scores in parts]
