"""Fetching a data set's archive, checking it and unpacking it."""

import contextlib
import filecmp
import shutil
import tarfile
import tempfile
import zlib
from pathlib import Path, PurePosixPath

from imagechat_jax.core import outputs, storage
from imagechat_jax.core.folders import Folder
from imagechat_jax.data.fetching import Fetcher, FetchError
from imagechat_jax.data.photo_files import stays_inside
from imagechat_jax.errors import UserError

_REMEDY = "Nothing was unpacked. Delete it and use another source."


def fetch(url: str, sha256: str, archive: Path) -> None:
    """Makes `archive` the file with that checksum, going on from whatever part of it is there."""
    if archive.is_file() and storage.file_digest(archive) == sha256:
        return
    try:
        with contextlib.closing(Fetcher()) as fetcher:
            fetcher.complete(url, archive)
    except FetchError as error:
        raise UserError(
            f"Cannot fetch {url} ({error}). Repeat the command to go on, "
            "or name a mirror with --archive_url."
        ) from None
    if (found := storage.file_digest(archive)) != sha256:
        archive.unlink()
        raise UserError(
            f"{url} has the SHA-256 checksum {found}, not {sha256}, so it was discarded. "
            "Repeat the command, or name a mirror with --archive_url."
        )


def unpack(archive: Path, folder: Path, overwrite: bool = False) -> None:
    """Puts the archive's files straight into `folder`."""
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        try:
            _extract(archive, Path(scratch))
        except (tarfile.TarError, EOFError, zlib.error) as error:
            raise UserError(f"{archive} is not a sound archive ({error}). Delete it.") from None
        moves = {file: folder / file.name for file in sorted(Path(scratch).iterdir())}
        same = filecmp.cmpfiles(scratch, folder, [file.name for file in moves], shallow=False)[0]
        others = [file.name for file in moves if file.name not in same]
        outputs.make_room(Folder(folder), others, [archive], overwrite)
        for file, target in moves.items():
            file.replace(target)


def _extract(archive: Path, scratch: Path) -> None:
    with tarfile.open(archive, "r|*") as members:
        for member in members:
            if not stays_inside(member.name) or not (member.isfile() or member.isdir()):
                raise UserError(
                    f"{archive} holds {member.name!r}, which is a link, a device or a path "
                    f"outside the folder. {_REMEDY}"
                )
            name = PurePosixPath(member.name).name
            if name and not name.startswith(".") and (content := members.extractfile(member)):
                if (scratch / name).exists():
                    raise UserError(f"{archive} holds {name!r} twice. {_REMEDY}")
                with open(scratch / name, "wb") as file:
                    shutil.copyfileobj(content, file)
