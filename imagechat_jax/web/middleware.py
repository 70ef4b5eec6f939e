"""What a request must pass before it reaches the API or Gradio.

Gradio has dozens of routes, and more with each release. Some store uploads where anyone with
the address can read them, fetch URLs, or replay a session. The page needs none of those, so
the routes that it does need are listed here, and all others are closed.
"""

import re

import pydantic
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from imagechat_jax.web.service import MAX_PHOTO_BYTES

MAX_REQUEST_BYTES = 40_000_000  # The largest photo in base64, with a history or a profile.

_EVENT = "/gradio_api/run/predict"
_OPEN = re.compile(
    r"GET /(|config|theme\.css|favicon\.ico|manifest\.json)"
    r"|GET /(assets|static|svelte)(/\w[\w.-]*)+"
    rf"|POST {_EVENT}"
    r"|[A-Z]+ /api/\w+"
)
_HEADERS = {
    # Gradio's own scripts are inline, and its templates are evaluated.
    "content-security-policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'",
    "x-content-type-options": "nosniff",
}


class _Event(pydantic.BaseModel):
    """All that Gradio is shown of a page's event.

    With no session id it remembers nothing. With no objects among the data, nothing can name
    a file or a URL for it to fetch.
    """

    fn_index: int
    data: list[str | list[str] | None]


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.response = refusal(status, message)


def refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status)


class Gate:
    def __init__(self, app: ASGIApp, host_names: tuple[str, ...]) -> None:
        self._app, self._host_names = app, host_names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            unread = [await _admitted_body(Request(scope, receive), self._host_names)]
        except _Refusal as refused:
            return await refused.response(scope, receive, send)
        except ClientDisconnect:
            return None

        async def replay() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if not scope["path"].startswith("/api/"):  # The API refuses a query by name.
            scope = {**scope, "query_string": b""}  # Gradio's `?deep_link=` reads a file.
        return await self._app(scope, replay, send_with_headers)


async def _admitted_body(request: Request, host_names: tuple[str, ...]) -> bytes:
    if host_names and request.url.hostname not in host_names:
        raise _Refusal(400, f"Open this page at {host_names[-1]}, or serve it with --host.")
    path = request.scope["path"]
    if not _OPEN.fullmatch(f"{request.method} {path}"):
        raise _Refusal(404, "There is nothing at this address.")
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_size(len(body))  # A chunked request states no length.
    if path != _EVENT:
        return bytes(body)
    try:
        return _Event.model_validate_json(body).model_dump_json().encode()
    except pydantic.ValidationError:
        raise _Refusal(400, "This address is the page's own. Programs use /api/.") from None


def _check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise _Refusal(
            413,
            f"The request is over {MAX_REQUEST_BYTES // 10**6} MB. "
            f"Shrink the photo to {MAX_PHOTO_BYTES // 10**6} MB or less.",
        )
