"""The official VQA accuracy, broken down, and how far the answers' probabilities can be trusted."""

import collections
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from imagechat_jax.data.records import Record
from imagechat_jax.metrics import vqa
from imagechat_jax.systems.narrative.tasks.scoring import mean_score
from imagechat_jax.training.task import Scores

_BINS = 10


def accuracies(answers: Sequence[str], records: Sequence[Record]) -> np.ndarray:
    return np.array([vqa.accuracy(a, r["answers"]) for a, r in zip(answers, records, strict=True)])


def report(
    records: Sequence[Record],
    answers: Sequence[str],
    confidence: np.ndarray,
    baselines: Mapping[str, Sequence[str]],
    threshold: float,
) -> Scores:
    """Scores the first kind of data present. Any other goes under `natural_questions`."""
    kinds, types, photos = (
        np.array([record[name] for record in records]) for name in ("kind", "answer_type", "photo")
    )
    main = kinds == kinds[0]

    def scorer(given: Sequence[str]) -> Callable[[np.ndarray], Scores]:
        earned = accuracies(given, records)
        exact = accuracies(given, [{"answers": [record["answer"]]} for record in records])
        return lambda rows: {
            "examples": int(rows.sum()),
            **mean_score("accuracy", earned[rows], photos[rows]),
            **mean_score("exact_match", exact[rows], photos[rows]),
        }

    ours, earned = scorer(answers), accuracies(answers, records)
    scores = {
        **ours(main),
        "calibration_error": calibration_error(confidence[main], earned[main]),
        "answer_type": {str(name): ours(main & (types == name)) for name in np.unique(types[main])},
        "baselines": {name: scorer(given)(main) for name, given in baselines.items()},
        "top_probability": {},
    }
    if not main.all():
        scores["natural_questions"] = ours(~main)
    eligible = main & (types != "yes/no")
    for side, rows in {"open": confidence < threshold, "closed": confidence >= threshold}.items():
        if (rows := rows & eligible).any():
            share = {"share": 100 * float(rows.sum() / eligible.sum())}
            agreement = _agreement([records[row] for row in np.flatnonzero(rows).tolist()])
            scores["top_probability"][side] = ours(rows) | share | agreement
    return scores


def calibration_error(confidence: np.ndarray, earned: np.ndarray) -> float:
    """Expected calibration error, over ten bins of equal width."""
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return 100 * float(np.abs(np.bincount(bins, confidence - earned)).sum() / len(bins))


def _agreement(records: Sequence[Record]) -> Scores:
    """The share of people who gave the commonest answer, where several were asked."""
    several = [record["answers"] for record in records if len(record["answers"]) > 1]
    tops = [max(collections.Counter(map(vqa.normalise, a)).values()) / len(a) for a in several]
    return mean_score("human_agreement", tops) if tops else {}
