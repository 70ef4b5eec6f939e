"""Where caches live, how they are keyed, and how files are written safely."""

import contextlib
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from imagechat_jax.errors import DiskError, UserError

PathLike = str | os.PathLike[str]

CACHE_VARIABLE = "IMAGECHAT_CACHE"
_DISK_FAILURES = (OSError, PermissionError, NotADirectoryError, FileExistsError)


def is_url(location: PathLike) -> bool:
    return "://" in os.fspath(location)


def is_endpoint(name: object) -> bool:
    return isinstance(name, str) and name.lower().startswith(("http://", "https://"))


def user_path(name: PathLike) -> Path:
    """Expands `~`. Unlike `Path.expanduser`, it leaves an unknown user's name as it is."""
    return Path(os.path.expanduser(name))


def cache_dir(stage: str) -> Path:
    """Returns the cache folder of one stage, creating it."""
    with writing(folder := _cache_root() / stage):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _cache_root() -> Path:
    root = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("imagechat_jax")
    if is_url(root):
        raise UserError(f"The cache cannot be {root}: its arrays are mapped. Name a local folder.")
    return user_path(root).absolute()


def digest(*settings: Any) -> str:
    """Returns a short key for values that JSON can hold."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(path: PathLike) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def writing(path: Path | None = None) -> Iterator[None]:
    """Turns a disk's failure into a `DiskError` that names `path`. It is a decorator too."""
    try:
        yield
    except (DiskError, *_DISK_FAILURES) as error:
        # Libraries derive their network errors from OSError as well.
        if type(error) not in _DISK_FAILURES and not (path and isinstance(error, DiskError)):
            raise
        is_cache = path and path.is_relative_to(_cache_root())
        remedy = f", or name another cache in --cache_dir or ${CACHE_VARIABLE}" if is_cache else ""
        raise DiskError(getattr(error, "cause", error), path, remedy) from None


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path, for a file or a folder, that becomes `path` on success.

    A file replaces an existing one. An existing folder stays: folders are keyed by
    their content, so another process has just written the same thing.
    """
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if scratch.is_file():  # Or a power cut could leave the new name on an empty file.
                with scratch.open("ab") as file:
                    os.fsync(file.fileno())
            try:
                scratch.replace(path)
            except OSError:
                if not (scratch.is_dir() and path.is_dir()):
                    raise
        finally:
            remove(scratch)


def remove(path: Path) -> None:
    """Deletes a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_scratch(folder: Path) -> None:
    """Deletes what `atomic` left when its process was killed. No other may be writing there."""
    for path in folder.glob(f".{'[0-9a-f]' * 32}*"):
        remove(path)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    write_bytes(path, f"{json.dumps(value, indent=indent)}\n".encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). Mend or restore it.") from None


def read_format(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Returns a JSON file that `check_format` allows."""
    check_format(stored := read_json(path), kind, version, path)
    return dict(stored)


def check_format(stored: Any, kind: str, version: int, where: PathLike) -> None:
    """Refuses stored data of another kind, or written by a later release."""
    if not isinstance(stored, Mapping) or stored.get("format") != kind:
        raise UserError(f"{where} is not an {kind} file. Check the path.")
    found = stored.get("format_version")
    if not isinstance(found, int) or not 1 <= found <= version:
        raise UserError(
            f"{where} has format version {found}, and this release reads up to {version}. "
            "Upgrade imagechat_jax."
        )


def write_rows(path: Path, count: int, rows: Iterable[tuple[int, np.ndarray]]) -> None:
    """Writes a .npy file of `count` rows from (place, row) pairs. Other places hold zeros."""
    # Not through a memory map, where a full disk would kill the process with SIGBUS.
    with path.open("wb") as file:
        start = 0
        for place, row in rows:
            if not start:
                header = np.lib.format.header_data_from_array_1_0(row[None].copy())
                np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *row.shape)})
                start = file.tell()
                file.truncate(start + count * row.nbytes)
            file.seek(start + place * row.nbytes)
            file.write(row.tobytes())
