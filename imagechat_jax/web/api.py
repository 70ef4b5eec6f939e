"""The HTTP API. Under /api, forms go in, and the JSON that comes out is the commands' own."""

import dataclasses
import inspect
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, File, Form, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

import imagechat_jax
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.core import network
from imagechat_jax.core.guard import Refusal
from imagechat_jax.errors import UserError
from imagechat_jax.web.completions import routes as completions
from imagechat_jax.web.service import Service, checked_photo

Text = Annotated[str, Form()]
OptionalText = Annotated[str | None, Form()]
OptionalFile = Annotated[UploadFile | None, File()]
Json = dict[str, Any]


class Mistake(BaseModel):
    error: str


def build(service: Service) -> FastAPI:
    # FastAPI's own pages for reading the description load scripts from another host.
    app = FastAPI(
        title="imagechat", version=imagechat_jax.__version__, docs_url=None, redoc_url=None
    )
    app.include_router(form_routes(service), prefix="/api", responses={"4XX": {"model": Mistake}})
    app.include_router(completions.router(service))

    @app.get("/health")
    async def health() -> Json:
        """Answers at once, however busy the models are."""
        return {"status": "ok", "requests": service.queue.taken, "places": service.queue.places}

    for mistake in (UserError, RequestValidationError, HTTPException):
        app.add_exception_handler(mistake, explain)
    return app


def form_routes(service: Service) -> APIRouter:
    api = APIRouter(dependencies=[Depends(refuse_unknown_fields)])

    @api.get("/models")
    async def models() -> Json:
        chat = {name: {"styles": styles} for name, styles in service.styles.items()}
        return {"chat": chat, "narrative": service.narrates}

    @api.post("/chat")
    async def chat(
        photo: UploadFile,
        style: OptionalText = None,
        history: Annotated[Sequence[str], Form()] = (),
        model: OptionalText = None,
    ) -> Json:
        data = checked_photo(await photo.read())
        reply = await service.queue.run(lambda: service.chatbot(model).reply(data, style, history))
        return {"reply": reply.text, "alternatives": reply.alternatives}

    @api.post("/ask")
    async def ask(photo: UploadFile, question: Text) -> Json:
        data, narrator = checked_photo(await photo.read()), service.narrator
        return dataclasses.asdict(await service.queue.run(lambda: narrator.ask(data, question)))

    @api.post("/question")
    async def question(photo: UploadFile) -> Json:
        data, narrator = checked_photo(await photo.read()), service.narrator
        asked = await service.queue.run(lambda: narrator.question(data))
        return {"question": asked.text, "choices": asked.choices}

    @api.post("/narrate")
    async def narrate(
        photo: UploadFile,
        question: OptionalText = None,
        answer: OptionalText = None,
        profile: OptionalFile = None,
        style: OptionalText = None,
    ) -> Json:
        data, narrator = checked_photo(await photo.read()), service.narrator
        narrative = await service.queue.run(
            lambda: narrator.narrate(data, question, answer, _profile(profile), style=style)
        )
        return {**dataclasses.asdict(narrative), "text": narrative.text}

    @api.post("/remember")
    async def remember(
        photo: UploadFile, question: Text, answer: Text, profile: OptionalFile = None
    ) -> Response:
        data, narrator = checked_photo(await photo.read()), service.narrator
        longer = await service.queue.run(
            lambda: narrator.remember(_profile(profile), data, question, answer).to_json()
        )
        return Response(longer, media_type="application/json")

    return api


async def refuse_unknown_fields(request: Request) -> None:
    """FastAPI would pass over them, and a mistyped `style` would get a reply in no style."""
    known = inspect.signature(request.scope["endpoint"]).parameters
    if field := next(iter(request.query_params), None):
        raise UserError(f"{field[:80]!r} is in the address. Send every field in the form.")
    for field in (form := await request.form()):
        if field not in known:
            raise UserError(network.unknown_field(field, known))
        if field != "history" and len(form.getlist(field)) > 1:  # It would keep only the last.
            raise UserError(f"The field {field!r} is given more than once. Send one.")


def explain(request: Request, error: Exception) -> Response:
    """Returns a mistake in the shape that the route's clients expect."""
    if isinstance(error, HTTPException):
        error = Refusal(error.status_code, error.detail, error.headers)
    if request.scope["path"].startswith(f"{completions.PREFIX}/"):
        return completions.explain(error)
    if isinstance(error, RequestValidationError):
        field = error.errors()[0]["loc"][1]
        how = f"a file: curl -F {field}=@FILE" if field in ("photo", "profile") else "text"
        error = UserError(f"Send a multipart form whose field {field!r} is {how}.")
    refusal = error if isinstance(error, Refusal) else Refusal(400, str(error))
    return JSONResponse({"error": refusal.message}, refusal.status, refusal.headers)


def _profile(upload: UploadFile | None) -> Profile:
    return Profile() if upload is None else Profile.from_json(upload.file.read())
