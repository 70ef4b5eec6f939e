"""Reading a request's messages as a photo, a style and a history."""

import base64
import dataclasses
import itertools
import re
from collections.abc import Sequence

from imagechat_jax.conversation import wording
from imagechat_jax.web.completions.schema import CompletionRequest, FieldError, ImageURL, Message
from imagechat_jax.web.service import checked_photo

_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
_INSTRUCTING = ("system", "developer")


@dataclasses.dataclass(frozen=True)
class Prompt:
    photo: bytes | None
    style: str
    history: list[str]


def read(request: CompletionRequest, tiled: bool) -> Prompt:
    """A model sees one photo, so the history starts again at each new one, as in `Conversation`.

    Neighbouring messages of one role are one turn. `tiled` is whether the model looks closely.
    """
    photo, history, role = None, list[str](), ""
    if any(_images(message) for message in request.messages if message.role != "user"):
        raise FieldError("messages", "Only a user's message may hold a photo. Move it to one.")
    spoken = [m for m in request.messages if m.role == "user" or _text([m])]
    spoken = [m for m in spoken if m.role not in _INSTRUCTING]
    for role, group in itertools.groupby(spoken, lambda message: message.role):
        turn = list(group)
        text, shown = _text(turn), {_photo(image, tiled) for m in turn for image in _images(m)}
        if len(shown) > 1:
            raise FieldError("messages", "The model sees one photo at a time. Send one a turn.")
        if shown - {photo}:
            history = history if text and photo is None else []
            (photo,), text = shown, text or wording.OPEN
        if not text:
            raise FieldError("messages", f"A {role} message is empty. Give it text or a new photo.")
        history.append(text)
    if role != "user":
        raise FieldError("messages", "The last message must be the user's. Add one.")
    return Prompt(photo, _style(request), wording.history_of(history))


def _style(request: CompletionRequest) -> str:
    system = _text([message for message in request.messages if message.role in _INSTRUCTING])
    if system and request.style.strip():
        raise FieldError("style", "A system message sets the style too. Send only one of the two.")
    return request.style.strip() or wording.style_of(system)


def _text(messages: Sequence[Message]) -> str:
    texts = (
        text.strip()
        for message in messages
        for text in (*(part.text or part.refusal for part in message.content), message.refusal)
    )
    return "\n".join(filter(None, texts))


def _images(message: Message) -> list[ImageURL]:
    return [part.image_url for part in message.content if part.image_url]


def _photo(image: ImageURL, tiled: bool) -> bytes:
    if not (header := _DATA_URL.match(image.url)):
        raise FieldError(
            "messages",
            "This server fetches no URL. Send the photo itself: data:image/jpeg;base64,...",
            "invalid_image_url",
        )
    if image.detail != "auto" and tiled == (image.detail == "low"):
        raise FieldError(
            "messages",
            f"This server sees photos in {'high' if tiled else 'low'} detail. Leave out 'detail', "
            f"or start it {'without' if tiled else 'with'} --tiled.",
            "unsupported_value",
        )
    try:  # The `base64` command breaks its lines.
        data = base64.b64decode(re.sub(r"\s+", "", image.url[header.end() :]), validate=True)
    except ValueError:
        message = "The photo's data URL is not valid base64. Encode the file again."
        raise FieldError("messages", message, "invalid_base64") from None
    return checked_photo(data)
