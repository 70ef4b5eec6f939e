"""The loaded models, which the page and the API share between all visitors."""

import contextlib
import logging
import threading
from collections.abc import Iterator, Sequence

from imagechat_jax.conversation.chatbot import Chatbot
from imagechat_jax.conversation.narrator import Narrator
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.core import manifest
from imagechat_jax.core.storage import PathLike
from imagechat_jax.errors import PhotoError, UserError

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

    def __init__(self, models: Sequence[PathLike] = ()) -> None:
        models = models or _starters()
        kinds = [_kind(model) for model in models]
        if kinds.count("narrative") > 1:
            raise UserError("Two narrative models were given. Serve each on its own --port.")
        self.chatbots: dict[str, Chatbot] = {}
        self._narrator: Narrator | None = None
        self._slots = threading.Semaphore(_AT_ONCE)
        for place, (model, kind) in enumerate(zip(models, kinds, strict=True)):
            earlier = kinds[:place].count(kind)
            name = f"{kind}-{earlier + 1}" if earlier else kind
            _log.info("Loading %s as %s.", model, name)
            # A first answer loads and compiles, which no visitor should have to wait for.
            if kind == "narrative":
                self._narrator = Narrator(model)
                _rehearse(self._narrator)
            else:
                bot = self.chatbots[name] = Chatbot(model)
                bot.reply(SAMPLE_PHOTO, next(iter(bot.styles), None), ["Hello."])

    @property
    def narrates(self) -> bool:
        return self._narrator is not None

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


def _rehearse(narrator: Narrator) -> None:
    asked, profile = narrator.question(SAMPLE_PHOTO), Profile()
    if asked.choices:
        profile = narrator.remember(profile, SAMPLE_PHOTO, asked.text, asked.choices[0])
    narrator.narrate(SAMPLE_PHOTO, profile=profile)


def _starters() -> list[str]:
    """The retrieval starter comes first, since it is the default of `chat` too."""
    others = sorted(path.parent.name for path in manifest.STARTERS.glob(f"*/{manifest.MANIFEST}"))
    return [f"starter:{name}" for name in dict.fromkeys(["retrieval", *others])]


def _kind(model: PathLike) -> str:
    config = manifest.read_manifest(manifest.model_path(model))["config"]
    if "parts" in config:
        return "narrative"
    if config["task"] == "pretrain":
        raise UserError(f"{model} is only pretrained. Train a retrieval model from it first.")
    return "generative" if config["task"] == "generative" else "retrieval"
