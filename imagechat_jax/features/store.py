"""A cache of array rows, each filed under the content that made it."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from imagechat_jax import sharding, storage
from imagechat_jax.errors import UserError


class RowStore:
    """Rows kept in chunk files. A chunk counts once its list of keys is written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._places: dict[str, tuple[Path, int]] = {}
        for path in sorted(folder.glob("[!.]*.json")):
            if storage.is_whole_array(path.with_suffix(".npy")):
                with contextlib.suppress(UserError):  # A cut chunk's rows are computed again.
                    self._register(path, storage.read_json(path))

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def add(self, keys: Sequence[str], rows: np.ndarray) -> None:
        path = self._folder / f"{storage.digest(keys)}.json"
        with storage.atomic(path.with_suffix(".npy")) as scratch:
            np.save(scratch, rows)
        storage.write_json(path, keys, indent=None)
        self._register(path, keys)

    def gather(self, keys: Sequence[str | None]) -> np.ndarray:
        """Returns one memory-mapped array of the keys' rows, with zeros for None."""
        path = self._folder / "gathered" / f"{storage.digest(keys)}.npy"
        if not storage.is_whole_array(path):
            moves: dict[Path, list[tuple[int, int]]] = {}
            for target, key in enumerate(keys):
                if key is not None:
                    chunk, row = self._places[key]
                    moves.setdefault(chunk, []).append((target, row))
            sample = np.load(next(iter(moves)), mmap_mode="r")
            with storage.atomic(path) as scratch:
                shape = (len(keys), *sample.shape[1:])
                start = np.lib.format.open_memmap(scratch, "w+", sample.dtype, shape).offset
                # Not through the map, where a full disk would kill the process with SIGBUS.
                with scratch.open("r+b") as file:
                    for chunk, pairs in moves.items():
                        rows = np.asarray(np.load(chunk, mmap_mode="r"))
                        for target, row in pairs:
                            file.seek(start + target * rows[row].nbytes)
                            file.write(rows[row].tobytes())
        return np.asarray(np.load(path, mmap_mode="r"))

    def _register(self, path: Path, keys: Sequence[str]) -> None:
        chunk = path.with_suffix(".npy")
        self._places.update({key: (chunk, row) for row, key in enumerate(keys)})


def agreed_array(stage: str, key: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    """Like `storage.cached_array`, for a `make` that all hosts must run if any host does."""
    is_cached = storage.is_whole_array(storage.cache_dir(stage) / f"{key}.npy")
    if not sharding.any_host(np.array([not is_cached]))[0]:
        return storage.cached_array(stage, key, make)
    made = make()
    return storage.cached_array(stage, key, lambda: made)
