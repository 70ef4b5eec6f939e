"""What folders of dialogues and of annotations share: the folder itself and its files' digests."""

import functools
import os
from pathlib import Path

from imagechat_jax.core import storage
from imagechat_jax.errors import UserError

_TABLES = {".json", ".jsonl", ".csv", ".tsv", ".txt", ".gz"}
_WORKDIR_FILES = {"run.json", "sweep.json"}


def existing_folder(name: str) -> Path:
    path = storage.user_path(name).absolute()
    if not name or not path.is_dir():
        hint = "Give the folder that holds it." if path.is_file() else "Check the path."
        raise UserError(f"{name or 'The empty path'} is not a folder. {hint}")
    return path


def digest(path: Path) -> str:
    """Returns the file's digest, and reads it again only if it has changed."""
    status = path.stat()
    return _remembered(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def stamp(source: str, images: str = "") -> str:
    """Returns a quick sign of change in a data source, or "" if it is not on this disk.

    Text files count by content. Photos are many, so they count by name and size. Any file counts,
    read or not, so a new stamp is only a reason to read the data again.
    """
    if not os.path.exists(source):
        return ""
    if os.path.isfile(source):
        return digest(Path(source))
    found, seen = [], set()
    for top in (source, images or Path(source).resolve().parent / "yfcc_images"):
        for folder, below, names in os.walk(top, followlinks=True):
            below.sort()
            is_workdir = folder != source and not _WORKDIR_FILES.isdisjoint(names)
            if is_workdir or (real := os.path.realpath(folder)) in seen:
                below.clear()
                continue
            seen.add(real)
            for path in (Path(folder, name) for name in sorted(names)):
                if path.is_file() and os.access(path, os.R_OK):
                    sign = digest(path) if path.suffix.lower() in _TABLES else path.stat().st_size
                    found.append((str(path.relative_to(top)), sign))
    return storage.digest(found)


@functools.lru_cache(maxsize=64)
def _remembered(path: Path, *status: int) -> str:
    return storage.file_digest(path)
