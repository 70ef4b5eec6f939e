"""What each command reads from a line and writes to it, by the same calls as for one photo."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from PIL import Image

from imagechat_jax.conversation.chatbot import Chatbot
from imagechat_jax.conversation.conversation import Conversation
from imagechat_jax.conversation.narrator import Narrator
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.core import manifest, storage
from imagechat_jax.errors import RefusalError, UserError
from imagechat_jax.training.model_folder import ModelFolder, load_model

Model = storage.PathLike | ModelFolder
Fields = Mapping[str, Any]


class Command(abc.ABC):
    """A model that is ready for lines.

    Attributes:
      reads: The fields that a line may set.
      writes: The fields of a result.
      models: The models that it runs.
      settings: All else that decides a result, as JSON values.
    """

    reads: ClassVar[tuple[str, ...]]
    writes: ClassVar[tuple[str, ...]]
    models: list[ModelFolder]
    settings: Any = None

    @abc.abstractmethod
    def result(self, photo: Image.Image, **fields: Any) -> dict[str, Any]: ...

    def run(self, photo: Image.Image, fields: Fields) -> dict[str, Any]:
        given = {name: fields[name] for name in self.reads if fields.get(name) is not None}
        for name, value in given.items():
            texts = value if name == "history" and isinstance(value, list) else [value]
            if not all(isinstance(text, str) for text in texts):
                kind = "a list of texts" if name == "history" else "text"
                raise UserError(f'"{name}" is {str(value)[:60]}. Give it as {kind}.')
        for model in self.models:
            model.task_class.forget_conversations(model)
        return self.result(photo, **given)

    def check(self, defaults: Fields) -> None:
        """Raises a fault of the model or the defaults, which would fail every line."""
        try:
            self.run(Image.new("RGB", (224, 224), "grey"), self._sound_line(defaults))
        except RefusalError:
            return

    def _sound_line(self, defaults: Fields) -> Fields:
        return defaults

    def identity(self) -> list[Any]:
        """Tells models apart by their content, so that one may move between two runs."""
        found = []
        for model in self.models:
            index = model.path / manifest.INDEX
            stored = model.manifest["config"], model.manifest["parts"]
            found.append([stored, index.is_file() and storage.file_digest(index)])
        return found


class Ask(Command):
    reads, writes = ("question",), ("answer", "probability")

    def __init__(self, model: Model | None) -> None:
        self.models = [load_model(model or manifest.DEFAULT_NARRATOR)]
        self._narrator = Narrator(self.models[0])

    def result(self, photo: Image.Image, **fields: Any) -> dict[str, Any]:
        if "question" not in fields:
            raise UserError('The line has no "question". Add one, or give --question.')
        return dataclasses.asdict(self._narrator.ask(photo, **fields))

    def _sound_line(self, defaults: Fields) -> Fields:
        return {"question": "What is this?", **defaults}


class Narrate(Command):
    reads, writes = ("style", "question", "answer"), ("text", "sentences", "focus")

    def __init__(
        self, model: Model | None, baseline: str | None = None, profile: Profile | None = None
    ) -> None:
        self.models = [load_model(model or manifest.default_narrator(baseline))]
        self._narrator, self._profile = Narrator(self.models[0], baseline=baseline), profile
        self.settings = [baseline, profile.to_dict() if profile else None]

    def result(self, photo: Image.Image, **fields: Any) -> dict[str, Any]:
        told = self._narrator.narrate(photo, profile=self._profile, **fields)
        return {"text": told.text, **dataclasses.asdict(told)}

    def _sound_line(self, defaults: Fields) -> Fields:
        is_paired = {"question", "answer"} <= defaults.keys()  # If not, the lines have the rest.
        return defaults if is_paired else {"style": defaults.get("style")}


class Chat(Command):
    reads, writes = ("style", "history"), ("reply", "alternatives")

    def __init__(
        self,
        model: Model | None,
        ranker: Model | None = None,
        decoding: Fields | None = None,
        filter_offensive: bool = True,
    ) -> None:
        loaded, ranking = load_model(model or manifest.DEFAULT_CHAT), ranker and load_model(ranker)
        self.models = [loaded, ranking] if ranking else [loaded]
        self._bot = Chatbot(
            loaded, ranker=ranking, decoding=decoding, filter_offensive=filter_offensive
        )
        self.settings = [dict(decoding or {}), filter_offensive]

    def result(self, photo: Image.Image, **fields: Any) -> dict[str, Any]:
        said = fields.get("history", [])
        history = [text for text in ([said] if isinstance(said, str) else said) if text.strip()]
        talk = Conversation(photo, fields.get("style"), chatbot=self._bot)
        talk.extend(history[:-1])
        reply = talk.say(history[-1] if history else None)
        return {"reply": reply.text, "alternatives": list(reply.alternatives)}


COMMANDS: dict[str, Any] = {"chat": Chat, "ask": Ask, "narrate": Narrate}
