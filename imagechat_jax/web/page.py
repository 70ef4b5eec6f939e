"""The page and its own routes. A request brings the whole talk, and nothing of it is kept."""

import dataclasses
import io
import json
import logging
import threading
from collections.abc import Generator
from pathlib import Path
from typing import Literal, TypeVar

import pydantic
from fastapi import APIRouter, Depends, FastAPI, Response, UploadFile
from fastapi.responses import FileResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles

from imagechat_jax.conversation import abilities, answering, saved, transcript
from imagechat_jax.conversation.conversation import Conversation
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.conversation.results import Box, Narrative
from imagechat_jax.core import cancellation
from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import UserError
from imagechat_jax.text import styles
from imagechat_jax.web.api import Json, refuse_unknown_fields
from imagechat_jax.web.service import (
    MAX_PHOTO_BYTES,
    SAMPLE_PHOTO,
    TOO_LARGE,
    Service,
    checked_photo,
)

_STATIC = Path(__file__).with_name("static")
_PREVIEW = (1600, 1600)
_MAX_PROFILE_BYTES = 10_000_000  # It must fit in a request beside the largest photo.
_ABILITIES = {
    "answer": abilities.Answers,
    "ask": abilities.Asks,
    "narrate": abilities.Narrates,
    "narrate_in_style": abilities.NarratesInStyle,
    "name_regions": abilities.NamesRegions,
    "follow_profile": abilities.FollowsProfile,
}

_Model = TypeVar("_Model", bound=pydantic.BaseModel)
_log = logging.getLogger(__name__)


class _Step(pydantic.BaseModel, extra="forbid"):
    action: Literal["reply", "retry", "question", "answer", "story", "region"]
    state: Json
    model: str = ""  # With none, the narrative model answers.
    text: str = ""
    box: Box = (0, 0, 0, 0)


class _Edit(pydantic.BaseModel, extra="forbid"):
    forget: str = ""
    add: str = ""


def add_to(app: FastAPI, service: Service) -> None:
    routes = APIRouter(dependencies=[Depends(refuse_unknown_fields)])
    opening = threading.Lock()  # An opened photo can take a gigabyte.

    @routes.get("/setup")
    async def setup() -> Json:
        narrator = service.optional_narrator
        can = {name: bool(narrator and narrator.can(one)) for name, one in _ABILITIES.items()}
        models = {name: _described(service, name) for name in service.chatbots}
        return {
            "brief_answers": can["answer"] and not all(one["answers"] for one in models.values()),
            "models": models,
            "can": can | {"name_regions": can["name_regions"] and can["narrate"]},
            "state": saved.to_state(saved.Talk("", (), Profile())),
            "limits": {
                "photo_bytes": MAX_PHOTO_BYTES,
                "photo_too_large": TOO_LARGE,
                "profile_bytes": _MAX_PROFILE_BYTES,
                "profile_too_large": f"The profile is over {_MAX_PROFILE_BYTES // 10**6} MB.",
            },
        }

    @routes.get("/sample")
    async def sample() -> Response:
        return FileResponse(SAMPLE_PHOTO)

    @routes.post("/photo")
    def preview(photo: UploadFile) -> Response:
        """It needs no model, so it does not wait behind another visitor's story."""
        with opening:
            image, jpeg = open_photo(checked_photo(photo.file.read())), io.BytesIO()
            headers = {"photo-size": f"{image.width}x{image.height}"}
            image.thumbnail(_PREVIEW)
        image.save(jpeg, "JPEG", quality=88)
        return Response(jpeg.getvalue(), headers=headers, media_type="image/jpeg")

    @routes.post("/profile")
    def edited(profile: UploadFile, edit: UploadFile) -> Response:
        found, wanted = Profile.from_json(profile.file.read()), _parsed(_Edit, edit.file.read())
        found = found.forget(wanted.forget) if wanted.forget else found
        found = found.add(wanted.add) if wanted.add else found
        return Response(json.dumps(_interests(found)), media_type="application/json")

    @routes.post("/step")
    async def take(photo: UploadFile, step: UploadFile) -> Response:
        data, wanted = checked_photo(await photo.read()), _parsed(_Step, await step.read())
        lines = await service.queue.stream(_lines(_updates(service, data, wanted)))
        headers = {"x-accel-buffering": "no"}  # Or nginx would hold the words back.
        return StreamingResponse(lines, headers=headers, media_type="application/x-ndjson")

    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return FileResponse(_STATIC / "index.html")

    app.include_router(routes, prefix="/talk", include_in_schema=False)
    app.mount("/static", StaticFiles(directory=_STATIC))


