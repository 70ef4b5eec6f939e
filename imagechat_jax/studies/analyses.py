"""From responses to a report's tables: `scores` of each system, and `comparisons` of two."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from imagechat_jax.studies import statistics
from imagechat_jax.studies.layouts import REFERENCE
from imagechat_jax.studies.responses import Response, grouped

Rows = Sequence[Response]
Table = dict[str, Any]
Analysis = Callable[[Rows], Table]


def pairwise(rows: Rows) -> Table:
    """Each system against the reference, for each turn and over all."""
    scores, comparisons = [], []
    for system, own in _by_system(rows).items():
        turns = sorted(grouped(own, lambda row: row.turn).items())
        for measure, some in [*((f"turn {n}", some) for n, some in turns), ("all turns", own)]:
            scores.append(_score(system, measure, some, statistics.share))
            margins = 2 * _values(some) - 1
            comparisons.append(_comparison(system, REFERENCE, measure, margins, some))
    first, _ = statistics.share([row.picked == 1 for row in rows], _photos(rows))
    tables = {"scores": scores, "comparisons": comparisons, "picked_first": first}
    return {"unit": "wins against the reference (%)", "range": [0, 100], **tables}


def shares(rows: Rows) -> Table:
    """The share of yes answers. Systems are rated by different people, so tests are unpaired."""
    rows = [*rows, *_combined(rows, "both", min)]
    scores, comparisons = [], []
    for measure, asked in grouped(rows, lambda row: row.measure).items():
        systems = _by_system(asked)
        scores += [_score(name, measure, own, statistics.share) for name, own in systems.items()]
        for one, other in itertools.combinations(systems, 2):
            counts = [np.bincount(_values(systems[x]) == 1, minlength=2) for x in (one, other)]
            names = {"system": one, "against": other, "measure": measure}
            comparisons.append(names | statistics.independence(counts))
    return {"unit": "yes (%)", "range": [0, 100], "scores": scores, "comparisons": comparisons}


def scales(rows: Rows) -> Table:
    """Mean ratings. Each screen shows every system, so comparisons are paired."""
    rows = [row for row in rows if row.system]  # A rater's own choice rates nothing.
    if not rows:
        return {"scores": [], "comparisons": []}
    top = len(rows[0].options)
    overall = list(_combined(rows, "overall", np.mean))
    systems = _by_system(overall or rows)
    screens = {name: {row.screen: row for row in own} for name, own in systems.items()}
    by_screen = grouped(overall or rows, lambda row: row.screen)
    best = {screen: _values(shown).max() for screen, shown in by_screen.items()}
    scores = []
    for measure, asked in grouped([*rows, *overall], lambda row: row.measure).items():
        for name, own in _by_system(asked).items():
            score = _score(name, measure, own, functools.partial(statistics.mean, top=top))
            score["sd"] = float(_values(own).std(ddof=1)) if len(own) > 1 else None
            if own == systems[name]:
                score["best"] = 100 * float(np.mean([x.value == best[x.screen] for x in own]))
                score |= _of_reference(own, screens.get(REFERENCE), top)
            scores.append(score)
    comparisons = []
    for one, other in itertools.combinations(systems, 2):
        # Beside a reference, the question is how near each system comes to it.
        shared = [row for row in systems[one] if row.screen in screens[other]]
        if shared and (other == REFERENCE or REFERENCE not in systems):
            margins = _values(shared) - _values([screens[other][row.screen] for row in shared])
            comparisons.append(_comparison(one, other, shared[0].measure, margins, shared))
    return {"unit": "mean rating", "range": [1, top], "scores": scores, "comparisons": comparisons}


def collected(rows: Rows) -> Table:
    """What a collection holds, as in the narratives paper's Tables 14 and 18."""
    texts = collections.Counter(str(row.value).casefold() for row in rows)
    words = [len(str(row.value).split()) for row in rows]
    return {
        "texts": len(rows),
        "distinct_texts": len(texts),
        "commonest": [text for text, count in texts.most_common(10) if count > 1],
        "words": {"min": min(words), "mean": float(np.mean(words)), "max": max(words)},
        "lengths": np.bincount(words).tolist(),
        "splits": dict(collections.Counter(row.split for row in rows)),
    }


def _score(system: str, measure: str, rows: Rows, estimate: Callable[..., Any]) -> Table:
    score, interval = estimate(_values(rows), _photos(rows))
    # The history holds a rater's choice, so only those who read the same text are compared.
    alike = grouped(rows, lambda row: (row.item, row.history)).values()
    categories = len(rows[0].options)
    ratings = ([row.value for row in same] for same in alike)
    agreement = statistics.bennett_s(ratings, categories) if categories else None
    return {
        "system": system,
        "measure": measure,
        "ratings": len(rows),
        "score": score,
        "interval": interval,
        "agreement": agreement,
        "agreement_band": None if agreement is None else statistics.band(agreement),
    }


def _comparison(one: str, other: str, measure: str, margins: np.ndarray, rows: Rows) -> Table:
    decided = margins != 0
    rate, interval = None, None
    if decided.any():
        rate, interval = statistics.share(margins[decided] > 0, _photos(rows)[decided])
    counts = (int(found.sum()) for found in (margins > 0, ~decided, margins < 0))
    names = {"system": one, "against": other, "measure": measure}
    return {**names, "win_rate": rate, "interval": interval, **statistics.contest(*counts)}


def _of_reference(rows: Rows, references: dict[int, Response] | None, top: int) -> Table:
    if not references or rows[0].system == REFERENCE:
        return {}
    theirs = _values([references[row.screen] for row in rows])
    ratio, interval = statistics.ratio(_values(rows), theirs, _photos(rows), top)
    return {"of_reference": ratio, "of_reference_interval": interval}


def _combined(rows: Rows, measure: str, combine: Callable[..., Any]) -> Iterator[Response]:
    """Yields one more response for each text that has several measures. It has no options."""
    for own in grouped(rows, lambda row: (row.screen, row.system)).values():
        if len(own) > 1:
            value = combine([row.value for row in own])
            yield dataclasses.replace(own[0], measure=measure, value=value, options=())


def _by_system(rows: Rows) -> dict[str, list[Response]]:
    groups = grouped(rows, lambda row: row.system)
    return {name: groups[name] for name in sorted(groups, key=lambda x: (x == REFERENCE, x))}


def _values(rows: Rows) -> np.ndarray:
    return np.array([row.value for row in rows], float)


def _photos(rows: Rows) -> np.ndarray:
    return np.array([row.photo for row in rows])
