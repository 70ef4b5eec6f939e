"""The loaded models, which the page and the API share between all visitors."""

import functools
import logging
from collections.abc import Sequence
from typing import Any

from imagechat_jax.conversation import abilities
from imagechat_jax.conversation.chatbot import Chatbot
from imagechat_jax.conversation.narrator import Narrator
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.core import manifest
from imagechat_jax.core.storage import PathLike
from imagechat_jax.errors import PhotoError, UserError
from imagechat_jax.training.model_folder import ModelFolder, load_model
from imagechat_jax.web.work_queue import WorkQueue

SAMPLE_PHOTO = manifest.STARTERS / "photo.jpg"
MAX_PHOTO_BYTES = 25_000_000
TOO_LARGE = f"The photo is over {MAX_PHOTO_BYTES // 10**6} MB. Shrink it, or save it as a JPEG."

_SPARE = "retrieval"

_log = logging.getLogger(__name__)


class UnknownModel(UserError):
    """A request named a model that is not served."""


class Service:
    """Loads `models`, or else the defaults. `inference` goes to `load_model`.

    A starter that chats goes by its name, and other models by their kind: `retrieval`,
    `generative`, then `retrieval-2` and so on. Beside the defaults, the retrieval starter is
    loaded when a request first names it. All use of the models goes through `queue`.
    """

    def __init__(self, models: Sequence[PathLike | ModelFolder] = (), **inference: Any) -> None:
        self.chatbots: dict[str, Chatbot] = {}
        self.queue, self._chat_models = WorkQueue(), dict[str, ModelFolder]()
        defaults = dict.fromkeys([manifest.DEFAULT_CHAT, manifest.DEFAULT_NARRATOR])
        loaded = [load_model(model, **inference) for model in models or defaults]
        names = [_name(model) for model in loaded]
        for place, (model, name) in enumerate(zip(loaded, names, strict=True)):
            _log.info("Loading %s.", model.name)
            if _has(model, abilities.Replies):
                earlier = names[:place].count(name)
                name = f"{name}-{earlier + 1}" if earlier else name
                self._chat_models[name], self.chatbots[name] = model, Chatbot(model)
            elif not _has(model, abilities.Narrates, abilities.Answers):
                abilities.require(model.serve(), abilities.Replies, model.name)
        self._narrator = _narrator_among(loaded)
        self._has_spare = not models and _SPARE not in self.chatbots

    def warm_up(self) -> None:
        """Has each model work once, to compile it, unless a visitor comes and needs it first."""
        for bot in self.chatbots.values():
            pieces = bot.stream(SAMPLE_PHOTO, next(iter(bot.styles), None), ["Hello."])
            self.queue.before_requests(functools.partial(list, pieces))
        if self.narrates:
            self.queue.before_requests(functools.partial(_warm_up, self.narrator))

    @functools.cached_property
    def styles(self) -> dict[str, tuple[str, ...]]:
        """The styles of each chat model that a request may name. It loads none."""
        styles = {name: bot.styles for name, bot in self.chatbots.items()}
        return styles | {_SPARE: _spare_styles()} if self._has_spare else styles

    @property
    def narrates(self) -> bool:
        return self._narrator is not None and self._narrator.can(abilities.Narrates)

    @property
    def optional_narrator(self) -> Narrator | None:
        return self._narrator

    @property
    def narrator(self) -> Narrator:
        if self._narrator is None:
            raise UserError("This server has no narrative model. Start it with one as a --model.")
        return self._narrator

    def chat_name(self, name: str | None) -> str:
        """Checks a chat model's name. The default is the first."""
        if not self.styles:
            raise UnknownModel("This server has no chat model. Start it with one as a --model.")
        if name and name not in self.styles:
            known = ", ".join(self.styles)
            raise UnknownModel(f"There is no model {name[:80]!r}. Choose from {known}.")
        return name or next(iter(self.styles))

    def chat_model(self, name: str | None) -> ModelFolder:
        """Returns the named model, which it may have to load."""
        if (name := self.chat_name(name)) not in self._chat_models:
            self._chat_models[name] = load_model(f"starter:{_SPARE}")
        return self._chat_models[name]

    def chatbot(self, name: str | None) -> Chatbot:
        return self.chatbots.get(self.chat_name(name)) or Chatbot(self.chat_model(name))


def checked_photo(photo: bytes) -> bytes:
    if len(photo) > MAX_PHOTO_BYTES:
        raise PhotoError(TOO_LARGE)
    return photo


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