def _described(service: Service, model: str) -> Json:
    bot, served = service.chatbot(model), service.chat_model(model).serve()
    groups: dict[str, list[str]] = {name: [] for name in ("its own", *styles.CLASSES)}
    classes = {style: name for name, members in styles.CLASSES.items() for style in members}
    for style in bot.styles:
        groups[classes.get(style, "its own")].append(style)
    answers = isinstance(served, abilities.Answers)
    return {"styles": groups, "any_style": bot.takes_any_style, "answers": answers}


def _interests(profile: Profile) -> Json:
    return {"profile": profile.to_dict(), "topics": profile.topics}


def _parsed(kind: type[_Model], content: bytes) -> _Model:
    try:
        return kind.model_validate(json.loads(content))
    except (ValueError, RecursionError):
        raise UserError("The request cannot be read. Reload the page.") from None


def _lines(updates: Generator[Json, None, None]) -> Generator[str, None, None]:
    """Ends with `done` or `error`. The page takes any other end for a lost connection."""
    last: Json = {"done": True}
    try:
        for update in updates:
            yield json.dumps(update) + "\n"
    except cancellation.Cancelled:
        raise
    except UserError as error:
        last = {"error": str(error)}
    except Exception:
        _log.exception("The model failed.")
        last = {"error": "The model failed. The server's log says why."}
    finally:
        updates.close()
    yield json.dumps(last) + "\n"


def _updates(service: Service, photo: bytes, step: _Step) -> Generator[Json, None, None]:
    """Yields the turns that follow the first `keep` of the state's, and the profile if changed."""
    chatbot = service.chatbot(step.model) if step.model else None
    narrator = service.optional_narrator if chatbot else service.narrator
    talk = Conversation.from_state(step.state, photo, chatbot=chatbot, narrator=narrator)
    before, profile = talk.history, talk.profile
    for story in _act(talk, step):
        keep = len(before) - (talk.history[: len(before)] != before)  # A retry replaces one.
        turns = [turn.to_dict() for turn in talk.history[keep:]]
        if story and _has_regions(story, talk):
            turns[-1] |= dataclasses.asdict(story)
        changes = _interests(talk.profile) if talk.profile != profile else {}
        profile = talk.profile
        yield {"keep": keep, "turns": turns} | changes


def _has_regions(story: Narrative, talk: Conversation) -> bool:
    """A plain description gives the whole photo for each sentence, which is nothing to light."""
    whole = talk.photo and (0, 0, *talk.photo.size)
    return any(story.focus or one.answer or tuple(one.box) != whole for one in story.sentences)


def _act(talk: Conversation, step: _Step) -> Generator[Narrative | None, None, None]:
    """Yields whenever the talk has something new to show, with the story if that is one."""
    action = step.action
    if action == "reply" and not talk.can(abilities.Replies):
        asked, _ = transcript.latest_question(talk.history)
        action = "answer" if asked and not answering.is_question(step.text) else action
    match action:
        case "reply":
            yield from (None for _ in talk.stream(step.text))
        case "retry":
            talk.retry()
            yield None
        case "question":
            talk.question()
            yield None
        case "answer":
            talk.answer(step.text)
            yield None
            if talk.can(abilities.Narrates):
                yield talk.narrate()
        case "story":
            yield talk.narrate()
        case "region":
            yield talk.tell_about(step.box)
