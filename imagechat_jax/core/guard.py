"""What every request must pass, on the page's server and on a study's."""

from collections.abc import Mapping
from typing import ClassVar

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Refusal(Exception):
    """Raised with an HTTP status and a message."""


class Guard:
    """ASGI middleware that checks a request's Host and size, and adds headers to each response.

    Without the Host check, another site reaches a local server by pointing its name at this
    machine (DNS rebinding). With no `host_names`, any will do.
    """

    max_bytes: ClassVar[int]
    too_large: ClassVar[str]
    headers: ClassVar[Mapping[str, str]]
    error_key: ClassVar[str]  # Where a refusal's JSON holds its message.

    def __init__(self, app: ASGIApp, host_names: tuple[str, ...]) -> None:
        self._app, self._host_names = app, host_names

    @classmethod
    def refusal(cls, status: int, message: str) -> JSONResponse:
        return JSONResponse({cls.error_key: message}, status)

    def check(self, request: Request) -> None:
        """Raises `Refusal` for a bad path or header, before any of the body is read."""

    def cleaned(self, request: Request, body: bytes) -> bytes:
        """Returns the body that the app is shown, or raises `Refusal`."""
        return body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def replay() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = {**self.headers, "x-content-type-options": "nosniff"}
                MutableHeaders(scope=message).update(headers)
            await send(message)

        try:
            unread = [await self._admitted_body(Request(scope, receive))]
        except Refusal as refused:
            return await self.refusal(*refused.args)(scope, receive, send_with_headers)
        except ClientDisconnect:
            return None
        return await self._app(scope, replay, send_with_headers)

    async def _admitted_body(self, request: Request) -> bytes:
        if (names := self._host_names) and request.url.hostname not in names:
            raise Refusal(400, f"Open this page at {names[-1]}, or serve it with --host.")
        self.check(request)
        if int(request.headers.get("content-length", 0)) > self.max_bytes:
            raise Refusal(413, self.too_large)
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self.max_bytes:  # A chunked request states no length.
                raise Refusal(413, self.too_large)
        return self.cleaned(request, bytes(body))
