"""The two kinds of cache: a folder or array by key, and rows by the content that made them.

Each entry is written atomically, and made again when it is damaged.
"""

import collections
import contextlib
import functools
import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from imagechat_jax.core import storage
from imagechat_jax.errors import UserError

_CHECKSUMS, _ARRAY = ".checksums", "array.npy"
_KEYS, _ROWS = "keys.json", "rows.npy"

_log = logging.getLogger(__name__)


def folder(path: Path, write: Callable[[Path], object]) -> Path:
    """Returns `path`. Unless it is there and sound, `write` first fills an empty folder for it."""
    if not keep_if_sound(path):
        with storage.atomic(path) as scratch:
            scratch.mkdir()
            write(scratch)
            storage.write_json(scratch / _CHECKSUMS, _checksums(scratch), indent=None)
    return path


def array(stage: str, key: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    """Returns a memory-mapped array, making it only if the cache lacks it."""
    return mapped(storage.cache_dir(stage) / key, lambda file: np.save(file, make()))


def cached_on_all_hosts(stage: str, key: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    """Like `array`, for a `make` that all hosts must run if any host does."""
    from imagechat_jax.core import sharding  # Reading data must not import JAX.

    is_cached = keep_if_sound(storage.cache_dir(stage) / key)
    if not sharding.any_host(np.array([not is_cached]))[0]:
        return array(stage, key, make)
    made = make()
    return array(stage, key, lambda: made)


def mapped(path: Path, write: Callable[[Path], object]) -> np.ndarray:
    """Like `folder`, for one array, which `write` puts in the .npy file that it is given."""
    folder(path, lambda scratch: write(scratch / _ARRAY))
    return np.asarray(np.load(path / _ARRAY, mmap_mode="r"))


def keep_if_sound(path: Path) -> bool:
    """Returns whether an entry is there as it was written. A damaged one is deleted."""
    if not path.exists():
        return False
    try:
        listed = storage.read_json(path / _CHECKSUMS)
        if listed and all(_checksum(path / name) == crc for name, crc in dict(listed).items()):
            return True
    except (FileNotFoundError, TypeError, ValueError):
        pass
    _log.warning("The cache's %s is damaged or outdated, so it is made again.", path)
    with storage.writing(path):
        storage.remove(path)
    return False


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
            self._is_sound[chunk] = keep_if_sound(chunk)
        return self._is_sound[chunk]

    def add(self, keys: Sequence[str], rows: np.ndarray) -> None:
        def write(folder: Path) -> None:
            np.save(folder / _ROWS, rows)
            storage.write_json(folder / _KEYS, keys, indent=None)

        chunk = folder(self._folder / storage.digest(keys), write)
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
        return mapped(path, lambda file: storage.write_rows(file, len(keys), rows()))

    def _register(self, chunk: Path, keys: Sequence[str]) -> None:
        self._places.update({key: (chunk, row) for row, key in enumerate(keys)})


def _checksums(top: Path) -> dict[str, int]:
    files = (path for path in top.rglob("*") if path.is_file())
    return {path.relative_to(top).as_posix(): _checksum(path) for path in files}


def _checksum(path: Path) -> int:
    status = path.stat()
    return _crc(path, status.st_ino, status.st_size, status.st_ctime_ns)


@functools.lru_cache(maxsize=2**16)
def _crc(path: Path, *status: int) -> int:
    """Returns the file's CRC-32, once for each `status`. SHA-256 is slower than a fast disk."""
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            crc = zlib.crc32(chunk, crc)
    return crc
