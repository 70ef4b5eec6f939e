"""A photo is its file's content: names are reused between splits, and files are renamed."""

import hashlib
import itertools
import logging
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from imagechat_jax import progress, storage
from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import PhotoError

_CHUNK = 4096  # An interruption loses at most this many photos' checks.

_log = logging.getLogger(__name__)


def digests(paths: Sequence[Path | None]) -> list[str]:
    """Returns each file's digest, or "" where there is no file that can be read."""
    with ThreadPoolExecutor() as pool:
        found = pool.map(_digest, paths)
        return list(progress.bar("Reading photos", found, total=len(paths), delay=2))


def sound_digests(paths: Sequence[Path | None]) -> list[str]:
    """Like `digests`, with "" for a damaged photo too. A sound photo is decoded only once."""
    contents, folder = digests(paths), storage.cache_dir("sound_photos")
    lists = (path.read_text("ascii", "replace") for path in folder.glob("[!.]*.txt"))
    sound = {content for text in lists for content in text.split()}
    files = {c: path for c, path in zip(contents, paths, strict=True) if c and c not in sound}
    new = list(files)
    with (
        ThreadPoolExecutor() as pool,
        progress.bar("Checking photos", total=len(new), delay=2) as bar,
    ):
        for start in range(0, len(new), _CHUNK):
            chunk = new[start : start + _CHUNK]
            opens = pool.map(is_sound, map(files.get, chunk))
            if passed := [content for content, ok in zip(chunk, opens, strict=True) if ok]:
                with storage.atomic(folder / f"{storage.digest(passed)}.txt") as scratch:
                    scratch.write_text("\n".join(passed), "ascii")
            sound.update(passed)
            bar.update(len(chunk))
    return [content if content in sound else "" for content in contents]


def is_sound(path: Path | None) -> bool:
    """Whether the photo is there and can be decoded. A damaged one is named."""
    try:
        return bool(path and open_photo(path))
    except PhotoError as error:
        _log.warning("%s It counts as missing.", error)
        return False


def marks(names: Sequence[str], contents: Sequence[str]) -> np.ndarray:
    """Returns what a model keeps of its training photos: sorted numbers that disclose no name.

    A photo with a file is marked by its content, and by its name for data that lacks the file.
    One without a file is marked by its name alone, as the first release marked every photo.
    """
    pairs = itertools.zip_longest(names, contents)
    return np.unique(_numbers(text for pair in pairs for text in _marks(*pair)))


def is_marked(names: Sequence[str], contents: Sequence[str], known: np.ndarray) -> np.ndarray:
    """Returns which photos are among `known`. Names decide only if either side has no file."""
    pairs = itertools.zip_longest(names, contents)
    own = (f"content\0{content}" if content else f"name\0{name}" for name, content in pairs)
    return np.isin(_numbers(own), known) | np.isin(_numbers(names), known)


def repeated(held_out: Mapping[str, Path | None], train: Mapping[str, Path | None]) -> list[str]:
    """Returns the names of the held-out photos that are in `train` too, as `is_marked` judges."""
    # Files of different sizes differ, so most are never read.
    sizes = [{path.stat().st_size for path in side.values() if path} for side in (held_out, train)]

    def contents(side: Mapping[str, Path | None]) -> list[str]:
        shared = sizes[0] & sizes[1]
        due = [p if p and p.stat().st_size in shared else None for p in side.values()]
        found = zip(side.values(), digests(due), strict=True)
        return [content or str(path or "") for path, content in found]

    known = marks(list(train), contents(train))
    found = is_marked(list(held_out), contents(held_out), known)
    return [name for name, is_repeated in zip(held_out, found, strict=True) if is_repeated]


def _marks(name: str, content: str) -> list[str]:
    return [f"content\0{content}", f"name\0{name}"] if content else [name]


def _numbers(texts: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.sha256(t.encode()).digest()[:8] for t in texts), "<u8")


def _digest(path: Path | None) -> str:
    try:
        return storage.file_digest(path)[:32] if path else ""
    except OSError as error:
        _log.warning("Cannot read %s (%s), so it counts as missing.", path, error.strerror)
        return ""
