"""Scoring and ranking generated replies."""

import functools
import itertools
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.core import outputs, progress, sharding
from imagechat_jax.data import candidates, photo_files, photos
from imagechat_jax.data import corpus as corpora
from imagechat_jax.data.corpus import Corpus
from imagechat_jax.data.dialogues import DialogueFolder
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import intervals, ranking
from imagechat_jax.metrics import replies as reply_metrics
from imagechat_jax.metrics.ranking import rank_of_true_reply, score_choices
from imagechat_jax.metrics.records import Record
from imagechat_jax.metrics.styles import StyleClassifier
from imagechat_jax.text.styles import Styles
from imagechat_jax.training.dialogue_task import Photos, Turns, apply_policy
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.task import EvalOptions, Scores, TrainedPart, Variables

_HISTORY_TURNS = 32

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


class Judges:
    """Scores replies to the requested turns of a split. Make it before minutes of generating."""

    def __init__(self, split: Turns, options: EvalOptions) -> None:
        judge, ranker = options.judge, options.ranker
        if ranker and not _is_dual_encoder(ranker):
            _scorer(ranker)
        parts = ranker.manifest["parts"].values() if ranker else ()
        if judge and any(part["sha256"] == judge.checksum for part in parts):
            raise UserError("A model that ranks the replies cannot judge them. Use another judge.")
        self.turns, self.keep = split.requested(options), options.keep
        self._whole = split.corpus
        self.relevance = Relevance(judge, split, options) if judge else None

    @functools.cached_property
    def constant_reply(self) -> str:
        return reply_metrics.best_constant_reply((self.train or self._whole).replies())

    def baselines(self, constant: str) -> Scores:
        """Returns the scores of one reply to everything, and what people's replies earn."""
        corpus, rows = self.turns.corpus, np.arange(len(self.turns.corpus))
        true = ReplyScores(self, corpus.replies()).judged(rows)
        dull = ReplyScores(self, [constant] * len(corpus))(rows)
        return {"constant reply": dull, **({"true replies": true} if true else {})}

    @functools.cached_property
    def train(self) -> Corpus | None:
        folder = DialogueFolder(self.turns.source)
        return corpora.load(folder, "train", 1) if "train" in folder.splits else None

    def styles(self, replies: Sequence[str]) -> np.ndarray:
        """Returns each reply's percentile for its turn's style, or NaN for an unknown style."""
        corpus, judge = self.turns.corpus, self._style_judge
        wanted = np.array([*corpus.styles, ""], object)[corpus.style]
        return np.array(
            [
                judge.percentile(text, style) if judge.knows(style) else np.nan
                for text, style in zip(replies, wanted, strict=True)
            ]
        )

    @functools.cached_property
    def _style_judge(self) -> "StyleJudge":
        return StyleJudge(self.train)


class StyleJudge:
    """Tells how well a text fits a named style, by people's replies in a train split."""

    def __init__(self, train: Corpus | None) -> None:
        self._known = known = Styles(()).extended(train.styles if train else ())
        if train and len(known.names) > 1:
            styled = train.take(train.style >= 0)
            labels = np.array([*map(known.index, train.styles)])[styled.style].tolist()
            self._classifier = StyleClassifier(styled.replies(), labels, len(known.names))

    def knows(self, style: str) -> bool:
        return len(self._known.names) > 1 and self._known.find(style) is not None

    def percentile(self, text: str, style: str) -> float:
        return self._classifier.percentile(text, self._known.index(style))


class ReplyScores:
    """Gives one system's scores on any subset of the turns."""

    def __init__(self, judges: Judges, guesses: Sequence[str]) -> None:
        self._turns, self._corpus, self._guesses = judges.turns, judges.turns.corpus, guesses
        self._ranks = judges.relevance.ranks(guesses) if judges.relevance else None
        self._styles = judges.styles(guesses)

    def __call__(self, rows: np.ndarray) -> Scores:
        references = [_references(self._corpus, row) for row in rows]
        overlap = reply_metrics.summary([self._guesses[row] for row in rows], references)
        return {**overlap, **self.judged(rows)}

    def records(self) -> Iterator[Record]:
        for row, guess in enumerate(self._guesses):
            people = _references(self._corpus, row)
            scores = {"f1": reply_metrics.f1(guess, people)}
            if self._ranks is not None:
                scores["relevance"] = 100.0 * float(self._ranks[row] == 1)
            if not np.isnan(self._styles[row]):
                scores["style"] = float(self._styles[row])
            scores |= {
                "rouge_l_recall": reply_metrics.rouge_l_recall(guess, people),
                "bleu4_sentence": reply_metrics.sentence_bleu4(guess, people),
                "words": len(guess.split()),
            }
            yield turn_record("replies", self._turns, row, output=guess, scores=scores)

    def judged(self, rows: np.ndarray) -> Scores:
        """Returns the scores that need no reference."""
        scores: Scores = {}
        group = self._corpus.group
        if self._ranks is not None:
            recall = ranking.recall_summary(self._ranks[rows], group[rows])
            scores |= {"relevance": recall["r@1"], "relevance_interval": recall["r@1_interval"]}
        if len(styled := rows[~np.isnan(self._styles[rows])]):
            mean, interval = intervals.mean_interval(self._styles[styled], group[styled])
            scores |= {"style": mean, "style_interval": interval}
        return scores


