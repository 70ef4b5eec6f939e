"""Turning a record of LLaVA `conversations`, or of `messages`, into a checked chat."""

import base64
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from imagechat_jax.data import photo_files
from imagechat_jax.data.annotations import fields
from imagechat_jax.data.chat_records import Chat, Photo, Role, Turn
from imagechat_jax.data.problems import RecordError
from imagechat_jax.data.text_files import with_plain_keys

_MARK = "<image>"
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt"), "assistant"),
}
_TOOL_ROLES = ("tool", "function", "function_call", "observation")
_PHOTO_KEYS = ("images", "image", "file_names", "file_name")
_EMBEDDED = re.compile(r"data:[\w/+.-]*;base64,")

# A text, a photo named in place, or a photo of the record's list: that one, or None for the next.
_Part = str | Photo | int | None


def parse(record: Any) -> Chat:
    """Returns the record's chat. Photos that no turn places open the first user turn."""
    messages, first_target = _messages(record)
    if any(record.get(key) for key in ("video", "videos", "audio", "audios")):
        raise fields.PassedOver("The record has video or sound. Not used.")
    said = [_said(message, number) for number, message in enumerate(messages, 1)]
    if not all(isinstance(part, str) for _, parts in said for part in parts):
        if any(role != "user" and not isinstance(p, str) for role, parts in said for p in parts):
            raise RecordError("A photo is outside the user's turns. Move it to one.")
    else:  # Beside typed photos, the mark is plain text.
        said = [(role, list(_marked(parts)) if role == "user" else parts) for role, parts in said]
    first_target = max(first_target, _first_weighted(messages, [role for role, _ in said]))
    added = len(said)
    if record.get("system") and said[0][0] != "system":
        said.insert(0, ("system", [_text(record["system"], '"system"')]))
    opening = next((n for n, (role, _) in enumerate(said) if role != "system"), len(said))
    if opening == len(said) or said[opening][0] != "user":
        said.insert(opening, ("user", []))
    photos, turns = _placed(said, _listed_photos(record), opening)
    if any(turn.role == "assistant" and not turn.parts for turn in turns):
        raise fields.PassedOver("A reply is empty. Not used.")
    style = "" if record.get("style") is None else fields.text(record, "style")
    first_target += len(said) - added if first_target else 0
    return Chat("messages", photos, turns, style, first_target)


def photo(value: Any) -> Photo:
    """Returns the photo that a path or a `data:` URL names."""
    if isinstance(value, dict):  # As OpenAI's format and Hugging Face's `datasets` wrap it.
        value = fields.field(value, "path", "url")
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise RecordError(f"The photo is {value!r:.60}. Make it a file's path.")
    if embedded(name := value.strip()) is not None:
        return Photo(name)
    if re.match(r"https?://", name, re.IGNORECASE):
        raise RecordError(
            f"The photo {name[:80]!r} is a URL, and none is fetched. Save it, and give its path."
        )
    if "://" in name or not photo_files.stays_inside(name := name.replace("\\", "/")):
        raise RecordError(
            f"The photo {name[:80]!r} is not a path within a folder. Make it relative to this "
            "file, or to the folder in --images (--config.data.images in train)."
        )
    return Photo(name)


def embedded(name: str) -> bytes | None:
    """Returns the file that a `data:` URL holds, or None for any other name."""
    if not (start := _EMBEDDED.match(name)):
        return None
    try:
        return base64.b64decode(name[start.end() :])
    except ValueError:
        raise RecordError("The embedded photo is not valid base64. Encode it again.") from None


def _messages(record: Any) -> tuple[list[Any], int]:
    """Returns the messages, and how many of them are TRL's `prompt`, which is context only."""
    prompt = []
    if isinstance(record, dict) and isinstance(record.get("completion"), list):
        prompt = fields.items(record, "prompt")
        found = prompt + fields.items(record, "completion")
    else:
        listed = fields.field(record, "messages", "conversations")
        found = fields.items({"messages": listed}, "messages")
    if not found:
        raise RecordError("The record has no turns. Add some, or remove it.")
    return list(map(with_plain_keys, found)), len(prompt)


