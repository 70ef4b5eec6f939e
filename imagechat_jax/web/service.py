"""The loaded models, which the page and the API share between all visitors."""

import contextlib
import logging
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from imagechat_jax.conversation import abilities
from imagechat_jax.conversation.chatbot import Chatbot
from imagechat_jax.conversation.narrator import Narrator
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.core import manifest
from imagechat_jax.core.storage import PathLike
from imagechat_jax.errors import PhotoError, UserError
from imagechat_jax.training.model_folder import ModelFolder, load_model

SAMPLE_PHOTO = manifest.STARTERS / "photo.jpg"
MAX_PHOTO_BYTES = 25_000_000
TOO_LARGE = f"The photo is over {MAX_PHOTO_BYTES // 10**6} MB. Shrink it, or save it as a JPEG."

# An opened photo can take a gigabyte, so further requests wait their turn.
_AT_ONCE = 4
_SPARE = "retrieval"

_log = logging.getLogger(__name__)


class Service:
    """Loads `models`, or else the defaults. `inference` goes to `load_model`.

    A starter that chats goes by its name, and other models by their kind: `retrieval`,
    `generative`, then `retrieval-2` and so on. Beside the defaults, the retrieval starter is
    loaded when a request first names it.
    """

    def __init__(self, models: Sequence[PathLike | ModelFolder] = (), **inference: Any) -> None:
        self.chatbots: dict[str, Chatbot] = {}
        self._slots, self._loading = threading.Semaphore(_AT_ONCE), threading.Lock()
        defaults = dict.fromkeys([manifest.DEFAULT_CHAT, manifest.DEFAULT_NARRATOR])
        loaded = [load_model(model, **inference) for model in models or defaults]
        names = [_name(model) for model in loaded]
        for place, (model, name) in enumerate(zip(loaded, names, strict=True)):
            _log.info("Loading %s.", model.name)
            if _has(model, abilities.Replies):
                earlier = names[:place].count(name)
                self.chatbots[f"{name}-{earlier + 1}" if earlier else name] = Chatbot(model)
            elif not _has(model, abilities.Narrates, abilities.Answers):
                abilities.require(model.serve(), abilities.Replies, model.name)
        self._narrator = _narrator_among(loaded)
        self._has_spare = not models and _SPARE not in self.chatbots
        self._spare: Chatbot | None = None

    def warm_up(self) -> None:
        """Has each model work once, so that few visitors wait for compilation."""
        for bot in self.chatbots.values():
            "".join(bot.stream(SAMPLE_PHOTO, next(iter(bot.styles), None), ["Hello."]))
        if self.narrates:
            _warm_up(self.narrator)

    @property
    def styles(self) -> dict[str, tuple[str, ...]]:
        """The styles of each chat model that a request may name. It loads none."""
        styles = {name: bot.styles for name, bot in self.chatbots.items()}
        return styles | {_SPARE: _spare_styles()} if self._has_spare else styles

    @property
    def narrates(self) -> bool:
        return self._narrator is not None and self._narrator.can(abilities.Narrates)

    @property
    def narrator(self) -> Narrator:
        if self._narrator is None:
            raise UserError("This server has no narrative model. Start it with one as a --model.")
        return self._narrator

    def chatbot(self, name: str | None) -> Chatbot:
        """Returns the named model, or the first."""
        if not self.chatbots:
            raise UserError("This server has no chat model. Start it with one as a --model.")
        name = name or next(iter(self.chatbots))
        if name == _SPARE and self._has_spare:
            with self._loading:
                self._spare = self._spare or Chatbot(f"starter:{_SPARE}")
            return self._spare
        if name not in self.chatbots:
            known = ", ".join(self.styles)
            raise UserError(f"There is no model {name[:80]!r}. Choose from {known}.")
        return self.chatbots[name]

    @contextlib.contextmanager
    def working_on(self, photo: bytes) -> Iterator[None]:
        """Wraps all work on a visitor's photo."""
        if len(photo) > MAX_PHOTO_BYTES:
            raise PhotoError(TOO_LARGE)
        with self._slots:
            yield


def _warm_up(narrator: Narrator) -> None:
    profile = Profile()
    if narrator.can(abilities.Asks):
        asked = narrator.question(SAMPLE_PHOTO)
        if asked.choices and narrator.can(abilities.FollowsProfile):
            profile = narrator.remember(profile, SAMPLE_PHOTO, asked.text, asked.choices[0])
    narrator.narrate(SAMPLE_PHOTO, profile=profile)


def _spare_styles() -> tuple[str, ...]:
    (part,) = manifest.read_manifest(manifest.STARTERS / _SPARE)["parts"].values()
    return tuple(part["assets"]["styles"][n] for n in part["assets"]["trained_styles"])


def _name(model: ModelFolder) -> str:
    return model.path.name if model.path.parent == manifest.STARTERS else model.kind


def _has(model: ModelFolder, *any_of: type) -> bool:
    return isinstance(model.serve(), any_of)


def _narrator_among(models: Sequence[ModelFolder]) -> Narrator | None:
    """A model that cannot chat was given to narrate, so it goes before those that do both."""
    narrating = [model for model in models if _has(model, abilities.Narrates)]
    dedicated = [model for model in narrating if not _has(model, abilities.Replies)]
    if len(dedicated) > 1:
        raise UserError("Two narrative models were given. Serve each on its own --port.")
    able = dedicated or narrating or [model for model in models if _has(model, abilities.Answers)]
    return Narrator(able[0]) if able else None
