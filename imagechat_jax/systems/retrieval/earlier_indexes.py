"""Replaced indexes, which stay in the model folder as replies.1.index, replies.2.index..."""

import re
import shutil
from pathlib import Path

from imagechat_jax.core import manifest, storage
from imagechat_jax.core.folders import Folder
from imagechat_jax.errors import UserError

_NAME = "replies.{}.index"


def replace(folder: Folder, content: bytes) -> int | None:
    """Stores an index, and returns the number under which the one that it replaces is kept."""
    current, number = folder.fetch(manifest.INDEX), None
    if current.exists() and current.read_bytes() != content:
        number = max(_numbers(folder), default=0) + 1
        # Copied first, so that the folder has both indexes or the old one whenever this stops.
        with storage.atomic(folder.path / _NAME.format(number)) as scratch:
            shutil.copyfile(current, scratch)
        folder.publish(_NAME.format(number))
    storage.write_bytes(current, content)
    folder.publish(manifest.INDEX)
    return number


def name(folder: Folder, number: int | None) -> str:
    """Returns the file of an earlier index."""
    if number not in (numbers := _numbers(folder)):
        listed = ", ".join(map(str, numbers))
        remedy = f"Choose from {listed}; the last is the latest." if numbers else "It has none."
        raise UserError(f"{folder} has no earlier index {number}. {remedy}")
    return _NAME.format(number)


def is_index(path: Path) -> bool:
    """Whether a file starts as an index does. A damaged one is still ours to replace."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'"header":{"dtype":"U8"' in file.read(4096)


def _numbers(folder: Folder) -> list[int]:
    found = (re.fullmatch(r"replies\.([1-9][0-9]*)\.index", name) for name in folder.names())
    return sorted(int(match[1]) for match in found if match)