def _said(message: Any, number: int) -> tuple[Role, list[_Part]]:
    if not isinstance(message, dict):
        raise RecordError(f'Turn {number} is not an object. Give it "role" and "content".')
    role = str(message.get("role") or message.get("from")).strip().lower()
    if role in _TOOL_ROLES or message.get("tool_calls"):
        raise fields.PassedOver("The record calls a tool. Not used.")
    if role not in _ROLES:
        raise RecordError(
            f"The role of turn {number} is {role[:40]!r}. Make it user, assistant or system."
        )
    content = message.get("value") if message.get("content") is None else message["content"]
    parts = content if isinstance(content, list) else [content]
    return _ROLES[role], [_part(part, f"The content of turn {number}") for part in parts]


def _part(part: Any, what: str) -> _Part:
    if not isinstance(part := with_plain_keys(part), dict):
        return _text(part, what)
    kind = part.get("type")
    if kind in ("text", "input_text", "output_text"):
        return _text(part.get("text"), what)
    if kind in ("image", "image_url", "input_image"):
        if named := next(filter(None, map(part.get, ("image", "image_url", "path", "url"))), None):
            return photo(named)
        return None if part.get("index") is None else fields.whole_number(part, "index")
    if kind in ("video", "video_url", "audio", "input_audio"):
        raise fields.PassedOver("The record has video or sound. Not used.")
    raise RecordError(f'{what} has a part of type {kind!r:.40}. Make it "text" or "image".')


def _text(value: Any, what: str) -> str:
    """Unlike `fields.text` it keeps line breaks and any length: replies hold lists and code."""
    if type(value) not in (str, int, float):
        raise RecordError(f"{what} is {'missing' if value is None else 'not text'}. Give a string.")
    if "\0" in (text := str(value)):
        raise RecordError(f"{what} holds a NUL character. Remove it.")
    return unicodedata.normalize("NFC", text)


def _marked(texts: list[_Part]) -> Iterator[_Part]:
    for text in texts:
        for number, piece in enumerate(str(text).split(_MARK)):
            yield from (None, piece) if number else (piece,)


def _first_weighted(messages: list[Any], roles: list[Role]) -> int:
    """Returns the place after the replies that OpenAI's `"weight": 0` leaves out of the loss."""
    replies = [n for n, role in enumerate(roles) if role == "assistant"]
    unweighted = [n for n in replies if messages[n].get("weight") == 0]
    if unweighted and (unweighted == replies or unweighted != replies[: len(unweighted)]):
        raise RecordError(
            'A reply with "weight": 0 must come before all that count. End the record before it.'
        )
    return unweighted[-1] + 1 if unweighted else 0


def _listed_photos(record: dict[str, Any]) -> list[Photo]:
    value: Any = next(filter(None, map(record.get, _PHOTO_KEYS)), [])
    return list(map(photo, value if isinstance(value, list) else [value]))


def _placed(
    said: list[tuple[Role, list[_Part]]], listed: list[Photo], opening: int
) -> tuple[tuple[Photo, ...], tuple[Turn, ...]]:
    """Returns the photos in the order shown, and the turns that point to them."""
    shown = [part for _, parts in said for part in parts if not isinstance(part, str)]
    if not shown:
        shown = list(listed)
        said[opening][1][:0] = listed
    places = [part for part in shown if not isinstance(part, Photo)]
    numbers = [n if place is None else place for n, place in enumerate(places)]
    if places and not listed:
        raise fields.PassedOver(f'The record has {_MARK} but no "image" or "images". Not used.')
    if places and set(numbers) != set(range(len(listed))):
        raise RecordError(
            f"The record lists {len(listed)} photos, and its user turns have {len(places)} places "
            f"for them. Give each photo one {_MARK}."
        )
    waiting = iter(numbers)
    photos = tuple(part if isinstance(part, Photo) else listed[next(waiting)] for part in shown)
    counted = iter(range(len(photos)))
    turns = []
    for role, parts in said:
        own = (part.strip() if isinstance(part, str) else next(counted) for part in parts)
        turns.append(Turn(role, _joined([part for part in own if part != ""])))
    return photos, tuple(turns)


def _joined(parts: list[str | int]) -> tuple[str | int, ...]:
    """Makes one text of those in a row, each on a line of its own."""
    joined: list[str | int] = []
    for part in parts:
        if isinstance(part, str) and joined and isinstance(joined[-1], str):
            part = f"{joined.pop()}\n{part}"
        joined.append(part)
    return tuple(joined)
