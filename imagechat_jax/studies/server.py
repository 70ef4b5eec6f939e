"""The raters' page and its few routes. Photos come from the study file, never from a path."""

import contextlib
import logging
import socket
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Annotated, Any

from imagechat_jax.core import network
from imagechat_jax.errors import UserError
from imagechat_jax.studies.assignment import Assignments, UnknownRater
from imagechat_jax.studies.store import StoreError, Study

try:
    import uvicorn
    from fastapi import FastAPI, Request
    from fastapi.exceptions import RequestValidationError
    from fastapi.responses import JSONResponse, Response
    from pydantic import BaseModel, Field, StrictBool, StrictInt, StrictStr, model_validator
except ImportError as error:
    raise UserError(
        f"Serving a study needs {error.name}. Install it with: pip install 'imagechat_jax[web]'"
    ) from None

MAX_REQUEST_BYTES = 256 * 1024

_PAGE = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

_log = logging.getLogger(__name__)

# A constraint also has pydantic refuse half a character, which could not be stored.
_Text = Annotated[StrictStr, Field(max_length=MAX_REQUEST_BYTES)]


class _Body(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _has_only_known_fields(cls, body: Any) -> Any:
        for field in body if isinstance(body, dict) else ():
            if field not in cls.model_fields:
                raise UserError(network.unknown_field(field, cls.model_fields))
        return body


class _Joining(_Body):
    person: StrictBool


class _Visit(_Body):
    code: _Text


class _Answer(_Visit):
    screen: Annotated[StrictInt, Field(ge=0, lt=2**63)]
    answer: list[StrictInt | _Text]


def serve(study: Study, host: str, port: int) -> None:
    """Serves until Ctrl-C. Port 0 is any free one."""
    with network.listen(host, port) as listener, contextlib.suppress(KeyboardInterrupt):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = listener.getsockname()[:2]
        app = make_app(study, names := network.host_names(listener, host))
        if not names:
            _log.warning("Anyone who can reach this machine can see the photos and take part.")
        shown = f"[{address}]" if ":" in address else address
        _log.info("Serving %s at http://%s:%d/ until Ctrl-C.", study.path.name, shown, port)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])


def make_app(study: Study, host_names: tuple[str, ...] = ()) -> FastAPI:
    """With `host_names`, another site cannot reach the app by pointing its name at this machine."""
    app, desk = FastAPI(openapi_url=None), Assignments(study)

    @app.middleware("http")
    async def guard(request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _refusal(request, host_names) or await handle(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(UserError)
    def explain(request: Request, error: UserError) -> Response:
        if isinstance(error, StoreError):
            _log.error("%s", error)  # Its path may name a system, so the rater does not see it.
            return _message(503, "Nothing was saved. Please tell the study's organiser.")
        return _message(403 if isinstance(error, UnknownRater) else 400, str(error))

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        if isinstance(cause := error.errors()[0].get("ctx", {}).get("error"), UserError):
            return explain(request, cause)
        return _message(400, "The request cannot be read. Check any text that you pasted.")

    def page(request: Request) -> Response:
        name, media_type = _PAGE[request.scope["path"]]
        content = resources.files("imagechat_jax.studies").joinpath(name).read_bytes()
        return Response(content, media_type=media_type)

    for path in _PAGE:
        app.get(path)(page)

    @app.get("/photos/{token}")
    def photo(token: str) -> Response:
        jpeg = study.jpeg(token)
        return Response(jpeg, media_type="image/jpeg") if jpeg else _message(404, "No such photo.")

    @app.get("/api/study")
    def introduction() -> dict[str, Any]:
        return desk.introduction()

    @app.post("/api/join")
    def join(body: _Joining) -> dict[str, Any]:
        return {"code": desk.join(body.person)}

    @app.post("/api/screen")
    def screen(body: _Visit) -> dict[str, Any]:
        return desk.current(body.code)

    @app.post("/api/answer")
    def answer(body: _Answer) -> dict[str, Any]:
        return desk.answer(body.code, body.screen, body.answer)

    return app


def _refusal(request: Request, host_names: tuple[str, ...]) -> Response | None:
    """Judges a request by its headers, before any of its body is read."""
    if host_names and request.url.hostname not in host_names:
        return _message(400, f"Open this study at {host_names[-1]}, or serve it with --host.")
    if request.method != "POST":
        return None
    length = request.headers.get("content-length", "")
    if "transfer-encoding" in request.headers or not length.isdigit():
        return _message(411, "Send a Content-Length.")
    if int(length) > MAX_REQUEST_BYTES:
        return _message(413, "That is too long. Please shorten it.")
    # Another site's page can post a form here without leave, but it cannot post JSON.
    if not request.headers.get("content-type", "").startswith("application/json"):
        return _message(415, "Send application/json.")
    return None


def _message(status: int, text: str) -> Response:
    return JSONResponse({"message": text}, status)
