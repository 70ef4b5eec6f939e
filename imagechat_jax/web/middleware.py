"""What a request must pass before it reaches the API or Gradio.

Gradio has dozens of routes, and more with each release. Some store uploads where anyone with
the address can read them, fetch URLs, or replay a session. The page needs none of those, so
the routes that it does need are listed here, and all others are closed.
"""

import re
from typing import ClassVar

import pydantic
from starlette.requests import Request

from imagechat_jax.core.guard import Guard, Refusal
from imagechat_jax.web.service import MAX_PHOTO_BYTES

MAX_REQUEST_BYTES = 40_000_000  # The largest photo in base64, with a history or a profile.

_EVENT = "/gradio_api/run/predict"
_OPEN = re.compile(
    r"GET /(|config|theme\.css|favicon\.ico|manifest\.json)"
    r"|GET /(assets|static|svelte)(/\w[\w.-]*)+"
    rf"|POST {_EVENT}"
    r"|[A-Z]+ /api/\w+"
)


class _Event(pydantic.BaseModel):
    """All that Gradio is shown of a page's event.

    With no session id it remembers nothing. With no objects among the data, nothing can name
    a file or a URL for it to fetch.
    """

    fn_index: int
    data: list[str | list[str] | None]


class PageGuard(Guard):
    max_bytes, error_key = MAX_REQUEST_BYTES, "error"
    too_large = (
        f"The request is over {MAX_REQUEST_BYTES // 10**6} MB. "
        f"Shrink the photo to {MAX_PHOTO_BYTES // 10**6} MB or less."
    )
    headers: ClassVar = {
        # Gradio's own scripts are inline, and its templates are evaluated.
        "content-security-policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"
    }

    def check(self, request: Request) -> None:
        path = request.scope["path"]
        if not _OPEN.fullmatch(f"{request.method} {path}"):
            raise Refusal(404, "There is nothing at this address.")
        if not path.startswith("/api/"):  # The API refuses a query by name.
            request.scope["query_string"] = b""  # Gradio's `?deep_link=` reads a file.

    def cleaned(self, request: Request, body: bytes) -> bytes:
        if request.scope["path"] != _EVENT:
            return body
        try:
            return _Event.model_validate_json(body).model_dump_json().encode()
        except pydantic.ValidationError:
            raise Refusal(400, "This address is the page's own. Programs use /api/.") from None
