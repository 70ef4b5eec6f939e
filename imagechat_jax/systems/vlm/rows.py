"""Packing conversations into rows, where those about one photo share their common start.

A row is a forest in depth-first order, as `smolvlm.Rows` describes. Each token reads what it would
read in its own conversation, so sharing changes neither the loss nor the gradients.
"""

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

_WINDOW = 64  # A row is filled from among so many waiting trees.


class Talk(NamedTuple):
    """A conversation. Each token of photo number n has the id -1 - n."""

    ids: np.ndarray
    is_target: np.ndarray


# Conversations in order, each with the count of first tokens that it has from the one before.
_Tree = list[tuple[Talk, int]]


def pack(
    talks: Sequence[Talk], length: int, per_photo: int, share: bool = True
) -> dict[str, np.ndarray]:
    """Returns columns for talks of at most `length` tokens. Without `share`, each has its own row.

    Returns:
      ids, ends, positions: [R, length], as in `smolvlm.Rows`, with the talks' ids for photos.
      weights: [R, length], in how many conversations each token is a target.
      photos: [R, P], the row's photos in order, then -1.
      reads: [R], the tokens that its conversations would take unshared.
    """
    rows = (
        list(_filled(list(_trees(talks, length)), length)) if share else [[(t, 0)] for t in talks]
    )
    ids, ends, positions, weights = np.zeros((4, len(rows), length), np.int32)
    for number, row in enumerate(rows):
        places, used = np.zeros(0, int), 0
        for talk, shared in row:
            new = np.arange(used, used := used + len(talk.ids) - shared)
            places = np.concatenate([places[:shared], new])
            ids[number, places], positions[number, places] = talk.ids, np.arange(len(places))
            ends[number, places] = used
            weights[number, places] += talk.is_target
    shown = [-1 - row[row < 0][::per_photo] for row in ids]
    photos = np.full((len(rows), max([1, *map(len, shown)])), -1, np.int32)
    for number, found in enumerate(shown):
        photos[number, : len(found)] = found
    reads = np.array([sum(len(talk.ids) for talk, _ in row) for row in rows], np.int32)
    columns = {"ids": ids, "ends": ends, "positions": positions, "weights": weights}
    return {**columns, "photos": photos, "reads": reads}


def joined(parts: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Returns several of `pack`'s results end to end."""
    most = max(part["photos"].shape[1] for part in parts)

    def widened(photos: np.ndarray) -> np.ndarray:
        return np.pad(photos, ((0, 0), (0, most - photos.shape[1])), constant_values=-1)

    parts = [{**part, "photos": widened(part["photos"])} for part in parts]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _trees(talks: Iterable[Talk], length: int) -> Iterator[_Tree]:
    """Joins the conversations about each photo, in as few trees as fit a row."""
    groups = collections.defaultdict(list)
    for number, talk in enumerate(talks):
        shown = talk.ids[talk.ids < 0]
        groups[int(shown[0]) if len(shown) else number].append(talk)
    for group in groups.values():
        tree: _Tree = []
        size = 0
        for talk in sorted(group, key=lambda talk: talk.ids.tolist()):
            shared = _common_start(tree[-1][0].ids, talk.ids) if tree else 0
            if size + len(talk.ids) - shared > length:
                yield tree
                tree, size, shared = [], 0, 0
            tree.append((talk, shared))
            size += len(talk.ids) - shared
        yield tree


def _common_start(first: np.ndarray, second: np.ndarray) -> int:
    count = min(len(first), len(second))
    return int(np.cumprod(first[:count] == second[:count]).sum())


def _filled(trees: Sequence[_Tree], length: int) -> Iterator[_Tree]:
    """Gives each row the next tree, and those of the following ones that fill it best."""
    sizes = [sum(len(talk.ids) - shared for talk, shared in tree) for tree in trees]
    waiting = collections.deque(np.random.RandomState(0).permutation(len(trees)).tolist())
    while waiting:
        first, *others = (waiting.popleft() for _ in range(min(_WINDOW, len(waiting))))
        # Subset sums: bit n of totals[k] says that `first` and some of others[:k] take n tokens.
        totals = [1 << sizes[first]]
        for other in others:
            totals.append((totals[-1] | totals[-1] << sizes[other]) & ((2 << length) - 1))
        row, total = list(trees[first]), totals.pop().bit_length() - 1
        for other, without in zip(reversed(others), reversed(totals), strict=True):
            if without >> total & 1:
                waiting.appendleft(other)
            else:
                row += trees[other]
                total -= sizes[other]
        yield row
