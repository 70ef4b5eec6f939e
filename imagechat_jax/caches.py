"""Cache entries: folders that are written atomically, and made again when they are damaged."""

import functools
import logging
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from imagechat_jax import storage

_CHECKSUMS, _ARRAY = ".checksums", "array.npy"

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


def _checksums(top: Path) -> dict[str, int]:
    files = (path for path in top.rglob("*") if path.is_file())
    return {path.relative_to(top).as_posix(): _checksum(path) for path in files}


def _checksum(path: Path) -> int:
    status = path.stat()
    return _crc(path, status.st_ino, status.st_size, status.st_ctime_ns)


@functools.lru_cache(maxsize=2**16)
def _crc(path: Path, *status: int) -> int:
    """A process reads each file once. CRC-32 keeps up with a fast disk, and SHA-256 does not."""
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            crc = zlib.crc32(chunk, crc)
    return crc
