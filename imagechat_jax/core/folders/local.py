"""A folder on a disk, which also defines what a folder in a bucket must do."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import filelock

from imagechat_jax.core import storage
from imagechat_jax.errors import UserError

LOCK = ".lock"


class Folder:
    """Files are read from `fetch(name)`, and written under `path` and then published.

    A name is a relative path with slashes, of a file or of a folder.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def __str__(self) -> str:
        return str(self.path)

    def names(self, name: str = "") -> list[str]:
        """Returns what a folder holds directly, or nothing if it is absent."""
        return sorted(os.listdir(self.path / name)) if (self.path / name).is_dir() else []

    def fetch(self, name: str) -> Path:
        """Returns a local path that matches what is stored, and is absent if that is."""
        return self.path / name

    def publish(self, name: str) -> None:
        """Stores what was written at `path / name`."""

    def drop_copy(self, name: str) -> None:
        """Frees any local copy of what is stored elsewhere."""

    def remove(self, name: str) -> None:
        storage.remove(self.path / name)

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Keeps other runs out. The system frees the lock however the process ends."""
        if self.path.is_file():
            raise UserError(f"{self} is a file. Name a folder as the workdir.")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / LOCK, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise self._in_use() from None
        try:
            yield
        finally:
            lock.release()

    def _in_use(self) -> UserError:
        return UserError(f"Another run is using {self}. Stop it, or choose another workdir.")
