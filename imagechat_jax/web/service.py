"""The loaded models, which the page and the API share between all visitors."""

import contextlib
import logging
import threading
from collections.abc import Iterator, Sequence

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

_log = logging.getLogger(__name__)


class Service:
    """Loads `models`, or else all the starters.

    Chat models go by their kind: `retrieval`, `generative`, then `retrieval-2` and so on.
    """

    def __init__(self, models: Sequence[PathLike | ModelFolder] = ()) -> None:
        self.chatbots: dict[str, Chatbot] = {}
        self._narrator: Narrator | None = None
        self._slots = threading.Semaphore(_AT_ONCE)
        loaded = [load_model(model) for model in models or _starters()]
        if sum(isinstance(model.serve(), abilities.Narrates) for model in loaded) > 1:
            raise UserError("Two narrative models were given. Serve each on its own --port.")
        for place, model in enumerate(loaded):
            earlier = [other.kind for other in loaded[:place]].count(model.kind)
            self._add(model, f"{model.kind}-{earlier + 1}" if earlier else model.kind)

    def _add(self, model: ModelFolder, name: str) -> None:
        """Adds a model and warms it up, so that no visitor waits for compilation."""
        _log.info("Loading %s as %s.", model.name, name)
        served = model.serve()
        if isinstance(served, abilities.Narrates):
            self._narrator = Narrator(model)
            _warm_up(self._narrator)
        elif isinstance(served, abilities.Answers):
            self._narrator = self._narrator or Narrator(model)
        else:
            abilities.require(served, abilities.Replies, model.name)
        if isinstance(served, abilities.Replies):
            bot = self.chatbots[name] = Chatbot(model)
            bot.reply(SAMPLE_PHOTO, next(iter(bot.styles), None), ["Hello."])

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
        if name not in self.chatbots:
            known = ", ".join(self.chatbots)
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


def _starters() -> list[str]:
    """The retrieval starter comes first, since it is the default of `chat` too."""
    others = sorted(path.parent.name for path in manifest.STARTERS.glob(f"*/{manifest.MANIFEST}"))
    return [f"starter:{name}" for name in dict.fromkeys(["retrieval", *others])]
