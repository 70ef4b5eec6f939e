"""The stored form of a conversation. A file is its state and, as a PNG in base 64, its photo."""

import base64
import io
from typing import Any, NamedTuple

from PIL.Image import Image

from imagechat_jax.conversation.profile import Profile
from imagechat_jax.conversation.transcript import Turn
from imagechat_jax.core import outputs, storage
from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import UserError

_FORMAT, _VERSION = "imagechat conversation", 1


class Talk(NamedTuple):
    style: str
    turns: tuple[Turn, ...]
    profile: Profile


def to_state(talk: Talk) -> dict[str, Any]:
    return {
        "format": _FORMAT,
        "format_version": _VERSION,
        "style": talk.style,
        "turns": [turn.to_dict() for turn in talk.turns],
        "profile": talk.profile.to_dict(),
    }


def from_state(state: Any, where: str) -> Talk:
    """Checks all of a state, which may come from anyone. Messages name it as `where`."""
    storage.check_format(state, _FORMAT, _VERSION, where)
    style, turns = state.get("style"), state.get("turns")
    if not (isinstance(style, str) and isinstance(turns, list)):
        raise UserError(f"{where} lacks its style or its turns. Start a new conversation.")
    return Talk(
        style,
        tuple(Turn.from_dict(turn, f"{where}: turn {n}") for n, turn in enumerate(turns, 1)),
        Profile.from_dict(state.get("profile"), f"{where}: the profile"),
    )


def pack(photo: Image | None) -> str:
    """The same pixels give the same replies, and tags such as the place are left behind."""
    png = io.BytesIO()
    if photo is not None:
        photo.save(png, "PNG", compress_level=1)
    return base64.b64encode(png.getvalue()).decode()


def write(name: storage.PathLike, state: dict[str, Any], photo: str, overwrite: bool) -> None:
    path = outputs.check_file(name, "conversation", overwrite=overwrite)
    storage.write_json(path, state | {"photo": photo})


def read(name: storage.PathLike) -> tuple[dict[str, Any], Image | None]:
    """Returns a file's state and its photo."""
    state = storage.read_format(storage.user_path(name), _FORMAT, _VERSION)
    from_state(state, str(name))  # So that a message names the file.
    try:
        png = base64.b64decode(state.pop("photo"), validate=True)
        return state, open_photo(png) if png else None
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{name}: the photo is missing or damaged. Restore the file.") from None
