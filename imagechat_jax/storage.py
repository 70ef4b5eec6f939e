"""Where caches live, how they are keyed, and how files are written safely."""

import contextlib
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from imagechat_jax.errors import UserError

PathLike = str | os.PathLike[str]

CACHE_VARIABLE = "IMAGECHAT_CACHE"


def is_url(location: PathLike) -> bool:
    return "://" in os.fspath(location)


def user_path(name: PathLike) -> Path:
    """Expands `~`. Unlike `Path.expanduser`, it leaves an unknown user's name as it is."""
    return Path(os.path.expanduser(name))


def cache_dir(stage: str) -> Path:
    """Returns the cache folder of one stage, creating it."""
    root = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("imagechat_jax")
    if is_url(root):
        raise UserError(f"The cache cannot be {root}: its arrays are mapped. Name a local folder.")
    folder = user_path(root).absolute() / stage
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest(*settings: Any) -> str:
    """Returns a short key for values that JSON can hold."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(path: PathLike) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path, for a file or a folder, that becomes `path` on success.

    A file replaces an existing one. An existing folder stays: folders are keyed by
    their content, so another process has just written the same thing.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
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
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_scratch(folder: Path) -> None:
    """Deletes what `atomic` left when its process was killed. No other may be writing there."""
    for path in folder.glob(f".{'[0-9a-f]' * 32}*"):
        remove(path)


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(value, indent=indent) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). Mend or restore it.") from None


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


def is_whole_array(path: Path) -> bool:
    """Whether a .npy file is there in full. A power cut or a broken copy can leave one short."""
    try:
        np.load(path, mmap_mode="r")
    except (FileNotFoundError, EOFError, ValueError):
        return False
    return True


def cached_array(stage: str, key: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    """Returns a memory-mapped array, making it only if the cache lacks it."""
    path = cache_dir(stage) / f"{key}.npy"
    if not is_whole_array(path):
        with atomic(path) as scratch:
            np.save(scratch, make())
    return np.asarray(np.load(path, mmap_mode="r"))
