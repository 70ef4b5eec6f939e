"""The one rule for everything that a command writes where the user points it.

A command replaces only what this package wrote as the same kind of output. Anything else is
refused before the work starts, unless `overwrite` is set. An input is never replaced.

Stored formats name their kind. Predictions and figures cannot, since their formats are other
people's, so they end in a seal: a checksum of their kind and content, spelled in spaces and tabs.
Their readers pass over it, and neither a look-alike nor a file edited since has the right one.
"""

import contextlib
import json
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from imagechat_jax.core import storage
from imagechat_jax.core.folders import Folder
from imagechat_jax.errors import UserError

Kind = Literal[
    "predictions",
    "narrative figure",
    "study figure",
    "profile",
    "conversation",
    "study",
    "evaluation",
    "batch",
]
Inputs = Iterable[storage.PathLike | None]  # Files, and folders of them. Absent ones are ignored.

STAMP = "imagechat"  # The first field of each line that a batch writes.

_SEAL_BYTES = 33
_LARGEST_OWN = 2**30  # A larger file is somebody else's, and is not read to find that out.
_instructions: set[Path] = set()


def protect(path: storage.PathLike) -> None:
    """Counts a flagfile, config file or plug-in as an input of all that this process writes."""
    _instructions.add(Path(os.path.realpath(storage.user_path(path))))


def check_file(
    name: storage.PathLike, kind: Kind, inputs: Inputs = (), overwrite: bool = False
) -> Path:
    """Returns where to write, with links followed, or refuses. Call it before the work."""
    if storage.is_url(name):
        raise UserError(f"{name} is a URL. Name a local file for the {kind}, and then copy it.")
    path, sources = Path(os.path.realpath(storage.user_path(name))), _paths(inputs)
    if path.exists() and not path.is_file():
        raise UserError(f"{name} is a folder or a device. Name a file for the {kind}.")
    above = next(folder for folder in path.parents if folder.exists())
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise UserError(f"Cannot write {name}: {above} is not a writable folder. Name another.")
    is_foreign = path.exists() and not _is_own(path, kind)
    # An earlier output that merely lies in the model's folder or the data's is no input.
    _refuse_inputs(name, path, [s for s in sources if is_foreign or not s.is_dir()])
    if is_foreign and not overwrite:
        why = f"is not a {kind} file as imagechat wrote it"
        raise UserError(
            f"{name} exists, and {'may hold answers' if kind == 'study' else why}. "
            "Name another file, or give --overwrite."
        )
    return path


def write_file(path: Path, kind: Kind, content: bytes) -> None:
    """Writes and seals a file that `check_file` has allowed."""
    body = content.removesuffix(b"\n")
    storage.write_bytes(path, body + _seal(kind, body))


def check_folder(
    folder: Folder, foreign: Iterable[str], inputs: Inputs = (), overwrite: bool = False
) -> list[str]:
    """Returns which of these names are taken and may be replaced, or refuses.

    `foreign` is what the command writes there, less what it has recognised as its own.
    """
    if folder.path.is_file():
        raise UserError(f"{folder} is a file. Name a folder.")
    taken, sources = [name for name in foreign if _holds(folder, name)], _paths(inputs)
    for name in taken:
        _refuse_inputs(f"{folder}/{name}", folder.path / name, sources)
    if taken and not overwrite:
        raise UserError(
            f"{folder} already holds {', '.join(taken[:5])}, which this command would replace. "
            "Name another folder, or give --overwrite."
        )
    return taken


def make_room(
    folder: Folder, foreign: Iterable[str], inputs: Inputs = (), overwrite: bool = False
) -> None:
    """Like `check_folder`, and deletes what is in the way."""
    for name in check_folder(folder, foreign, inputs, overwrite):
        folder.remove(name)


@contextlib.contextmanager
def filling(folder: Path, inputs: Inputs = (), overwrite: bool = False) -> Iterator[Path]:
    """Yields an empty folder whose files join `folder` on success, so a failure loses nothing."""
    if not folder.exists():
        with storage.atomic(folder) as scratch:
            scratch.mkdir()
            yield scratch
        return
    with storage.writing(folder), tempfile.TemporaryDirectory(dir=folder, prefix=".") as name:
        yield (scratch := Path(name))
        files = [path.relative_to(scratch) for path in scratch.rglob("*") if path.is_file()]
        make_room(Folder(folder), map(Path.as_posix, files), inputs, overwrite)
        for file in sorted(files, key=lambda file: file.suffix == ".json"):  # Manifests last.
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (scratch / file).replace(folder / file)


def has_format(path: Path, name: str) -> bool:
    """Whether a file is JSON of one of the stored formats, such as "imagechat run"."""
    if not path.is_file() or path.stat().st_size > _LARGEST_OWN:
        return False
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return False
    return isinstance(stored, dict) and stored.get("format") == name


def begins_as_batch(content: bytes) -> bool:
    """Whether this is a batch's line, or as much of one as a killed run wrote."""
    start = f'{{"{STAMP}": "'.encode()
    return start.startswith(content[: len(start)])


def named_in(config: Mapping[str, Any]) -> Iterator[str]:
    """Yields a config's texts. Among them are its inputs: data, encoders and a parent model."""
    for value in config.values():
        if isinstance(value, Mapping):
            yield from named_in(value)
        else:
            values = value if isinstance(value, list | tuple) else [value]
            yield from (text for text in values if isinstance(text, str))


def _is_own(path: Path, kind: Kind) -> bool:
    if kind in ("profile", "conversation"):
        return has_format(path, f"imagechat {kind}")
    if kind == "batch":
        with path.open("rb") as file:
            return begins_as_batch(file.read(100))
    # A study has no seal, so it is never replaced unasked: it may hold people's answers.
    content = path.read_bytes() if path.stat().st_size <= _LARGEST_OWN else b""
    return content[-_SEAL_BYTES:] == _seal(kind, content[:-_SEAL_BYTES])


def _seal(kind: Kind, body: bytes) -> bytes:
    bits = f"{zlib.crc32(body, zlib.crc32(kind.encode())):032b}\n"
    return bits.replace("0", " ").replace("1", "\t").encode()


def _holds(folder: Folder, name: str) -> bool:
    above, _, last = name.rpartition("/")
    return last in folder.names(above) or (folder.path / name).exists()  # A disk may ignore case.


def _paths(inputs: Inputs) -> list[Path]:
    named = (Path(os.path.realpath(storage.user_path(name))) for name in inputs if name)
    return [*named, *_instructions]


def _refuse_inputs(name: object, path: Path, sources: list[Path]) -> None:
    replaced = set(_identities(path))
    for source in sources:
        if source == path or (replaced and not replaced.isdisjoint(_identities(source))):
            raise UserError(
                f"{name} is among this command's inputs ({source}), which are never replaced. "
                "Name another place."
            )


def _identities(top: Path) -> Iterator[tuple[int, int]]:
    """Yields the inodes at and below a path, which no link or other spelling can disguise."""
    seen, waiting = set(), [top]
    while waiting:
        try:
            status = (path := waiting.pop()).stat()
            if (identity := (status.st_dev, status.st_ino)) not in seen:
                seen.add(identity)
                yield identity
                waiting.extend(path.iterdir() if path.is_dir() else ())
        except (OSError, ValueError):  # What cannot be reached is not read either.
            continue
