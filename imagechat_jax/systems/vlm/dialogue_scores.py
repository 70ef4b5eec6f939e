"""Scores on dialogues: of the model's own replies, and of its likelihood for people's."""

import logging
from collections.abc import Collection, Sequence

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.core import progress
from imagechat_jax.data import candidates
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import ranking
from imagechat_jax.systems.vlm.speaker import Decoding, Turn, ranking_scores
from imagechat_jax.systems.vlm.subject import Subject, perplexity
from imagechat_jax.training import evaluation, reply_scores
from imagechat_jax.training.dialogue_task import Turns, missing_photos
from imagechat_jax.training.task import EvalOptions, Scores

# `photo_ranking` ranks only the turns that have their photo, among the same candidates.
PARTS = ("replies", "perplexity", "ranking", "photo_ranking")

_PRIORS_AT_ONCE = 128

_log = logging.getLogger(__name__)


def evaluate(
    subject: Subject, split: str, data: ConfigDict, options: EvalOptions, parts: Collection[str]
) -> Scores:
    whole, digests = reply_scores.read_turns(split, data)
    judges = reply_scores.Judges(whole, options)
    turns, sample = judges.turns, options.sample(len(whole.corpus))
    how = Decoding.of(subject.model.config.decoding, options.decoding, bool(options.ranker))
    everything, has_photo = np.arange(len(sample)), turns.has_photo
    is_ranked = np.full(len(sample), "ranking" in parts) | (has_photo & ("photo_ranking" in parts))
    is_scored = is_ranked | ("replies" in parts or "perplexity" in parts)
    if not is_scored.any():
        raise UserError(f"None of these {split} turns has its photo. Use --parts=ranking.")
    work = _Work(subject, turns, digests, everything[is_scored])

    texts, true = whole.corpus.texts, turns.corpus.replies()
    every = candidates.choices(whole.corpus) if is_ranked.any() else []
    choices = {row: [texts[n] for n in every[sample[row]]] for row in everything[is_ranked]}
    wanted = {row: [text] for row, text in enumerate(true) if "perplexity" in parts} | choices
    likelihoods = work.log_likelihoods(wanted)
    ranks = np.zeros(len(sample), int)
    priors = work.priors([text for row in choices.values() for text in row])
    for row, rivals in choices.items():
        found = ranking_scores(likelihoods[row], np.array([priors[text] for text in rivals]))
        ranks[row] = ranking.rank_of_true_reply([found])[0]
        options.keep([reply_scores.ranking_record(turns, row, rivals, found)])
    if "perplexity" in parts:
        options.keep(
            reply_scores.turn_record(
                "perplexity", turns, row, scores={"loss": float(-own[0] / size)}
            )
            for row, own in likelihoods.items()
            for size in [subject.speaker.length(true[row])]
        )

    ours = None
    if "replies" in parts:
        written = work.replies(how)
        written = reply_scores.rank(options.ranker, turns, written) if options.ranker else written
        guesses = [next(iter(found), "") for found in written]
        if options.predictions:
            reply_scores.write_predictions(options.predictions, turns, guesses)
        ours = reply_scores.ReplyScores(judges, guesses)
        options.keep(ours.records())

    def scores(rows: np.ndarray) -> Scores:
        found: Scores = {"examples": len(rows := rows[is_scored[rows]])}
        if "perplexity" in parts:
            lengths = [subject.speaker.length(true[row]) for row in rows]
            found["ppl"] = perplexity([likelihoods[row][0] for row in rows], lengths)
        if len(rows) and is_ranked[rows].all():
            found |= ranking.recall_summary(ranks[rows], whole.corpus.group[sample[rows]])
        return found | (ours(rows) if ours else {})

    result = scores(everything) | {"turns": turns.by_turn(scores)}
    if has_photo.any() and not has_photo[is_scored].all():
        result["with_photo"] = scores(everything[has_photo])
    if choices:
        result["candidates"] = fewest = min(map(len, choices.values()))
        if fewest <= candidates.DISTRACTORS:
            _log.warning("Some turns have only %d candidates, so recall is too high.", fewest)
    if ours:
        constant = judges.constant_reply
        result |= {"baselines": judges.baselines(constant), "constant_reply": constant}
    used = [n for n in np.unique(turns.corpus.photo[is_scored]) if n >= 0]
    names, contents = [turns.corpus.photos[n] for n in used], [digests[n] for n in used]
    seen = evaluation.trained_on([subject.part], names, contents)
    return {**result, "missing_images": missing_photos(turns), "trained_on_images": seen}


class _Work:
    """The model's work on some `rows` of the turns."""

    def __init__(
        self, subject: Subject, turns: Turns, digests: Sequence[str], rows: np.ndarray
    ) -> None:
        self._subject, self._speaker, self._turns = subject, subject.speaker, turns
        self._digests = [*digests, ""]
        self._see = subject.photos([turns.inputs(row)[0] for row in rows])

    def replies(self, how: Decoding) -> list[list[str]]:
        def write(row: int) -> list[str]:
            return self._speaker.replies(self._turn(row), how, self._subject.cache)

        rows = progress.bar("Replying", range(len(self._turns.corpus)), unit=" turns")
        return [
            self._subject.once(["reply", repr(how), self._key(row)], write, row) for row in rows
        ]

    def log_likelihoods(self, texts: dict[int, list[str]]) -> dict[int, np.ndarray]:
        def score(row: int) -> list[float]:
            turn, cache = self._turn(row), self._subject.cache
            return self._speaker.log_likelihoods(turn, texts[row], cache).tolist()

        return {
            row: np.array(self._subject.once(["score", texts[row], self._key(row)], score, row))
            for row in progress.bar("Scoring replies", sorted(texts), unit=" turns", delay=1)
        }

    def priors(self, texts: Sequence[str]) -> dict[str, float]:
        distinct, found = list(dict.fromkeys(texts)), []
        with progress.bar("Scoring them without context", total=len(distinct), delay=1) as bar:
            for start in range(0, len(distinct), _PRIORS_AT_ONCE):
                some = distinct[start : start + _PRIORS_AT_ONCE]
                found += self._subject.once(
                    ["prior", some], lambda some: self._speaker.priors(some).tolist(), some
                )
                bar.update(len(some))
        return dict(zip(distinct, found, strict=True))

    def _turn(self, row: int) -> Turn:
        path, style, history = self._turns.inputs(row)
        return self._see(path), style, history

    def _key(self, row: int) -> list:
        return [self._digests[self._turns.corpus.photo[row]], *self._turns.inputs(row)[1:]]
