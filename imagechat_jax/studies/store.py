"""The study file: one SQLite database that holds the items, their photos and all answers.

It keeps a rollback journal, not a write-ahead log, so whatever was committed is in the one file.
"""

import contextlib
import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from imagechat_jax.core import storage
from imagechat_jax.errors import UserError

_FORMAT = "imagechat study"
_VERSION = 1
_WAIT_SECONDS = 60
_SCHEMA = """
CREATE TABLE study (settings TEXT NOT NULL);
CREATE TABLE photos (name TEXT PRIMARY KEY, token TEXT NOT NULL UNIQUE, jpeg BLOB NOT NULL);
CREATE TABLE items (
    id INTEGER PRIMARY KEY, photo TEXT NOT NULL, steps INTEGER NOT NULL, split TEXT NOT NULL,
    content TEXT NOT NULL
);
CREATE TABLE raters (name TEXT PRIMARY KEY, code TEXT NOT NULL UNIQUE, is_person INTEGER NOT NULL);
CREATE TABLE screens (
    id INTEGER PRIMARY KEY, item INTEGER NOT NULL REFERENCES items,
    rater TEXT NOT NULL REFERENCES raters, step INTEGER NOT NULL, parent INTEGER REFERENCES screens,
    shown_at REAL NOT NULL, answered_at REAL, answer TEXT, content TEXT NOT NULL,
    UNIQUE (rater, item, step)
);
CREATE INDEX screens_of_item ON screens (item);
CREATE INDEX screens_after ON screens (parent);
"""


class StoreError(UserError):
    """The study file cannot be read or written. It is no fault of a rater's."""


def write(
    path: Path,
    settings: Mapping[str, Any],
    items: Iterable[Mapping[str, Any]],
    photos: Iterable[tuple[str, bytes]],
) -> None:
    path.touch()
    header = {"format": _FORMAT, "format_version": _VERSION, "id": secrets.token_hex(8)}
    with _connected(path) as database:
        database.executescript(f"BEGIN; {_SCHEMA}")
        database.execute("INSERT INTO study VALUES (?)", [json.dumps({**header, **settings})])
        database.executemany(
            "INSERT INTO photos VALUES (?, ?, ?)",
            ((name, secrets.token_hex(16), jpeg) for name, jpeg in photos),
        )
        database.executemany(
            "INSERT INTO items (photo, steps, split, content) VALUES (?, ?, ?, ?)",
            ((x["photo"], x.get("steps", 1), x["split"], json.dumps(x)) for x in items),
        )


class Study:
    def __init__(self, path: storage.PathLike) -> None:
        self.path = Path(path).absolute()
        if not self.path.is_file():
            raise UserError(f"{path} is not a file. Make one with `imagechat study create`.")
        with self.reading() as database:
            found = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'study'").fetchone()
            row = found and database.execute("SELECT settings FROM study").fetchone()
        self.settings: dict[str, Any] = json.loads(row[0]) if row else {}
        storage.check_format(self.settings, _FORMAT, _VERSION, path)

    def reading(self) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        return _connected(self.path)

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, which excludes other writers and is on the disk when the block ends."""
        with _connected(self.path) as database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    def jpeg(self, token: str) -> bytes | None:
        with self.reading() as database:
            row = database.execute("SELECT jpeg FROM photos WHERE token = ?", [token]).fetchone()
        return row and row[0]

    def photo_tokens(self) -> dict[str, str]:
        """Returns each photo's random token, which a browser sees in place of its name."""
        with self.reading() as database:
            return dict(database.execute("SELECT name, token FROM photos").fetchall())


@contextlib.contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    address = f"{path.absolute().as_uri()}?mode=rw"  # A file that was moved is not made anew.
    try:
        database = sqlite3.connect(address, _WAIT_SECONDS, isolation_level=None, uri=True)
        with contextlib.closing(database), database:
            database.row_factory = sqlite3.Row
            database.execute("PRAGMA synchronous = EXTRA")
            yield database
    except sqlite3.DatabaseError as error:
        raise StoreError(
            f"Cannot use {path} as a study ({error}). Check that it is a whole study file, on a "
            "disk that has room and can be written to."
        ) from None
