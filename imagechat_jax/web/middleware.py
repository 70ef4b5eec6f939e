"""What a request must pass before it reaches the page or the API."""

import contextlib
from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp

from imagechat_jax.core.guard import Guard
from imagechat_jax.web import api
from imagechat_jax.web.service import MAX_PHOTO_BYTES
from imagechat_jax.web.work_queue import WorkQueue

MAX_REQUEST_BYTES = 40_000_000  # The largest photo in base64, with a history or a profile.

_TOO_LARGE = (
    f"The request is over {MAX_REQUEST_BYTES // 10**6} MB. "
    f"Shrink the photo to {MAX_PHOTO_BYTES // 10**6} MB or less."
)


def guarded(
    app: ASGIApp, queue: WorkQueue, host_names: tuple[str, ...], origins: Sequence[str]
) -> ASGIApp:
    """Pages from `origins` may read the responses, refusals included."""

    def admit(request: Request) -> contextlib.AbstractContextManager[None]:
        return queue.place() if request.method == "POST" else contextlib.nullcontext()

    app = Guard(app, host_names, MAX_REQUEST_BYTES, _TOO_LARGE, admit, api.explain)
    if not origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        allow_private_network=True,
        expose_headers=["retry-after"],
    )
