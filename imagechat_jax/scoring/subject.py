"""A model as its users meet it. Its outputs are kept on disk, so nothing is asked twice."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
from PIL.Image import Image

import imagechat_jax
from imagechat_jax.conversation import abilities
from imagechat_jax.conversation.chatbot import Chatbot
from imagechat_jax.conversation.endpoint import Endpoint
from imagechat_jax.conversation.narrator import Narrator
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.core import manifest, storage
from imagechat_jax.data.chat_records import Photo
from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import RefusalError, UserError
from imagechat_jax.pretrained import precision
from imagechat_jax.training import evaluation
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.task import EvalOptions

INTEREST_QUESTION = "What interests you most in this photo?"

# No code in these folders can change what a model outputs.
_ASIDE = ("cli", "parlai", "scoring", "starters", "studies", "sweeps", "web")


class Output(NamedTuple):
    """A text or a box, or else why the model gave none."""

    value: Any
    refusal: str = ""


class Subject:
    """Calls a model through `Chatbot` and `Narrator`, with their filters."""

    def __init__(self, model: ModelFolder, options: EvalOptions) -> None:
        self._model, self._options = model, options
        self.name, self._served = model.name, model.serve()
        self.styles: Sequence[str] = getattr(self._served, "styles", ())
        self.is_remote = isinstance(model, Endpoint)
        settings = [dict(options.decoding), dict(options.narration), precision.uses_bfloat16()]
        models = [_model_digest(found) for found in (model, options.ranker) if found]
        key = storage.digest(models, settings, _code_digest(), jax.default_backend())
        self._folder = storage.cache_dir(f"outputs/{key}")

    def can(self, ability: type) -> bool:
        return isinstance(self._served, ability)

    def finish(self) -> None:
        """Forgets an endpoint's outputs: nothing would tell when the model behind it changes."""
        if self.is_remote:
            storage.remove(self._folder)

    def trained_on(self, photos: Sequence[Photo]) -> int:
        parts = [self._model.stored_part(name) for name in self._model.part_names]
        return evaluation.trained_on(parts, [p.name for p in photos], [p.digest for p in photos])

    def reply(self, photo: Photo, style: str, history: Sequence[str]) -> Output:
        return self._once(
            ["reply", photo.digest, style, history],
            lambda: self._chatbot.reply(photo.path, style, history).text,
        )

    def answer(self, photo: Photo, question: str) -> Output:
        return self._once(
            ["answer", photo.digest, question],
            lambda: self._narrator.ask(_file(photo), question).answer,
        )

    def plain_reply(self, photo: Photo, style: str, history: Sequence[str]) -> Output:
        """Like `reply`, without filters. The photo may be missing."""
        return self._once(
            ["plain reply", photo.digest, style, history],
            lambda: next(iter(self._served.replies(_image(photo), style, history)), ""),
        )

    def plain_answer(self, photo: Photo, question: str) -> Output:
        return self._once(
            ["plain answer", photo.digest, question],
            lambda: next(iter(self._served.answers(_image(photo), question))).answer,
        )

    def narrative(self, photo: Photo) -> Output:
        return self._once(
            ["narrative", photo.digest], lambda: self._narrator.narrate(_file(photo)).text
        )

    def frame(self, photo: Photo, words: str) -> Output:
        """Returns the box that the words lead to, in pixels."""

        def find() -> list[int]:
            if self.can(abilities.Locates):  # It saves writing a narrative.
                box: Any = self._narrator.locate(_file(photo), words)
            else:
                box = self._narrator.narrate(_file(photo), INTEREST_QUESTION, words).focus
            return [int(side) for side in box or ()]

        return self._once(["frame", photo.digest, words], find)

    def narrative_after(self, photo: Photo, earlier: Photo, interest: str) -> Output:
        """Narrates for a person who named their interest in an earlier photo."""

        def narrate() -> str:
            said = _file(earlier), INTEREST_QUESTION, interest
            profile = self._narrator.remember(Profile(), *said)
            return self._narrator.narrate(_file(photo), profile=profile).text

        return self._once(["interest", photo.digest, earlier.digest, interest], narrate)

    @functools.cached_property
    def _chatbot(self) -> Chatbot:
        return Chatbot(self._model, ranker=self._options.ranker, decoding=self._options.decoding)

    @functools.cached_property
    def _narrator(self) -> Narrator:
        return Narrator(self._model, narration=self._options.narration)

    def _once(self, inputs: Sequence[Any], work: Callable[[], Any]) -> Output:
        path = self._folder / f"{storage.digest(inputs)}.json"
        with contextlib.suppress(UserError, TypeError):  # Absent or damaged.
            return Output(**storage.read_json(path))
        try:
            output = Output(work())
        except RefusalError as refusal:
            output = Output("", str(refusal))
        storage.write_json(path, output._asdict(), indent=None)
        return output


def _file(photo: Photo) -> Path:
    assert photo.path
    return photo.path


def _image(photo: Photo) -> Image | None:
    return open_photo(photo.path) if photo.path else None


def _model_digest(model: ModelFolder) -> Mapping[str, Any]:
    """The manifest holds the config, and the checksums of all weights."""
    if isinstance(model, Endpoint):
        return {"url": model.name}
    index = model.path / manifest.INDEX
    replies = storage.file_digest(index) if index.is_file() else ""
    return {"manifest": model.manifest, "index": replies, "inference": model.inference}


@functools.cache
def _code_digest() -> str:
    top = Path(imagechat_jax.__file__).parent
    files = [path for path in sorted(top.rglob("*")) if path.suffix in (".py", ".json", ".txt")]
    used = [path for path in files if path.relative_to(top).parts[0] not in _ASIDE]
    return storage.digest([storage.file_digest(path) for path in (*used, Path(__file__))])
