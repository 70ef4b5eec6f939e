"""Finding the file that a record's photo name stands for."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

# In order of preference, should one name have several.
_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".tif", ".tiff", ".bmp"),
    *(".avif", ".heic", ".heif", ".ppm", ".pgm"),
)
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# As COCO and VQA name them: 000000000139.jpg, COCO_val2014_000000000139.jpg.
NUMBERED = re.compile(r"(?:.*_)?(\d{12})")


def split_of(name: str) -> str:
    """Returns "valid" for a name such as val2017 or images_validation, or "" for no one split."""
    found = {_SPLIT_WORDS.get(word) for word in re.findall(r"[a-z]+", name.lower())} - {None}
    return (found.pop() or "") if len(found) == 1 else ""


def of_split(tops: Sequence[Path], split: str) -> list[Path]:
    """Returns the folders in `tops` that are named for the split, or for any if it is empty."""
    found = []
    for top in filter(Path.is_dir, tops):
        with os.scandir(top) as entries:
            named = sorted(e.name for e in entries if e.is_dir() and split_of(e.name))
        found += [top / name for name in named if split in ("", split_of(name))]
    return [below for folder in found for below in (folder / "images", folder)]


def stays_inside(name: str) -> bool:
    """Whether the name, with "/" between its parts, is a path below a folder on any system."""
    parts = name.split("/")
    return bool(parts[0]) and name[1:3] != ":/" and ".." not in parts and "\\" not in name


def find_photos(
    names: Sequence[str], folders: Sequence[Path], numbered: str | None = None
) -> list[Path | None]:
    """Returns each name's file in the first folder that has it, or None.

    A name is a relative path, whose extension may be left out or be in another case. With
    `numbered`, a split, a number also finds a `NUMBERED` file, first one that names that split.
    Each folder is listed once, which on a network disk is far quicker than trying names.
    """
    listings: dict[tuple[Path, str], tuple[Path, dict[str, str]]] = {}

    def find(name: str) -> Path | None:
        if not stays_inside(name):
            return None
        below, _, last = name.rpartition("/")
        for folder in folders:
            if (folder, below) not in listings:
                listings[folder, below] = folder / below, _files_by_name(folder / below, numbered)
            parent, files = listings[folder, below]
            padded = last.zfill(12) if numbered is not None and last.isdigit() else last
            if file := files.get(last) or files.get(_plain(last)) or files.get(padded):
                return parent / file
        return None

    found = {name: find(name) for name in set(names)}
    return [found[name] for name in names]


def _plain(name: str) -> str:
    # macOS stores accents as separate characters, and editors do not.
    stem, dot, extension = unicodedata.normalize("NFC", name).rpartition(".")
    return stem + dot + (extension.lower() if dot else extension)


def _files_by_name(folder: Path, numbered: str | None) -> dict[str, str]:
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
    if numbered is not None:
        for _, stem, name in sorted(photos, key=lambda p: (split_of(p[1]) != numbered, p)):
            if match := NUMBERED.fullmatch(stem):
                files.setdefault(match[1], name)
    return files
