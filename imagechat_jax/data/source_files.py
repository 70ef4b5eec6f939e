"""What folders of dialogues and of annotations share: the folder itself and its files' digests."""

import functools
from pathlib import Path

from imagechat_jax.core import storage
from imagechat_jax.errors import UserError


def existing_folder(name: str) -> Path:
    path = storage.user_path(name).absolute()
    if not name or not path.is_dir():
        hint = "Give the folder that holds it." if path.is_file() else "Check the path."
        raise UserError(f"{name or 'The empty path'} is not a folder. {hint}")
    return path


def digest(path: Path) -> str:
    """Returns the file's digest, and reads it again only if it has changed."""
    status = path.stat()
    return _remembered(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(maxsize=64)
def _remembered(path: Path, *status: int) -> str:
    return storage.file_digest(path)
