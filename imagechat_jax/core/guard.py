"""What every request must pass, on the page's server and on a study's."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import anyio
import pydantic
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from imagechat_jax.core import cancellation, network
from imagechat_jax.errors import UserError

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
}
_STALLED_SECONDS = 60


@dataclasses.dataclass
class Refusal(Exception):
    status: int
    message: str
    headers: Mapping[str, str] | None = None


class Body(pydantic.BaseModel):
    """A request's JSON. An unknown field is refused, with the nearest known one."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _has_only_known_fields(cls, body: Any) -> Any:
        for field in body if isinstance(body, dict) else ():
            if field not in cls.model_fields:
                raise UserError(network.unknown_field(field, cls.model_fields))
        return body


@dataclasses.dataclass
class Guard:
    """ASGI middleware that checks a request's Host and size, and ends it when its client leaves.

    Attributes:
      app: Sees only admitted requests, each with its whole body.
      host_names: Without this check, another site reaches a local server by pointing its name at
        this machine (DNS rebinding). If it is empty, any name will do.
      max_bytes: Of a body.
      too_large: The message for a longer one.
      admit: Is entered before any of the body is read and left after the response. It may raise
        `Refusal`.
      refuse: Words a refusal as the app words its errors.
    """

    app: ASGIApp
    host_names: tuple[str, ...]
    max_bytes: int
    too_large: str
    admit: Callable[[Request], contextlib.AbstractContextManager[None]]
    refuse: Callable[[Request, Refusal], Response]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope, receive)
        try:
            if (names := self.host_names) and request.url.hostname not in names:
                raise Refusal(400, f"Open this page at {names[-1]}, or serve it with --host.")
            with self.admit(request), cancellation.scope():
                await self._serve(request, await self._body(request), send_with_headers)
        except Refusal as refusal:
            await self.refuse(request, refusal)(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass

    async def _body(self, request: Request) -> bytes:
        if int(request.headers.get("content-length", 0)) > self.max_bytes:
            raise Refusal(413, self.too_large)
        body = bytearray()
        with anyio.move_on_after(_STALLED_SECONDS) as patience:
            async for chunk in request.stream():
                body += chunk
                if len(body) > self.max_bytes:  # A chunked request states no length.
                    raise Refusal(413, self.too_large)
                patience.deadline = anyio.current_time() + _STALLED_SECONDS
            return bytes(body)
        # A link that died in silence would otherwise hold its place for ever.
        raise Refusal(408, "The request stopped arriving. Send it again.")

    async def _serve(self, request: Request, body: bytes, send: Send) -> None:
        """Runs the app, and cancels it if the client leaves before the response is whole."""
        unread, is_answered = [body], False

        async def replay() -> Message:
            if not unread:
                await anyio.sleep_forever()  # `watch` listens for the client's leaving.
            return {"type": "http.request", "body": unread.pop()}

        async def send_and_note(message: Message) -> None:
            nonlocal is_answered
            is_answered = message["type"] == "http.response.body" and not message.get("more_body")
            await send(message)

        async def watch() -> None:
            await request.receive()  # After the body, only a disconnect can come.
            if not is_answered:
                tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            await self.app(request.scope, replay, send_and_note)
            tasks.cancel_scope.cancel()
