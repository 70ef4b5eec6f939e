"""Recent photos and conversations, found by content, so that no work on them is done twice."""

import collections
import contextlib
import copy
import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from PIL.Image import Image

from imagechat_jax.pretrained.smolvlm_inputs import EncodedPhoto
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.speaker import Speaker

# With the 500M a tile's tokens take 0.25 MB, and a KV cache 21 MB for each 256 tokens.
_PHOTOS, _CONVERSATIONS = 16, 12

_Value = TypeVar("_Value")


class ByPhoto(Generic[_Value]):
    """A value for each of the last few photos. Threads may share it."""

    def __init__(self) -> None:
        self._values: collections.OrderedDict[str, _Value] = collections.OrderedDict()
        self._lock = threading.Lock()

    def get(self, image: Image, make: Callable[[], _Value]) -> _Value:
        value = self._values.get(name := _name(image)) or make()
        with self._lock:
            _keep(self._values, name, value, _PHOTOS)
        return value


class Memory:
    """Photos' tokens and conversations' KV caches. Threads may share it.

    A cache lends only the tokens that a prompt begins with, so one visitor's words never reach
    another's reply.

    Attributes:
      answering: The memory of the speaker that gives brief answers. It may be this one.
    """

    def __init__(self, speaker: Speaker, tiled: bool) -> None:
        self.speaker, self.tiled = speaker, tiled
        self.answering, self._sees, self._photos = self, speaker.engine, ByPhoto[EncodedPhoto]()
        self._caches: collections.OrderedDict[tuple[str, ...], KVCache] = collections.OrderedDict()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def recall(
        self, image: Image | None, history: Sequence[str]
    ) -> Iterator[tuple[EncodedPhoto | None, KVCache]]:
        """Yields the encoded photo, and a cache of the caller's own that is kept afterwards."""
        name, photo = (_name(image), self.see(image)) if image else ("", None)
        key = (name, *history)
        with self._lock:
            about = [known for known in self._caches if known[0] == name]
            earlier = [known for known in about if known == key[: len(known)]]
            nearest = max(earlier, key=len) if earlier else next(iter(about), ())
            cache = copy.copy(self._caches.get(nearest)) or KVCache()
        yield photo, cache
        with self._lock:
            if earlier:
                self._caches.pop(nearest, None)
            _keep(self._caches, key, cache, _CONVERSATIONS)

    def leave_answers_to(self, speaker: Speaker) -> None:
        """The speaker must have the same tower, since the photos' tokens are shared."""
        self.answering = Memory(speaker, self.tiled)
        self.answering._sees, self.answering._photos = self._sees, self._photos

    def forget_conversations(self) -> None:
        for memory in (self, self.answering):
            with memory._lock:
                memory._caches.clear()

    def see(self, image: Image) -> EncodedPhoto:
        return self._photos.get(image, lambda: self._sees.see(image, self.tiled))


def _name(image: Image) -> str:
    return f"{image.size}{hashlib.sha256(image.tobytes()).hexdigest()}"


def _keep(recent: collections.OrderedDict, key: Any, value: Any, most: int) -> None:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > most:
        recent.popitem(last=False)
