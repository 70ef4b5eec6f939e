"""Workdirs and model folders, on a disk or in a Google Cloud Storage bucket."""

import os

from imagechat_jax.core import storage
from imagechat_jax.core.folders.local import Folder
from imagechat_jax.errors import UserError

__all__ = ["Folder", "open_folder"]


def open_folder(location: storage.PathLike, writing: bool = False) -> Folder:
    """Opens a path or a gs:// address. A bucket's readers never disturb a writer's local copy."""
    name = os.fspath(location)
    if not storage.is_url(name):
        return Folder(storage.user_path(name).absolute())
    if not name.startswith("gs://"):
        raise UserError(f"{name} is neither a path nor a gs:// address. Mount it, or copy it.")
    try:
        from imagechat_jax.core.folders.bucket import BucketFolder
    except ImportError:
        raise UserError(f"{name} needs an extra: pip install 'imagechat_jax[gcs]'.") from None
    name = name.rstrip("/")
    return BucketFolder(name, storage.cache_dir("buckets") / storage.digest(name, writing))
