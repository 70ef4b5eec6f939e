"""Fetching Image-Chat or Personality-Captions, with their photos."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from imagechat_jax.core import manifest, outputs, progress, storage
from imagechat_jax.core.folders import Folder
from imagechat_jax.data import archives, yfcc
from imagechat_jax.data.dialogue_formats import format_name
from imagechat_jax.data.dialogues import SPLITS, DialogueFolder, read_dialogue_file
from imagechat_jax.errors import UserError

# Each data set's address and SHA-256 checksum, as ParlAI gives them.
ARCHIVES = {
    "image_chat": (
        "http://parl.ai/downloads/image_chat/image_chat.tgz",
        "ad733e181de33f1085166bb7af17fcf228504bd48228ed8cc20c5e7a9fa5d259",
    ),
    "personality_captions": (
        "http://parl.ai/downloads/personality_captions/personality_captions.tgz",
        "e0979d3ac0854395ee74f2c61a6bc467838cc292c3a9a62e891d8230d3a01365",
    ),
}
_MAX_WORKERS = 128

_log = logging.getLogger(__name__)


@storage.writing()
def download(
    name: str,
    folder: storage.PathLike,
    *,
    splits: Sequence[str] = SPLITS,
    max_photos: int | None = None,
    images: str = "",
    workers: int = 16,
    archive_url: str = "",
    photo_url: str = "",
    overwrite: bool = False,
    accept_terms: bool = False,
) -> dict[str, Any]:
    """Fetches whatever `folder` lacks of a data set, and returns the photos' coverage.

    The text comes whole. Photos come for `splits`, the first `max_photos` of each, and go to
    `images`, or else to `yfcc_images` in the folder. Those that the host no longer has are
    `dead`, and are not asked for again. Those that `failed` are, at the next call.
    Other files with the data set's names are refused, or with `overwrite` replaced.

    The photos need `accept_terms=True`, which confirms that you have permission to use YFCC100M
    and accept their licences. Without it, the error states the terms.
    """
    _check(name, splits, max_photos, workers, [archive_url, photo_url])
    if max_photos != 0 and not accept_terms:
        raise UserError(
            f"{yfcc.TERMS}\nThen confirm with --accept_terms (in Python, accept_terms=True), or "
            "fetch the text alone with --max_photos=0."
        )
    folder = manifest.local_path(folder)
    if not outputs.has_format(folder / "dead_photos.json", "imagechat_jax.dead_photos"):
        outputs.make_room(Folder(folder), ["dead_photos.json"], overwrite=overwrite)
    photo_folder = manifest.local_path(images) if images else folder / "yfcc_images"
    photo_folder.mkdir(parents=True, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    _fetch_text(name, folder, archive_url, overwrite)
    data = DialogueFolder(str(folder), images)
    wanted = {split: _first_photos(data.file(split), max_photos) for split in splits}
    photos = list(dict.fromkeys(itertools.chain(*wanted.values())))
    present = set(itertools.compress(photos, data.find_photos(photos)))
    before = len(present)
    # A mirror may have what the first host lost, so the list belongs to one address.
    photo_url = (photo_url or yfcc.URL).rstrip("/")
    with yfcc.dead_photos(folder / "dead_photos.json", photo_url) as dead:
        lacking = [photo for photo in photos if photo not in present and photo not in dead]
        for photo, outcome in yfcc.fetch_photos(lacking, photo_url, photo_folder, workers):
            if outcome == "fetched":
                present.add(photo)
            elif outcome == "dead":
                dead.add(photo)
    return {
        "folder": str(folder),
        "fetched": len(present) - before,
        **_coverage(photos, present, dead),
        "splits": {split: _coverage(wanted[split], present, dead) for split in wanted},
    }


def _check(
    name: str, splits: Sequence[str], max_photos: int | None, workers: int, urls: Sequence[str]
) -> None:
    if name not in ARCHIVES:
        raise UserError(f"There is no data set {name!r}. Choose from {', '.join(ARCHIVES)}.")
    if unknown := [split for split in splits if split not in SPLITS]:
        raise UserError(f"There is no split {unknown[0]!r}. Choose from {', '.join(SPLITS)}.")
    if max_photos is not None and max_photos < 0:
        raise UserError(f"max_photos is {max_photos}. Make it 0 or more.")
    if not 1 <= workers <= _MAX_WORKERS:
        raise UserError(f"workers is {workers}. Make it 1 to {_MAX_WORKERS}.")
    if odd := [url for url in urls if url and not url.startswith(("http://", "https://"))]:
        raise UserError(f"{odd[0]!r} is not a web address. Begin it with https://.")


def _fetch_text(name: str, folder: Path, mirror: str, overwrite: bool) -> None:
    """Fetches and unpacks the archive, unless all the splits are already there."""
    url, sha256 = ARCHIVES[name]
    archive = folder / f"{name}.tgz.part"  # It stays until the last file is in place.
    try:
        data = DialogueFolder(str(folder))
    except UserError:
        pass
    else:
        if (found := format_name(data.file(data.splits[0]))) != name:
            raise UserError(f"{folder} holds {found}. Download {name} to another folder.")
        if data.splits == SPLITS and not archive.exists():
            _log.info("Keeping the text that is already in %s.", folder)
            return
    archives.fetch(mirror or url, sha256, archive)
    archives.unpack(archive, folder, overwrite)
    archive.unlink()


def _first_photos(path: Path, limit: int | None) -> list[str]:
    photos: dict[str, None] = {}
    dialogues = read_dialogue_file(path)
    for dialogue in progress.bar(path.name, dialogues, unit=" dialogues", delay=2):
        if len(photos) == limit:
            break
        if dialogue.photo:
            photos[dialogue.photo] = None
    return list(photos)


def _coverage(photos: Sequence[str], present: set[str], dead: set[str]) -> dict[str, Any]:
    absent = set(photos) - present
    found = len(photos) - len(absent)
    return {
        "photos": len(photos),
        "present": found,
        "dead": len(absent & dead),
        "failed": len(absent - dead),
        "coverage": 100 * found / len(photos) if photos else 100.0,
    }
