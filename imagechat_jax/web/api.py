"""The HTTP API: forms in, JSON out. Where a command does the same job, the JSON is the same."""

import dataclasses
import inspect
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import Depends, FastAPI, File, Form, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from imagechat_jax.conversation.profile import Profile
from imagechat_jax.core import network
from imagechat_jax.errors import UserError
from imagechat_jax.web.middleware import PageGuard
from imagechat_jax.web.service import Service

Text = Annotated[str, Form()]
OptionalText = Annotated[str | None, Form()]
OptionalFile = Annotated[UploadFile | None, File()]
Json = dict[str, Any]


def build(service: Service) -> FastAPI:
    api = FastAPI(openapi_url=None, dependencies=[Depends(_refuse_unknown_fields)])

    @api.get("/models")
    def models() -> Json:
        chat = {name: {"styles": styles} for name, styles in service.styles.items()}
        return {"chat": chat, "narrative": service.narrates}

    @api.post("/chat")
    def chat(
        photo: UploadFile,
        style: OptionalText = None,
        history: Annotated[Sequence[str], Form()] = (),
        model: OptionalText = None,
    ) -> Json:
        with service.working_on(data := photo.file.read()):
            reply = service.chatbot(model).reply(data, style, history)
        return {"reply": reply.text, "alternatives": reply.alternatives}

    @api.post("/ask")
    def ask(photo: UploadFile, question: Text) -> Json:
        with service.working_on(data := photo.file.read()):
            return dataclasses.asdict(service.narrator.ask(data, question))

    @api.post("/question")
    def question(photo: UploadFile) -> Json:
        with service.working_on(data := photo.file.read()):
            asked = service.narrator.question(data)
        return {"question": asked.text, "choices": asked.choices}

    @api.post("/narrate")
    def narrate(
        photo: UploadFile,
        question: OptionalText = None,
        answer: OptionalText = None,
        profile: OptionalFile = None,
    ) -> Json:
        with service.working_on(data := photo.file.read()):
            narrative = service.narrator.narrate(data, question, answer, _profile(profile))
        return {**dataclasses.asdict(narrative), "text": narrative.text}

    @api.post("/remember")
    def remember(
        photo: UploadFile, question: Text, answer: Text, profile: OptionalFile = None
    ) -> Response:
        with service.working_on(data := photo.file.read()):
            longer = service.narrator.remember(_profile(profile), data, question, answer)
        return Response(longer.to_json(), media_type="application/json")

    for mistake in (UserError, RequestValidationError, HTTPException):
        api.add_exception_handler(mistake, _explain)
    return api


async def _refuse_unknown_fields(request: Request) -> None:
    """FastAPI would pass over them, and a mistyped `style` would get a reply in no style."""
    known = inspect.signature(request.scope["endpoint"]).parameters
    if field := next(iter(request.query_params), None):
        raise UserError(f"{field[:80]!r} is in the address. Send every field in the form.")
    for field in (form := await request.form()):
        if field not in known:
            raise UserError(network.unknown_field(field, known))
        if field != "history" and len(form.getlist(field)) > 1:  # It would keep only the last.
            raise UserError(f"The field {field!r} is given more than once. Send one.")


def _profile(upload: UploadFile | None) -> Profile:
    return Profile() if upload is None else Profile.from_json(upload.file.read())


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return PageGuard.refusal(error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        field = error.errors()[0]["loc"][1]
        how = f"a file: curl -F {field}=@FILE" if field in ("photo", "profile") else "text"
        return PageGuard.refusal(400, f"Send a multipart form whose field {field!r} is {how}.")
    return PageGuard.refusal(400, str(error))
