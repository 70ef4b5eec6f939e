"""Fetching files over an unreliable connection."""

import contextlib
import random
import threading
from collections.abc import Iterator
from pathlib import Path

import requests
import urllib3

from imagechat_jax import progress

ATTEMPTS = 5
FIRST_WAIT_SECONDS = 1.0  # It doubles with each attempt.
_LONGEST_WAIT_SECONDS = 60.0
_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 1 << 16


class FetchError(Exception):
    """A failed request. `status` is None if no whole answer came."""

    def __init__(self, reason: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.status = status
        self.retry_after = retry_after

    @property
    def gone(self) -> bool:
        return self.status in (404, 410)

    @property
    def passing(self) -> bool:
        """Whether the same request may well work later."""
        return self.status is None or self.status in (408, 429) or self.status >= 500


class Fetcher:
    """Retries passing failures. Threads may share it, and each keeps its connection open."""

    def __init__(self) -> None:
        self.stopped = threading.Event()
        self._sessions: dict[int, requests.Session] = {}

    def close(self) -> None:
        self.stopped.set()
        for session in list(self._sessions.values()):
            session.close()

    def read(self, url: str, max_bytes: int) -> bytes:
        failures = 0
        while True:
            try:
                with self._request(url) as response:
                    content = bytearray()
                    for chunk in response.iter_content(_CHUNK_BYTES):
                        content += chunk
                        if len(content) > max_bytes:
                            raise FetchError(f"over {max_bytes:,} bytes", response.status_code)
                    return bytes(content)
            except FetchError as error:
                failures += 1
                self._wait_or_raise(error, failures)

    def complete(self, url: str, partial: Path) -> None:
        """Fetches whatever the file `partial` still lacks."""
        partial.touch()
        failures, furthest = 0, partial.stat().st_size
        while True:
            try:
                return self._append(url, partial)
            except FetchError as error:
                if error.status == 416:  # Nothing lies past the end of what we have.
                    return
                # A long file may drop many times; only attempts that gain nothing count.
                size = partial.stat().st_size
                failures = 1 if size > furthest else failures + 1
                furthest = max(furthest, size)
                self._wait_or_raise(error, failures)

    def _append(self, url: str, partial: Path) -> None:
        start = partial.stat().st_size
        with self._request(url, start) as response:
            if response.status_code != 206:  # The server ignored the range.
                start = 0
            length = response.headers.get("Content-Length", "")
            total = start + int(length) if length.isdecimal() else None
            with (
                open(partial, "ab" if start else "wb") as file,
                progress.bar("Text", total=total, initial=start, unit="B", unit_scale=True) as bar,
            ):
                # Undecoded, since some servers call a .tgz file gzip-encoded.
                for chunk in response.raw.stream(_CHUNK_BYTES, decode_content=False):
                    bar.update(file.write(chunk))

    @contextlib.contextmanager
    def _request(self, url: str, start: int = 0) -> Iterator[requests.Response]:
        if (thread := threading.get_ident()) not in self._sessions:
            self._sessions[thread] = requests.Session()
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        try:
            with self._sessions[thread].get(
                url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS
            ) as response:
                if not response.ok:
                    wait = response.headers.get("Retry-After", "")
                    status = response.status_code
                    raise FetchError(
                        f"HTTP {status}", status, float(wait) if wait.isdecimal() else 0
                    )
                yield response
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise FetchError(f"the connection failed: {type(error).__name__}") from error

    def _wait_or_raise(self, error: FetchError, failures: int) -> None:
        # The jitter keeps parallel workers from all coming back at once.
        wait = FIRST_WAIT_SECONDS * 2 ** (failures - 1) * random.uniform(0.5, 1.5)
        wait = min(max(wait, error.retry_after), _LONGEST_WAIT_SECONDS)
        if not error.passing or failures >= ATTEMPTS or self.stopped.wait(wait):
            raise error
