"""The raters' page and its few routes. Photos come from the study file, never from a path."""

import contextlib
import logging
from collections.abc import Iterator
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
    from pydantic import Field, StrictBool, StrictInt, StrictStr

    from imagechat_jax.core.guard import Body, Guard, Refusal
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

_log = logging.getLogger(__name__)

# A constraint also has pydantic refuse half a character, which could not be stored.
_Text = Annotated[StrictStr, Field(max_length=MAX_REQUEST_BYTES)]


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"message": message}, status)


@contextlib.contextmanager
def _admit(request: Request) -> Iterator[None]:
    if request.method == "POST":
        headers = request.headers
        if "transfer-encoding" in headers or not headers.get("content-length", "").isdigit():
            raise Refusal(411, "Send a Content-Length.")
        # Another site's page can post a form here, but JSON needs a CORS preflight.
        if not headers.get("content-type", "").startswith("application/json"):
            raise Refusal(415, "Send application/json.")
    yield


class _Joining(Body):
    person: StrictBool


class _Visit(Body):
    code: _Text


class _Answer(_Visit):
    screen: Annotated[StrictInt, Field(ge=0, lt=2**63)]
    answer: list[StrictInt | _Text]


def serve(study: Study, host: str, port: int) -> None:
    """Serves until Ctrl-C. Port 0 is any free one."""
    with network.listen(host, port) as listener, contextlib.suppress(KeyboardInterrupt):
        app = make_app(study, names := network.host_names(listener, host))
        if not names:
            _log.warning("Anyone who can reach this machine can see the photos and take part.")
        _log.info("Serving %s at %s/ until Ctrl-C.", study.path.name, network.url(listener))
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])


def make_app(study: Study, host_names: tuple[str, ...] = ()) -> FastAPI:
    app, assignments = FastAPI(openapi_url=None), Assignments(study)
    app.add_middleware(
        Guard,
        host_names,
        MAX_REQUEST_BYTES,
        too_large="That is too long. Please shorten it.",
        admit=_admit,
        refuse=lambda request, refusal: _refusal(refusal.status, refusal.message),
    )

    @app.exception_handler(UserError)
    def explain(request: Request, error: UserError) -> Response:
        if isinstance(error, StoreError):
            _log.error("%s", error)  # Its path may name a system, so the rater does not see it.
            return _refusal(503, "Nothing was saved. Please tell the study's organiser.")
        return _refusal(403 if isinstance(error, UnknownRater) else 400, str(error))

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        if isinstance(cause := error.errors()[0].get("ctx", {}).get("error"), UserError):
            return explain(request, cause)
        return _refusal(400, "The request cannot be read. Check any text that you pasted.")

    def page(request: Request) -> Response:
        name, media_type = _PAGE[request.scope["path"]]
        content = resources.files("imagechat_jax.studies").joinpath(name).read_bytes()
        return Response(content, media_type=media_type)

    for path in _PAGE:
        app.get(path)(page)

    @app.get("/photos/{token}")
    def photo(token: str) -> Response:
        jpeg = study.jpeg(token)
        return Response(jpeg, media_type="image/jpeg") if jpeg else _refusal(404, "No such photo.")

    @app.get("/api/study")
    def introduction() -> dict[str, Any]:
        return assignments.introduction()

    @app.post("/api/join")
    def join(body: _Joining) -> dict[str, Any]:
        return {"code": assignments.join(body.person)}

    @app.post("/api/screen")
    def screen(body: _Visit) -> dict[str, Any]:
        return assignments.current(body.code)

    @app.post("/api/answer")
    def answer(body: _Answer) -> dict[str, Any]:
        return assignments.answer(body.code, body.screen, body.answer)

    return app
