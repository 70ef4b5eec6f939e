"""A folder in a Google Cloud Storage bucket, worked on through a local copy."""

import base64
import contextlib
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import google.cloud.storage as gcs
import google_crc32c
import requests
from google.api_core.exceptions import GoogleAPIError, NotFound
from google.auth.exceptions import GoogleAuthError
from google.cloud.storage.exceptions import DataCorruption

from imagechat_jax.core import storage
from imagechat_jax.core.folders.lease import Lease
from imagechat_jax.core.folders.local import LOCK, Folder
from imagechat_jax.errors import UserError

_TRANSFERS = 8
_UPLOAD_SECONDS = 600  # For each chunk of 100 MiB. The client's own 60 s needs a fast uplink.
_FAILURES = (GoogleAPIError, GoogleAuthError, DataCorruption, requests.RequestException)


class BucketFolder(Folder):
    """The bucket is authoritative: the local copy may be lost at any time."""

    def __init__(self, url: str, copy: Path) -> None:
        super().__init__(copy)
        self._url = url
        self._bucket_name, _, prefix = url.removeprefix("gs://").partition("/")
        if not self._bucket_name[:1].isalnum() or not self._bucket_name[-1].isalnum():
            raise UserError(f"{url} names no bucket. Write it as gs://BUCKET/FOLDER.")
        self._prefix = prefix and f"{prefix}/"
        self._lease: Lease | None = None
        self._client: Any = None

    def __str__(self) -> str:
        return self._url

    def names(self, name: str = "") -> list[str]:
        prefix = self._prefix + (name and f"{name}/")
        with self._connected() as bucket:
            listing = bucket.list_blobs(prefix=prefix, delimiter="/")
            found = [blob.name for blob in listing] + list(listing.prefixes)
        return sorted({full.removeprefix(prefix).rstrip("/") for full in found} - {""})

    def fetch(self, name: str) -> Path:
        def download(path: Path, blob: Any) -> None:
            if not _matches(path, blob):
                with storage.atomic(path) as scratch:
                    blob.download_to_filename(scratch)

        with self._connected() as bucket, ThreadPoolExecutor(_TRANSFERS) as pool:
            blobs = self._blobs(bucket, name)
            if not blobs:
                storage.remove(self.path / name)
            for path in set(self._files(name)) - set(blobs):
                path.unlink()
            list(pool.map(download, blobs, blobs.values()))
        return self.path / name

    def publish(self, name: str) -> None:
        def upload(path: Path) -> None:
            blob = bucket.blob(self._prefix + path.relative_to(self.path).as_posix())
            blob.upload_from_filename(path, timeout=_UPLOAD_SECONDS)

        with self._connected() as bucket, ThreadPoolExecutor(_TRANSFERS) as pool:
            blobs = self._blobs(bucket, name)
            changed = [path for path in self._files(name) if not _matches(path, blobs.get(path))]
            self._check_lease()
            list(pool.map(upload, changed))

    def drop_copy(self, name: str) -> None:
        shutil.rmtree(self.path / name, ignore_errors=True)  # Hosts may share the copy.

    def remove(self, name: str) -> None:
        with self._connected() as bucket:
            self._check_lease()
            for blob in self._blobs(bucket, name).values():
                with contextlib.suppress(NotFound):  # A request that was retried finds it gone.
                    blob.delete()
        super().remove(name)

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        with super().lock():
            with self._connected() as bucket:
                lease = Lease(bucket, self._prefix + LOCK)
                if not lease.acquire():
                    raise self._in_use()
            self._lease = lease
            try:
                self._discard_copy()
                yield
            finally:
                self._lease = None
                lease.release()
                self._discard_copy()

    def _discard_copy(self) -> None:
        """Empties the local copy, since a killed run's files may never have been uploaded."""
        for path in self.path.iterdir():
            if path.name != LOCK:
                storage.remove(path)

    def _check_lease(self) -> None:
        if self._lease and not self._lease.is_held():
            raise UserError(
                f"Another run took over {self} while this one was stalled or cut off, so this "
                "one stops. Let the other go on."
            )

    def _files(self, name: str) -> list[Path]:
        top = self.path / name
        return [path for path in (top, *top.rglob("*")) if path.is_file()]

    def _blobs(self, bucket: Any, name: str) -> dict[Path, Any]:
        """Returns the objects at or under a name, by their local path."""
        blobs = {}
        for blob in bucket.list_blobs(prefix=self._prefix + name):
            parts = blob.name.removeprefix(self._prefix).split("/")
            path = self.path.joinpath(*parts)
            # The web console marks folders with a final slash, and any name may hold "..".
            if not {"", ".."} & set(parts) and path.is_relative_to(self.path / name):
                blobs[path] = blob
        return blobs

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Any]:
        """Yields the bucket. What fails here has been retried by the client, if that can help."""
        try:
            self._client = self._client or gcs.Client(project=None)
            yield self._client.bucket(self._bucket_name)
        except _FAILURES as error:
            raise UserError(
                f"Cannot use {self}: {error}. Check the bucket's name, the connection and your "
                "access (gcloud auth application-default login), then repeat the command."
            ) from None


def _matches(path: Path, blob: Any) -> bool:
    if blob is None or not path.is_file() or path.stat().st_size != blob.size:
        return False
    checksum = google_crc32c.Checksum()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum.update(chunk)
    return bool(base64.b64encode(checksum.digest()).decode() == blob.crc32c)
