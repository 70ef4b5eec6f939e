"""Fetching YFCC100M photos in parallel, and remembering those that are gone."""

import collections
import contextlib
import logging
import re
from collections.abc import Iterator, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Literal

from imagechat_jax.core import progress, storage
from imagechat_jax.data.fetching import Fetcher, FetchError
from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import PhotoError

URL = "https://multimedia-commons.s3-us-west-2.amazonaws.com/data/images"
TERMS = (
    "The photos belong to YFCC100M. Each is under the Creative Commons licence that its owner "
    "chose, which may require credit and forbid commercial use or changes. Obtain permission to "
    "use the data set by the steps at https://multimediacommons.wordpress.com/yfcc100m-core-dataset/"
)
# This many photos in a row, each failing after all its retries, mean that the host is down.
FAILURES_IN_A_ROW = 50

Outcome = Literal["fetched", "dead", "unreachable", "refused"]

_MAX_PHOTO_BYTES = 50_000_000
_HASH = re.compile(r"[0-9a-f]{6,64}")
_DEAD_FORMAT = "imagechat_jax.dead_photos"

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def dead_photos(path: Path, url: str) -> Iterator[set[str]]:
    """Yields the photos that the host is known to lack, and saves them however the block ends."""
    dead: set[str] = set()
    if path.exists():
        stored = storage.read_format(path, _DEAD_FORMAT, 1)
        if stored.get("host") == storage.digest(url):
            dead.update(stored.get("photos", ()))
    try:
        yield dead
    finally:
        # A digest, since a mirror's address may hold a password.
        header = {"format": _DEAD_FORMAT, "format_version": 1, "host": storage.digest(url)}
        storage.write_json(path, header | {"photos": sorted(dead)})


def fetch_photos(
    photos: Sequence[str], url: str, folder: Path, workers: int
) -> Iterator[tuple[str, Outcome]]:
    """Yields outcomes as they come, and ends early if the host seems to be down."""
    reasons: collections.Counter[str] = collections.Counter()
    failures = 0
    with ThreadPool(workers) as pool, contextlib.closing(Fetcher(workers)) as fetcher:
        results = pool.imap_unordered(lambda p: (p, *_fetch_photo(fetcher, p, url, folder)), photos)
        bar = progress.bar("Photos", results, total=len(photos), unit=" photos", delay=2)
        for photo, outcome, reason in bar:
            yield photo, outcome
            reasons.update([reason] if reason else [])
            failures = failures + 1 if outcome == "unreachable" else 0
            if failures == FAILURES_IN_A_ROW:
                _log.warning("Stopping, because %d photos in a row failed.", failures)
                break
    for reason, count in reasons.most_common():
        _log.warning("Failed photos: %d (%s).", count, reason)


def _fetch_photo(fetcher: Fetcher, photo: str, url: str, folder: Path) -> tuple[Outcome, str]:
    """Returns the outcome and, for a failure, its reason."""
    if not _HASH.fullmatch(photo):
        return "refused", "the name is not a YFCC100M hash"
    try:
        content = fetcher.read(f"{url}/{photo[:3]}/{photo[3:6]}/{photo}.jpg", _MAX_PHOTO_BYTES)
        open_photo(content)
    except FetchError as error:
        if error.gone:
            return "dead", ""
        return "unreachable" if error.is_transient else "refused", str(error)
    except PhotoError:
        return "refused", "the answer is not a whole image"
    storage.write_bytes(folder / f"{photo}.jpg", content)
    return "fetched", ""