def score_all(judges: Judges, guesses: Sequence[str]) -> Scores:
    """Returns all the scores of a system that gives nothing but its replies."""
    ours = ReplyScores(judges, guesses)
    judges.keep(ours.records())

    def scores(rows: np.ndarray) -> Scores:
        return {"examples": len(rows), **ours(rows)}

    return {
        **scores(np.arange(len(guesses))),
        "turns": judges.turns.by_turn(scores),
        "baselines": judges.baselines(judges.constant_reply),
        "constant_reply": judges.constant_reply,
    }


def read_turns(split: str, data: ConfigDict) -> tuple[Turns, list[str]]:
    """Returns a split's turns, with their photos unread, and the digest of each photo."""
    folder = DialogueFolder(data.source, data.images)
    corpus = corpora.load(folder, split, _HISTORY_TURNS)
    paths = folder.find_photos(corpus.photos, split)
    digests = photo_files.sound_digests(paths)
    paths = [path if digest else None for path, digest in zip(paths, digests, strict=True)]
    unread = Photos(np.zeros((len(paths), 0)), np.array([*map(bool, paths)], bool))
    turns = Turns(corpus, unread, paths, data.source)
    return apply_policy(turns, data.missing_photos, f"{split} photos in {folder.path}"), digests


def turn_record(part: str, turns: Turns, row: int, **fields: Any) -> Record:
    corpus, (path, style, history) = turns.corpus, turns.inputs(row)
    photo = corpus.photos[corpus.photo[row]] if corpus.photo[row] >= 0 else ""
    fields |= {"context": history, "references": _references(corpus, row)}
    fields["dialogue"] = "" if photo else str(corpus.dialogue[row])
    return Record(part, photo, str(path or ""), style, int(corpus.turn[row]), **fields)


def ranking_record(turns: Turns, row: int, texts: Sequence[str], scores: np.ndarray) -> Record:
    """`texts` are the candidates, the true reply first. A tie counts against it here too."""
    rank = int(rank_of_true_reply([scores])[0])
    picked = texts[0] if rank == 1 else texts[1 + int(np.argmax(scores[1:]))]
    found = {"r@1": 100.0 * (rank == 1), "r@5": 100.0 * (rank <= 5), "rank": rank}
    return turn_record("ranking", turns, row, output=picked, scores=found)


def _references(corpus: Corpus, row: int) -> list[str]:
    return [corpus.texts[n] for n in (corpus.reply[row], *corpus.references.row(row))]


def rank(ranker: ModelFolder, turns: Turns, options: Sequence[Sequence[str]]) -> list[list[str]]:
    """Returns each turn's replies in the order that the ranker prefers."""
    if _is_dual_encoder(ranker):
        scores = _scores_at_once(ranker.only_part(), turns, options)
    else:
        score, scores = _scorer(ranker), []
        for row, texts in enumerate(progress.bar("Ranking", options, unit=" turns")):
            path, style, history = turns.inputs(row)
            scores.append(score(photos.open_photo(path) if path else None, style, history, texts))
    return [
        [texts[n] for n in np.argsort(-found, kind="stable")]
        for texts, found in zip(options, scores, strict=True)
    ]


def _is_dual_encoder(model: ModelFolder) -> bool:
    return issubclass(model.task_class, DualEncoder)


def _scorer(ranker: ModelFolder) -> Callable[..., np.ndarray]:
    if not hasattr(served := ranker.serve(), "score_candidates"):
        raise UserError(f"{ranker.name} cannot rank replies. Give a retrieval model, or a SmolVLM.")
    return served.score_candidates


def _scores_at_once(
    ranker: TrainedPart, turns: Turns, options: Sequence[Sequence[str]]
) -> list[np.ndarray]:
    task = as_dual_encoder(ranker, "The ranker")
    contexts = task.context_vectors(
        ranker.variables, task.with_photo_features(turns.corpus, turns.paths)
    )
    vectors = task.reply_vectors(ranker.variables, [*itertools.chain(*options), ""])
    groups = np.split(vectors, np.cumsum([len(texts) for texts in options]))
    return [group @ context for group, context in zip(groups, contexts, strict=False)]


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
