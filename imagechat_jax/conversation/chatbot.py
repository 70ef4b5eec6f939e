"""A conversation about a photo."""

import dataclasses
import functools
import hashlib
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from PIL import Image

from imagechat_jax.core.storage import PathLike
from imagechat_jax.data.dialogue_formats import MAX_TEXT_CHARACTERS
from imagechat_jax.data.photos import Photo, open_photo
from imagechat_jax.errors import UserError
from imagechat_jax.systems.retrieval.replier import Chooser, Writer
from imagechat_jax.systems.retrieval.task import Retrieval
from imagechat_jax.text.offensive import is_offensive
from imagechat_jax.training.dialogue_task import DialogueTask, Photos, Turns
from imagechat_jax.training.model_folder import ModelFolder

_ALTERNATIVES = 4

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Reply:
    text: str
    alternatives: tuple[str, ...]  # The runners-up, best first.


@dataclasses.dataclass(frozen=True)
class _Seen:
    """A photo that equals any other with the same pixels."""

    digest: bytes
    image: list[Image.Image] = dataclasses.field(compare=False)


class Chatbot:
    """Replies about photos with a retrieval or generative model. It keeps no conversation.

    Args:
      model: A model folder. The default is the retrieval starter.
      ranker: A retrieval model that picks among a generative model's samples.
      decoding: Changes to a generative model's `config.decoding`.
      filter_offensive: Whether to pass over replies that hold an offensive word.
    """

    def __init__(
        self,
        model: PathLike | None = None,
        *,
        ranker: PathLike | None = None,
        decoding: Mapping[str, Any] | None = None,
        filter_offensive: bool = True,
    ) -> None:
        folder = ModelFolder(model or "starter:retrieval")
        part = folder.only_part()
        assert isinstance(part.task, DialogueTask)
        self._task, self._filter_offensive = part.task, filter_offensive
        self._responder: Chooser | Writer
        if isinstance(part.task, Retrieval) and not (ranker or decoding):
            self._responder = Chooser(part, folder.path)
        else:
            ranking = ModelFolder(ranker).only_part() if ranker else None
            self._responder = Writer(part, ranking, decoding or {})
        self._see = functools.lru_cache(maxsize=32)(_see)
        self._warn_once = functools.cache(_log.warning)

    @property
    def styles(self) -> tuple[str, ...]:
        """The styles that the model was trained in."""
        return tuple(self._task.styles.names[n] for n in self._task.assets["trained_styles"])

    def reply(
        self, photo: Photo | None, style: str | None = None, history: Sequence[str] = ()
    ) -> Reply:
        """Returns the next turn, which repeats nothing in `history`.

        `photo` is a path, a file's bytes, an open file, a PIL image or a NumPy array. `history`
        holds all that both speakers have said, oldest first.
        """
        history = [history] if isinstance(history, str) else list(history)
        if any(len(text) > MAX_TEXT_CHARACTERS for text in history):
            raise UserError(f"A turn has over {MAX_TEXT_CHARACTERS:,} characters. Shorten it.")
        history = [text.strip() for text in history if text.strip()]
        style = self._style(style or "")
        images = [] if photo is None else [open_photo(photo)]
        if images and self._task.backbone is None:
            self._warn_once("This model was trained without photos, so it ignores the photo.")
        digests = (
            hashlib.sha256(im.tobytes()).digest() + bytes(str(im.size), "ascii") for im in images
        )
        seen = _Seen(b"".join(digests), images)

        def turn_for(task: DialogueTask) -> Turns:
            return task.one_turn(self._see(task, seen), style, history)

        try:
            return self._pick(self._responder.replies(turn_for, len(history) + 1), history)
        finally:
            images.clear()  # The cache keeps features, and must not keep whole photos alive.

    def _style(self, name: str) -> str:
        name = name.strip() and self._task.styles.names[self._task.styles.index(name)]
        if self._task.config.inputs.style and name not in self.styles and (name or self.styles):
            known = ", ".join(self.styles[:8]) + (", ..." if len(self.styles) > 8 else "")
            lack = f"This model saw no example of {name}" if name else "No style was given"
            self._warn_once(f"{lack}. The model knows: {known or 'none'}")
        return name

    def _pick(self, rankings: Iterable[Iterable[str]], history: Sequence[str]) -> Reply:
        """Takes the best of the first ranking that has a fit reply, since the next takes time."""
        said = set(map(_gist, history))
        kept: list[str] = []
        for ranking in rankings:
            for text in filter(None, ranking):
                if _gist(text) not in said and not (self._filter_offensive and is_offensive(text)):
                    said.add(_gist(text))
                    kept.append(text)
                if len(kept) > _ALTERNATIVES:
                    break
            if kept:
                break
        if not kept:
            raise UserError(
                "The model has no reply left that is new and passes the filter. "
                "Start a new conversation, or index more replies."
            )
        return Reply(kept[0], tuple(kept[1:]))


def _see(task: DialogueTask, seen: _Seen) -> Photos | None:
    return task.see(seen.image[0] if seen.image else None)


def _gist(text: str) -> str:
    """Ignores case, spacing and punctuation, which do not make a reply new."""
    return re.sub(r"\W+", "", text.casefold()) or text
