"""Fetching files over an unreliable connection."""

import io
from pathlib import Path
from typing import BinaryIO

import requests
import urllib3

from imagechat_jax.core import progress

RETRY = urllib3.Retry(
    total=4,
    status_forcelist=(408, 429, *range(500, 600)),
    raise_on_status=False,
    backoff_factor=1.0,
    backoff_jitter=1.0,  # So that parallel workers do not all come back at once.
    retry_after_max=60,
)
_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 1 << 16


class FetchError(Exception):
    """A failed request. `status` is None if no whole answer came."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.gone = status in (404, 410)
        self.is_transient = status is None or status in RETRY.status_forcelist


class Fetcher:
    """Retries transient failures. As many threads as `connections` may share it."""

    def __init__(self, connections: int = 1) -> None:
        self._adapter = requests.adapters.HTTPAdapter(pool_maxsize=connections, max_retries=RETRY)

    def close(self) -> None:
        self._adapter.close()

    def read(self, url: str, max_bytes: int) -> bytes:
        self._fill(content := io.BytesIO(), url, max_bytes)
        return content.getvalue()

    def complete(self, url: str, partial: Path) -> None:
        """Fetches whatever the file `partial` still lacks."""
        with partial.open("ab") as file:
            self._fill(file, url, None)

    def _fill(self, file: BinaryIO, url: str, max_bytes: int | None) -> None:
        """Resumes a body that breaks off, which the adapter's retries do not cover."""
        retry, furthest = RETRY, file.tell()
        while True:
            try:
                return self._append(file, url, max_bytes)
            except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
                if file.tell() > furthest:  # A long file may drop many times, and still gain.
                    retry, furthest = RETRY, file.tell()
                if isinstance(error, requests.RequestException) or not retry.total:
                    raise FetchError(f"the connection failed: {type(error).__name__}") from error
                retry = retry.increment("GET", error=error)
                retry.sleep()

    def _append(self, file: BinaryIO, url: str, max_bytes: int | None) -> None:
        session, start = requests.Session(), file.tell()  # Only the adapter is thread-safe.
        for scheme in ("http://", "https://"):
            session.mount(scheme, self._adapter)
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        with session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            if (status := response.status_code) == 416 and start:  # Nothing lies past what we have.
                return
            if not response.ok:
                raise FetchError(f"HTTP {status}", status)
            if status != 206:  # The server ignored the range.
                start = file.truncate(file.seek(0))
            length = response.raw.length_remaining
            shown = {"total": length and start + length, "initial": start, "unit_scale": True}
            with progress.bar("Text", unit="B", disable=bool(max_bytes), **shown) as bar:
                # Undecoded, since some servers call a .tgz file gzip-encoded.
                for chunk in response.raw.stream(_CHUNK_BYTES, decode_content=False):
                    bar.update(file.write(chunk))
                    if max_bytes and file.tell() > max_bytes:
                        raise FetchError(f"over {max_bytes:,} bytes", status)
