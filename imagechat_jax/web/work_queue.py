"""One bounded queue for all of the models' work."""

import asyncio
import contextlib
import contextvars
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from concurrent import futures
from typing import TypeVar

from imagechat_jax.core import cancellation
from imagechat_jax.core.guard import Refusal

T = TypeVar("T")

PLACES = 32  # Each may hold a request's body.
_RETRY_SECONDS = 5


class WorkQueue:
    """Runs jobs one at a time, in the order of their arrival.

    One job already uses every core, and an opened photo can take a gigabyte. A job runs in its
    request's context, so it ends at its next `cancellation.check` once the client has left.
    """

    def __init__(self, places: int = PLACES) -> None:
        self.places, self.taken = places, 0
        self._worker, self._was_asked = futures.ThreadPoolExecutor(1, "models"), False

    @contextlib.contextmanager
    def place(self) -> Iterator[None]:
        """Holds a place for one request. Only the event loop calls this, so it needs no lock."""
        if self.taken >= self.places:
            message = f"The server is busy. Try again in {_RETRY_SECONDS} seconds."
            raise Refusal(429, message, {"retry-after": str(_RETRY_SECONDS)})
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1

    def run(self, job: Callable[[], T]) -> asyncio.Future[T]:
        """Returns the job's result, to be awaited. Cancelling that drops a job that still waits."""
        context, self._was_asked = contextvars.copy_context(), True
        return asyncio.get_running_loop().run_in_executor(self._worker, context.run, job)

    def before_requests(self, job: Callable[[], object]) -> None:
        """Runs a job that nobody asked for. The first request stops it, and so does Ctrl-C."""
        if self._was_asked:
            return
        with cancellation.scope():
            running = self._worker.submit(contextvars.copy_context().run, job)
            while not self._was_asked:
                if futures.wait([running], timeout=0.05).done:
                    running.result()
                    return

    async def stream(self, pieces: Generator[T, None, None]) -> AsyncIterator[T]:
        """Runs a generator as one job, which never waits for a slow reader.

        This returns once there is a first piece, so an earlier error can still set the status.
        """
        loop, made = asyncio.get_running_loop(), asyncio.Queue[list[T]]()

        def produce() -> None:
            with contextlib.closing(pieces), contextlib.suppress(cancellation.Cancelled):
                for piece in pieces:
                    cancellation.check()
                    loop.call_soon_threadsafe(made.put_nowait, [piece])

        async def consume(ready: list[T]) -> AsyncIterator[T]:
            while ready:
                yield ready[0]
                ready = await made.get()
            await job

        job = self.run(produce)
        job.add_done_callback(lambda _: made.put_nowait([]))
        try:
            first = await made.get()
        except asyncio.CancelledError:
            job.cancel()
            raise
        if not first:
            await job
        return consume(first)
