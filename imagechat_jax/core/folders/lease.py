"""A lock on a bucket's folder that lapses when its holder dies."""

import contextlib
import logging
import threading
import time
import uuid
from typing import Any

from google.api_core.exceptions import GoogleAPIError, NotFound, PreconditionFailed
from google.auth.exceptions import GoogleAuthError

RENEW_SECONDS = 5.0
LAPSE_SECONDS = 60.0
REQUEST_SECONDS = 10.0  # A renewal that hangs is tried again well before the lease lapses.

_OUTAGES = (GoogleAPIError, GoogleAuthError, OSError)

_log = logging.getLogger(__name__)


class Lease:
    """The holder keeps rewriting one object, and a newcomer watches whether it changes.

    No clocks are compared. Every write names the generation that it replaces, so of two
    newcomers only one can win.
    """

    def __init__(self, bucket: Any, name: str) -> None:
        self._bucket, self._name = bucket, name
        self._token = uuid.uuid4().hex.encode()
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def acquire(self) -> bool:
        _, first = self._read()
        generation, deadline = first, time.monotonic() + LAPSE_SECONDS
        if first:
            _log.info(
                "Waiting up to %d s to see if the workdir's last run is alive.", LAPSE_SECONDS
            )
        while generation and time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 5)
            _, generation = self._read()
            if generation not in (0, first):
                return False
        # A retried write that had got through fails here too, so ownership is read back.
        with contextlib.suppress(PreconditionFailed):
            self._write(generation)
        if held := self.is_held():
            self._renewer.start()
        return held

    def is_held(self) -> bool:
        return self._read()[0] == self._token

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        with contextlib.suppress(*_OUTAGES):  # Then it lapses.
            token, generation = self._read()
            if token == self._token:
                self._bucket.blob(self._name).delete(if_generation_match=generation)

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with contextlib.suppress(*_OUTAGES):  # The next turn tries again.
                token, generation = self._read()
                if token == self._token:
                    self._write(generation)

    def _read(self) -> tuple[bytes, int]:
        """Returns the holder's token and the object's generation, which is 0 if it is absent."""
        blob = self._bucket.blob(self._name)
        try:
            return blob.download_as_bytes(timeout=REQUEST_SECONDS), blob.generation
        except NotFound:
            return b"", 0

    def _write(self, generation: int) -> None:
        blob = self._bucket.blob(self._name)
        blob.cache_control = "no-store"  # A public bucket would otherwise serve stale copies.
        blob.upload_from_string(
            self._token, if_generation_match=generation, timeout=REQUEST_SECONDS
        )
