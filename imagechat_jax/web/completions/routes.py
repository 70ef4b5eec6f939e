"""/v1/models and /v1/chat/completions."""

import json
import secrets
import time
from collections.abc import Generator
from typing import Any

from fastapi import APIRouter
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse

from imagechat_jax.core.guard import Refusal
from imagechat_jax.errors import PhotoError, UserError
from imagechat_jax.web.completions import schema
from imagechat_jax.web.completions.schema import Choice, CompletionRequest, FieldError
from imagechat_jax.web.completions.writer import Writer
from imagechat_jax.web.service import Service, UnknownModel

PREFIX = "/v1"

_EVENTS = "text/event-stream"


def router(service: Service) -> APIRouter:
    routes = APIRouter(prefix=PREFIX, responses={"4XX": {"model": schema.Error}})
    started = int(time.time())

    @routes.get("/models")
    async def list_models() -> schema.Models:
        return schema.Models(data=[schema.Model(id=n, created=started) for n in service.styles])

    @routes.get("/models/{name:path}")
    async def retrieve_model(name: str) -> schema.Model:
        return schema.Model(id=service.chat_name(name), created=started)

    @routes.post(
        "/chat/completions",
        response_model=schema.Completion,
        responses={200: {"content": {_EVENTS: {}}}},
    )
    async def create_chat_completion(request: CompletionRequest) -> Any:
        """Replies to a conversation about a photo. With `stream`, in server-sent events."""
        name = service.chat_name(request.model)
        head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time())}
        head["model"] = name

        def whole() -> schema.Completion:
            writer = Writer(request, service.chat_model(name))
            choices = [made for made in writer.write() if isinstance(made, Choice)]
            return schema.Completion.model_validate(
                {**head, "choices": choices, "usage": writer.usage()}
            )

        def events() -> Generator[str, None, None]:
            writer = Writer(request, service.chat_model(name))
            yield from _events(writer, head, request.stream_options.include_usage)

        if request.stream:
            return StreamingResponse(await service.queue.stream(events()), media_type=_EVENTS)
        return await service.queue.run(whole)

    return routes


def _events(writer: Writer, head: dict[str, Any], with_usage: bool) -> Generator[str, None, None]:
    head = {**head, "object": "chat.completion.chunk", **({"usage": None} if with_usage else {})}
    begun = set[int]()

    def chunk(index: int, delta: dict[str, str], reason: str | None = None) -> str:
        delta = delta if index in begun else {"role": "assistant", **delta}
        begun.add(index)
        choice = {"index": index, "delta": delta, "finish_reason": reason, "logprobs": None}
        return _event({**head, "choices": [choice]})

    try:
        for made in writer.write():
            if isinstance(made, Choice):
                if made.message.refusal:
                    yield chunk(made.index, {"refusal": made.message.refusal})
                yield chunk(made.index, {}, made.finish_reason)
            else:
                yield chunk(made[0], {"content": made[1]})
        if with_usage:
            usage = writer.usage()
            yield _event({**head, "choices": [], "usage": usage and usage.model_dump()})
    except UserError as error:
        if not begun:
            raise
        yield _event(_body(400, str(error)))
    yield "data: [DONE]\n\n"


def _event(data: Any) -> str:
    return f"data: {json.dumps(data)}\n\n"


def explain(error: Exception) -> JSONResponse:
    """Returns an error in the shape that the client turns into its own exceptions."""
    if isinstance(error, Refusal):
        code = "rate_limit_exceeded" if error.status == 429 else None
        body = _body(error.status, error.message, code=code)
        return JSONResponse(body, error.status, error.headers)
    if isinstance(error, UnknownModel):
        return JSONResponse(_body(404, str(error), "model", "model_not_found"), 404)
    if isinstance(error, RequestValidationError):
        error = _first_mistake(error)
    if isinstance(error, PhotoError):
        error = FieldError("messages", str(error), "invalid_image")
    details = (error.param, error.code) if isinstance(error, FieldError) else ()
    return JSONResponse(_body(400, str(error), *details), 400)


def _first_mistake(error: RequestValidationError) -> UserError:
    first = error.errors()[0]
    place, cause = first["loc"][1:], first.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        return FieldError(_param((*place, cause.param)), str(cause), cause.code)
    if not place or first["type"] == "json_invalid":
        return UserError("Send a JSON object, with the header Content-Type: application/json.")
    return FieldError(param := _param(place), f"{param}: {cause or first['msg']}.")


def _param(place: tuple[str | int, ...]) -> str:
    """Returns "messages[0].role", for example."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return "".join(steps).removeprefix(".")[:200].encode(errors="replace").decode()


def _body(status: int, message: str, param: str | None = None, code: str | None = None) -> Any:
    kind = "rate_limit_error" if status == 429 else "invalid_request_error"
    problem = schema.Problem(message=message, type=kind, param=param, code=code)
    return schema.Error(error=problem).model_dump()
