"""A batch's lines: the photos below a folder, or the records of a JSON Lines file."""

import collections
import json
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from imagechat_jax.core import storage
from imagechat_jax.data import photo_files, problems, text_files
from imagechat_jax.errors import UserError

_SUFFIXES = (".jsonl", ".ndjson", ".json")
_PHOTO_FIELDS = ("photo", "image", "file_name")
# Hidden files, and the thumbnails and deleted files that macOS, Windows and Synology keep.
_HIDDEN = (".", "__MACOSX", "$RECYCLE.BIN", "@eaDir", "#recycle")

_log = logging.getLogger(__name__)


class Line(NamedTuple):
    fields: Mapping[str, Any]
    path: Path | None  # The photo's file, unless there is an `error`.
    error: str = ""


def is_batch(source: storage.PathLike) -> bool:
    path = storage.user_path(source)
    return bool(source) and (os.path.isdir(path) or text_files.format_suffix(path) in _SUFFIXES)


def read(source: storage.PathLike) -> list[Line]:
    """Returns the lines in their order. Any other file is one photo."""
    path = storage.user_path(source)
    if not (source and os.path.exists(path)):
        raise UserError(f"{source} does not exist. Give a local folder or a JSON Lines file.")
    if not is_batch(source):
        return [Line({"photo": os.fspath(source)}, path)]
    found = _below(path) if path.is_dir() else list(_records(path))
    if not any(line.path for line in found):
        why = found[0].error if found else "Give a folder of photos, or a line for each photo."
        raise UserError(f"{source} holds no photo. {why}")
    return found


def _below(top: Path) -> list[Line]:
    found, seen, others = [], set(), collections.Counter[str]()

    def add(path: Path, error: str = "") -> None:
        name = path.relative_to(top).as_posix()
        found.append(Line({"photo": name}, None if error else path, error))

    def unreadable(error: OSError) -> None:
        add(Path(error.filename), f"Cannot list {error.filename}: {error.strerror}.")

    for folder, folders, files in os.walk(top, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:  # A link may lead back.
            folders.clear()
            continue
        seen.add(real)
        visible = (name for name in folders if not name.startswith(_HIDDEN))
        folders[:] = sorted(visible, key=lambda name: (Path(folder, name).is_symlink(), name))
        for path in (Path(folder, name) for name in sorted(files) if not name.startswith(".")):
            if path.suffix.lower() in photo_files.EXTENSIONS:
                add(path)
            else:
                others[path.suffix.lower() or "without an extension"] += 1
    if others:
        counts = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common(8))
        _log.warning("Leaving out files that are not named as photos: %s.", counts)
    return found


def _records(file: Path) -> Iterator[Line]:
    for place, text in text_files.read_lines(file, problems.refuse):
        if place == "line 1" and text.startswith("["):
            raise UserError(f"{file} holds a JSON array. Put each of its objects on a line.")
        try:
            record = json.loads(text, parse_constant=lambda _: None)  # NaN stands for no value.
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            yield Line({}, None, f"{file.name}, {place}: This is not valid JSON ({reason}).")
            continue
        fields = record if isinstance(record, dict) else {"photo": record}
        photo = next(filter(None, map(fields.get, _PHOTO_FIELDS)), None)
        if isinstance(photo, str) and not storage.is_url(photo):
            yield Line(fields, file.parent / storage.user_path(photo))
        else:
            yield Line(fields, None, f'{file.name}, {place}: Give a local file\'s path as "photo".')
