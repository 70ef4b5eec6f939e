"""Stopping work that nobody waits for any more. Long loops call `check` between their steps."""

import contextlib
import contextvars
import threading
from collections.abc import Iterator

_OVER = contextvars.ContextVar[threading.Event | None]("over", default=None)


class Cancelled(Exception):
    """The scope that asked for this work has ended."""


@contextlib.contextmanager
def scope() -> Iterator[None]:
    """On leaving, cancels the work that other threads still do in a copy of this context."""
    token = _OVER.set(over := threading.Event())
    try:
        yield
    finally:
        over.set()
        _OVER.reset(token)


def check() -> None:
    """Raises `Cancelled` if this work's scope has ended. Outside any scope it does nothing."""
    if (over := _OVER.get()) and over.is_set():
        raise Cancelled
