"""A cache of array rows, each filed under the content that made it."""

import collections
import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from imagechat_jax import caches, sharding, storage
from imagechat_jax.errors import UserError

_KEYS, _ROWS = "keys.json", "rows.npy"


class RowStore:
    """Rows kept in chunks. A chunk is checked when one of its keys is first asked for."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._places: dict[str, tuple[Path, int]] = {}
        self._is_sound: dict[Path, bool] = {}
        for path in sorted(folder.glob(f"[!.]*/{_KEYS}")):
            with contextlib.suppress(UserError, TypeError):  # Its rows are computed again.
                self._register(path.parent, storage.read_json(path))

    def __contains__(self, key: str) -> bool:
        if key not in self._places:
            return False
        if (chunk := self._places[key][0]) not in self._is_sound:
            self._is_sound[chunk] = caches.keep_if_sound(chunk)
        return self._is_sound[chunk]

    def add(self, keys: Sequence[str], rows: np.ndarray) -> None:
        def write(folder: Path) -> None:
            np.save(folder / _ROWS, rows)
            storage.write_json(folder / _KEYS, keys, indent=None)

        chunk = caches.folder(self._folder / storage.digest(keys), write)
        self._is_sound[chunk] = True
        self._register(chunk, keys)

    def gather(self, keys: Sequence[str | None]) -> np.ndarray:
        """Returns one memory-mapped array of the keys' rows, with zeros for None.

        Each key must have been added, or found with `in`.
        """

        def rows() -> Iterator[tuple[int, np.ndarray]]:
            moves = collections.defaultdict(list)
            for target, key in enumerate(keys):
                if key is not None:
                    chunk, row = self._places[key]
                    moves[chunk].append((target, row))
            for chunk, pairs in moves.items():
                stored = np.asarray(np.load(chunk / _ROWS, mmap_mode="r"))
                yield from ((target, stored[row]) for target, row in pairs)

        path = self._folder / "gathered" / storage.digest(keys)
        return caches.mapped(path, lambda file: storage.write_rows(file, len(keys), rows()))

    def _register(self, chunk: Path, keys: Sequence[str]) -> None:
        self._places.update({key: (chunk, row) for row, key in enumerate(keys)})


def agreed_array(stage: str, key: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    """Like `caches.array`, for a `make` that all hosts must run if any host does."""
    is_cached = caches.keep_if_sound(storage.cache_dir(stage) / key)
    if not sharding.any_host(np.array([not is_cached]))[0]:
        return caches.array(stage, key, make)
    made = make()
    return caches.array(stage, key, lambda: made)
