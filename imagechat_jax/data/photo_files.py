"""A data set's photo files: finding them, hashing them, and the missing-photo policy."""

import hashlib
import itertools
import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from imagechat_jax.core import progress, storage
from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import PhotoError, UserError

# In order of preference, should one name have several.
EXTENSIONS = (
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
_CHUNK = 4096  # An interruption loses at most this many photos' checks.

_log = logging.getLogger(__name__)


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
                name = f"{storage.digest(passed)}.txt"
                storage.write_bytes(folder / name, "\n".join(passed).encode())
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


def kept(
    names: Sequence[str],
    present: Sequence[bool] | np.ndarray,
    policy: str,
    what: str,
    needed: bool = True,
    affected: str = "",
) -> np.ndarray:
    """Returns which photos' examples stay: all for "mask", and those `present` for "skip".

    "refuse" raises. So does any policy if photos are `needed` and none is present.
    `what` is such as "test photos in DIR", and `affected` such as " in 6 turns".
    """
    present = np.asarray(present, bool)
    if present.all():
        return present
    count = f"{(~present).sum():,} of the {len(names):,} {what} are missing or damaged"
    message = f"{count}, such as {names[int(present.argmin())]}."
    remedy = "Put them there, or name their folder with --images (--config.data.images in train)."
    if needed and not present.any():
        raise UserError(f"{message} {remedy}")
    if policy == "refuse":
        raise UserError(
            f"{message} {remedy} To go on without them, give --missing_photos=mask or skip "
            "(--config.data.missing_photos in train)."
        )
    _log.warning(
        "%s They are %s%s.", message, "masked" if policy == "mask" else "skipped", affected
    )
    return present | (policy == "mask")


def marks(names: Sequence[str], contents: Sequence[str]) -> np.ndarray:
    """Returns sorted 64-bit hashes of the training photos, which a model keeps to detect leaks.

    A photo with a file is hashed by its content, and by its name for data that lacks the file.
    One without a file is hashed by its name alone, as version 1 models hashed every photo.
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
        (EXTENSIONS.index(extension), stem, name)
        for name in names
        for stem, extension in [os.path.splitext(_plain(name))]
        if extension in EXTENSIONS
    ]
    for _, stem, name in sorted(photos):
        files.setdefault(stem, name)
    if numbered is not None:
        for _, stem, name in sorted(photos, key=lambda p: (split_of(p[1]) != numbered, p)):
            if match := NUMBERED.fullmatch(stem):
                files.setdefault(match[1], name)
    return files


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
