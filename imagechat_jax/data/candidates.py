"""The distractors that a true reply is ranked against."""

import functools

import numpy as np

from imagechat_jax.data.corpus import Corpus

DISTRACTORS = 99


def distractor_rows(corpus: Corpus) -> np.ndarray:
    """Returns [N, 99] seeded rows of the same turn, about other photos and with distinct replies.

    A turn with too few is filled up from other turns, and a split with too few with -1.
    """
    # RandomState's stream is frozen, so scores stay comparable between releases.
    random = np.random.RandomState(0)
    group, everything = corpus.group, np.arange(len(corpus))
    distractors = np.full((len(corpus), DISTRACTORS), -1)

    def usable(row: int, drawn: np.ndarray) -> np.ndarray:
        drawn = drawn[(group[drawn] != group[row]) & (corpus.reply[drawn] != corpus.reply[row])]
        _, first = np.unique(corpus.reply[drawn], return_index=True)
        return drawn[np.sort(first)][:DISTRACTORS]

    for turn in np.unique(corpus.turn):
        pool = everything[corpus.turn == turn]
        for row in pool:
            found = usable(row, pool[random.randint(len(pool), size=2 * DISTRACTORS)])
            if len(found) < DISTRACTORS:
                # A draw nearly always does. Going through every row for each would be quadratic.
                others = random.randint(len(corpus), size=4 * DISTRACTORS)
                found = usable(row, np.concatenate([random.permutation(pool), others]))
            if len(found) < DISTRACTORS:
                drawn = [random.permutation(pool), random.permutation(everything)]
                found = usable(row, np.concatenate(drawn))
            distractors[row, : len(found)] = found
    return distractors


def choices(corpus: Corpus) -> list[np.ndarray]:
    """Returns each turn's text numbers: the true reply, then given or seeded distractors."""
    seeded = functools.cache(lambda: distractor_rows(corpus))
    found = []
    for row, true in enumerate(corpus.reply):
        given = corpus.candidates.row(row)
        if not len(distractors := given[given != true]):
            rows = seeded()[row]
            distractors = corpus.reply[rows[rows >= 0]]
        found.append(np.append(true, distractors))
    return found


def reference_choices(corpus: Corpus) -> tuple[np.ndarray, list[np.ndarray], list[int]]:
    """Returns the rows with `reference_candidates`, their texts, and how many first are right."""
    rows = np.flatnonzero(np.diff(corpus.reference_candidates.spans))
    found, counts = [], []
    for row in rows.tolist():
        right = np.append(corpus.reply[row], corpus.references.row(row))
        given = corpus.reference_candidates.row(row)
        found.append(np.append(right, given[~np.isin(given, right)]))
        counts.append(len(right))
    return rows, found, counts
