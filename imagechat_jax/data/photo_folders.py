"""Finding the file that a record's photo name stands for."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

# In order of preference, should one name have several.
_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".tif", ".tiff", ".bmp"),
    *(".avif", ".heic", ".heif", ".ppm", ".pgm"),
)


def stays_inside(name: str) -> bool:
    """Whether the name, with "/" between its parts, is a path below a folder on any system."""
    parts = name.split("/")
    return bool(parts[0]) and name[1:3] != ":/" and ".." not in parts and "\\" not in name


def find_photos(names: Sequence[str], folders: Sequence[Path]) -> list[Path | None]:
    """Returns each name's file in the first folder that has it, or None.

    A name is a relative path, whose extension may be left out or be in another case.
    Each folder is listed once, which on a network disk is far quicker than trying names.
    """
    listings: dict[tuple[Path, str], tuple[Path, dict[str, str]]] = {}

    def find(name: str) -> Path | None:
        if not stays_inside(name):
            return None
        below, _, last = name.rpartition("/")
        for folder in folders:
            if (folder, below) not in listings:
                listings[folder, below] = folder / below, _files_by_name(folder / below)
            parent, files = listings[folder, below]
            if file := files.get(last) or files.get(_plain(last)):
                return parent / file
        return None

    found = {name: find(name) for name in set(names)}
    return [found[name] for name in names]


def _plain(name: str) -> str:
    # macOS stores accents as separate characters, and editors do not.
    stem, dot, extension = unicodedata.normalize("NFC", name).rpartition(".")
    return stem + dot + (extension.lower() if dot else extension)


def _files_by_name(folder: Path) -> dict[str, str]:
    try:
        with os.scandir(folder) as entries:
            names = sorted(entry.name for entry in entries if entry.is_file())
    except PermissionError:
        raise
    except (OSError, ValueError):  # Absent, or a name that no folder can have.
        return {}
    files = {_plain(name): name for name in names} | {name: name for name in names}
    photos = [
        (_EXTENSIONS.index(extension), stem, name)
        for name in names
        for stem, extension in [os.path.splitext(_plain(name))]
        if extension in _EXTENSIONS
    ]
    for _, stem, name in sorted(photos):
        files.setdefault(stem, name)
    return files
