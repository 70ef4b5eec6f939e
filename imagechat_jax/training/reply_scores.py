"""Scoring and ranking generated replies."""

import itertools
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from imagechat_jax.core import outputs, sharding
from imagechat_jax.data import candidates
from imagechat_jax.data.corpus import Corpus
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import ranking
from imagechat_jax.metrics import replies as reply_metrics
from imagechat_jax.metrics.ranking import rank_of_true_reply, score_choices
from imagechat_jax.training.dialogue_task import Turns
from imagechat_jax.training.task import EvalOptions, Scores, TrainedPart, Variables

_log = logging.getLogger(__name__)


@runtime_checkable
class DualEncoder(Protocol):
    """A task whose score for a reply is the dot product of two vectors, as in retrieval."""

    def with_photo_features(self, corpus: Corpus, paths: Sequence[Path | None]) -> Turns: ...

    def context_vectors(self, variables: Variables, turns: Turns) -> np.ndarray: ...

    def reply_vectors(self, variables: Variables, texts: Sequence[str]) -> np.ndarray: ...


def as_dual_encoder(model: TrainedPart, role: str) -> DualEncoder:
    if not isinstance(model.task, DualEncoder):
        raise UserError(f"{role} must be a retrieval model, and this is {model.task.config.task}.")
    return model.task


class Relevance:
    """Asks a retrieval model which of 100 contexts a reply was written for.

    A dull reply suits every context alike, so it scores chance whatever its word overlap.
    """

    def __init__(self, judge: TrainedPart, split: Turns, options: EvalOptions) -> None:
        self._task, self._variables = as_dual_encoder(judge, "The judge"), judge.variables
        seen = self._task.with_photo_features(split.corpus, split.paths)
        self._contexts = self._task.context_vectors(self._variables, seen)
        rows = options.sample(len(split.corpus))
        padded = np.column_stack([rows, candidates.distractor_rows(split.corpus)[rows]])
        self._choices = [row[row >= 0] for row in padded]
        if (fewest := min(map(len, self._choices))) <= candidates.DISTRACTORS:
            _log.warning("This split gives relevance only %d contexts to rank, not 100.", fewest)

    def ranks(self, replies: Sequence[str]) -> np.ndarray:
        texts, places = np.unique(np.array(replies, object), return_inverse=True)
        vectors = self._task.reply_vectors(self._variables, list(texts))[places]
        return rank_of_true_reply(score_choices(vectors, self._contexts, self._choices))


class ReplyScores:
    """Gives one system's scores on any subset of the turns."""

    def __init__(self, turns: Turns, guesses: Sequence[str], relevance: Relevance | None) -> None:
        self._corpus, self._guesses = turns.corpus, guesses
        self._ranks = relevance.ranks(guesses) if relevance else None

    def __call__(self, rows: np.ndarray) -> Scores:
        corpus = self._corpus
        references = [
            [corpus.texts[n] for n in (corpus.reply[row], *corpus.references.row(row))]
            for row in rows
        ]
        overlap = reply_metrics.summary([self._guesses[row] for row in rows], references)
        return {**overlap, **self.relevance(rows)}

    def relevance(self, rows: np.ndarray) -> Scores:
        if self._ranks is None:
            return {}
        recall = ranking.recall_summary(self._ranks[rows], self._corpus.group[rows])
        return {"relevance": recall["r@1"], "relevance_interval": recall["r@1_interval"]}


def rank(ranker: TrainedPart, turns: Turns, options: Sequence[Sequence[str]]) -> list[list[str]]:
    """Returns each turn's replies in the order that a retrieval model prefers."""
    task = as_dual_encoder(ranker, "The ranker")
    contexts = task.context_vectors(
        ranker.variables, task.with_photo_features(turns.corpus, turns.paths)
    )
    vectors = task.reply_vectors(ranker.variables, [*itertools.chain(*options), ""])
    groups = np.split(vectors, np.cumsum([len(texts) for texts in options]))
    return [
        [texts[n] for n in np.argsort(-(group @ context), kind="stable")]
        for texts, group, context in zip(options, groups, contexts, strict=False)
    ]


def write_predictions(path: str, turns: Turns, guesses: Sequence[str]) -> None:
    """Writes JSON Lines: each turn's inputs, the true reply and the generated one."""
    if not sharding.is_lead():
        return
    corpus = turns.corpus
    lines = []
    for row, guess in enumerate(guesses):
        photo, style = corpus.photo[row], corpus.style[row]
        record = {
            "image": corpus.photos[photo] if photo >= 0 else None,
            "style": corpus.styles[style] if style >= 0 else None,
            "history": [corpus.texts[n] for n in corpus.history[row] if n >= 0],
            "true_reply": corpus.texts[corpus.reply[row]],
            "reply": guess,
        }
        lines.append(json.dumps(record) + "\n")
    outputs.write_file(Path(path), "predictions", "".join(lines).encode())
