"""A batch's output file, which is also its only record of progress.

Each line begins with a stamp: digests of the model, the settings, the input line and the photo's
file. Lines are appended as they are made, and put in the input's order at the end.
"""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from imagechat_jax.core import outputs, storage
from imagechat_jax.data import photo_files
from imagechat_jax.errors import UserError

_VERSION = "1"


class Stamp(NamedTuple):
    model: str
    settings: str
    line: str = ""
    photo: str = ""


def encoded(stamp: Stamp, record: Mapping[str, Any]) -> str:
    return json.dumps({outputs.STAMP: ".".join((_VERSION, *stamp)), **record})


def photo_digest(content: str) -> str:
    return content[:12]


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other runs out. The system frees the lock however the process ends."""
    with storage.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path.with_name(f".{path.name[:50]}.lock"), blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UserError(f"Another run is writing {path}. Wait, or name another file.") from None
    try:
        yield
    finally:
        lock.release()


class Output:
    """The file stays as it was until there is a new line for it, so a failure loses nothing.

    Args:
      path: A file that `outputs.check_file` has allowed, and that is `locked`.
      run: This run's model and settings.
      photos: Each input line's photo, by the line's digest, in the input's order.
      overwrite: Whether to start again if the file cannot be resumed.

    Attributes:
      done: The finished lines by their digests. Those that failed earlier are left to try again.
    """

    def __init__(
        self, path: Path, run: Stamp, photos: Mapping[str, Path | None], overwrite: bool
    ) -> None:
        self._path, self._order, self._has_begun = path, list(photos), False
        self.done: dict[str, bytes] = {}
        try:
            self.done = _finished(path, run, photos) if path.exists() else {}
        except UserError:
            if not overwrite:
                raise

    def add(self, key: str, line: str) -> None:
        if not self._has_begun:
            self._store(list(self.done))
            self._has_begun = True
        self.done[key] = f"{line}\n".encode()
        with storage.writing(self._path), self._path.open("ab") as file:
            file.write(self.done[key])

    def finish(self) -> None:
        self._store(self._order)

    def _store(self, keys: Sequence[str]) -> None:
        content = b"".join(self.done[key] for key in keys)
        size = self._path.stat().st_size if self._path.exists() else -1
        if size != len(content) or self._path.read_bytes() != content:
            storage.write_bytes(self._path, content)


def _finished(path: Path, run: Stamp, photos: Mapping[str, Path | None]) -> dict[str, bytes]:
    def refusal(number: int, why: str, remedy: str = "Name") -> UserError:
        return UserError(
            f"{path}, line {number} {why}, so this run cannot go on there. "
            f"{remedy} another file, or give --overwrite to start again."
        )

    found: dict[str, tuple[int, Stamp, bytes]] = {}
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            try:
                record = json.loads(line)
                version, *digests = record[outputs.STAMP].split(".")
                stamp = Stamp(*digests)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                if not line.endswith(b"\n") and outputs.begins_as_batch(line):
                    break  # The run was killed as it wrote this.
                raise refusal(number, "is not as imagechat wrote it", "Delete it, name") from None
            if stamp.model != run.model:
                raise refusal(number, "comes from another model")
            if (version, stamp.settings) != (_VERSION, run.settings):
                raise refusal(number, "comes from another command, question, setting or release")
            if "error" in record:
                continue
            if stamp.line not in photos:
                raise refusal(number, "is for no line or photo of this input", "Delete it, name")
            found[stamp.line] = number, stamp, line.rstrip() + b"\n"
    files = list({photos[key] for key in found})
    contents = dict(zip(files, photo_files.digests(files), strict=True))
    for key, (number, stamp, _) in found.items():
        if stamp.photo != photo_digest(contents[photos[key]]):
            raise refusal(number, f"is about {photos[key]}, which has changed", "Delete it, name")
    return {key: line for key, (_, _, line) in found.items()}
