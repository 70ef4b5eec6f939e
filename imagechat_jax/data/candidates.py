"""The wrong answers that a true reply is ranked against."""

import functools

import numpy as np

from imagechat_jax.data.corpus import Corpus

RIVALS = 99


def rival_rows(corpus: Corpus) -> np.ndarray:
    """Returns [N, 99] seeded rows of the same turn, about other photos and with distinct replies.

    A turn with too few is filled up from other turns, and a split with too few with -1.
    """
    # RandomState's stream is frozen, so scores stay comparable between releases.
    random = np.random.RandomState(0)
    group, everything = corpus.group, np.arange(len(corpus))
    rivals = np.full((len(corpus), RIVALS), -1)

    def usable(row: int, drawn: np.ndarray) -> np.ndarray:
        drawn = drawn[(group[drawn] != group[row]) & (corpus.reply[drawn] != corpus.reply[row])]
        _, first = np.unique(corpus.reply[drawn], return_index=True)
        return drawn[np.sort(first)][:RIVALS]

    for turn in np.unique(corpus.turn):
        pool = everything[corpus.turn == turn]
        for row in pool:
            found = usable(row, pool[random.randint(len(pool), size=2 * RIVALS)])
            if len(found) < RIVALS:
                # A draw nearly always does. Going through every row for each would be quadratic.
                others = random.randint(len(corpus), size=4 * RIVALS)
                found = usable(row, np.concatenate([random.permutation(pool), others]))
            if len(found) < RIVALS:
                drawn = [random.permutation(pool), random.permutation(everything)]
                found = usable(row, np.concatenate(drawn))
            rivals[row, : len(found)] = found
    return rivals


def choices(corpus: Corpus) -> list[np.ndarray]:
    """Returns each turn's text numbers: the true reply, then the file's rivals or seeded ones."""
    seeded = functools.cache(lambda: rival_rows(corpus))
    found = []
    for row, true in enumerate(corpus.reply):
        given = corpus.candidates.row(row)
        if not len(rivals := given[given != true]):
            rows = seeded()[row]
            rivals = corpus.reply[rows[rows >= 0]]
        found.append(np.append(true, rivals))
    return found
