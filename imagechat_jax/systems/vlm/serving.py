"""A vision-language model's abilities, with a memory of recent photos and conversations."""

import collections
import contextlib
import copy
import dataclasses
import hashlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL.Image import Image

from imagechat_jax.conversation.abilities import ScoresCandidates
from imagechat_jax.conversation.results import Answer
from imagechat_jax.pretrained.smolvlm_inputs import EncodedPhoto
from imagechat_jax.systems.vlm.engine import Engine
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.speaker import Decoding, Speaker, ranking_scores
from imagechat_jax.text import styles
from imagechat_jax.training.model_folder import ModelFolder

# With the 500M a tile's tokens take 0.25 MB, and a KV cache 21 MB for each 256 tokens.
_PHOTOS, _CONVERSATIONS = 16, 4


def engine(model: ModelFolder, precision: str | None = None) -> Engine:
    """Returns a new engine for the model. It reads the base's weights when they are first used."""
    part = model.stored_part(model.part_names[0])
    task: Any = part.task
    task.check_base()
    tuned = part.variables["params"]
    return Engine(task.source, precision, tuned, task.lora if tuned else None)


def serve(
    model: ModelFolder, decoding: Mapping[str, Any] | None, ranker: ScoresCandidates | None
) -> "Served":
    """All that is served from one loaded model shares its weights and its memory."""
    if decoding or ranker:
        memory = model.serve().memory
    else:
        speaker = Speaker(engine(model, model.inference.get("precision")))
        memory = Memory(speaker, bool(model.inference.get("tiled")))
    return Served(memory, model.config.decoding.to_dict(), decoding or {}, ranker)


class Memory:
    """Recent photos' tokens and conversations' KV caches, found by content. Threads may share it.

    A cache lends only the tokens that a prompt begins with, so one visitor's words never reach
    another's reply.
    """

    def __init__(self, speaker: Speaker, tiled: bool) -> None:
        self.speaker, self.tiled = speaker, tiled
        self._photos: collections.OrderedDict[str, EncodedPhoto] = collections.OrderedDict()
        self._caches: collections.OrderedDict[tuple[str, ...], KVCache] = collections.OrderedDict()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def recall(
        self, image: Image | None, history: Sequence[str]
    ) -> Iterator[tuple[EncodedPhoto | None, KVCache]]:
        """Yields the encoded photo, and a cache of the caller's own that is kept afterwards."""
        name = f"{image.size}{hashlib.sha256(image.tobytes()).hexdigest()}" if image else ""
        photo, key = self._see(image, name) if image else None, (name, *history)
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

    def _see(self, image: Image, name: str) -> EncodedPhoto:
        photo = self._photos.get(name) or self.speaker.engine.see(image, self.tiled)
        with self._lock:
            _keep(self._photos, name, photo, _PHOTOS)
        return photo


def _keep(recent: collections.OrderedDict, key: Any, value: Any, most: int) -> None:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > most:
        recent.popitem(last=False)


class Served:
    """Has the abilities Replies, Streams, Resamples, ScoresCandidates and Answers."""

    styles = styles.STANDARD  # To offer in lists. Any words will do.

    def __init__(
        self,
        memory: Memory,
        stored: Mapping[str, Any],
        changes: Mapping[str, Any],
        ranker: ScoresCandidates | None,
    ) -> None:
        self.memory, self._speaker, self._ranker = memory, memory.speaker, ranker
        self._decoding = Decoding.of(stored, changes, sampled=bool(ranker))
        kept = {name: changes[name] for name in changes.keys() - {"method", "width"}}
        self._sampling = Decoding.of(stored, kept, sampled=True)

    def replies(self, photo: Image | None, style: str, history: Sequence[str]) -> list[str]:
        return self._write(photo, style, history, self._decoding)

    def resample(
        self, photo: Image | None, style: str, history: Sequence[str], attempt: int
    ) -> list[str]:
        how = dataclasses.replace(self._sampling, seed=self._sampling.seed + attempt)
        return self._write(photo, style, history, how)

    def stream(self, photo: Image | None, style: str, history: Sequence[str]) -> Iterator[str]:
        if self._ranker:  # It needs whole replies.
            yield from self.replies(photo, style, history)[:1]
            return
        with self.memory.recall(photo, history) as (seen, cache):
            yield from self._speaker.stream((seen, style, history), self._decoding, cache)

    def score_candidates(
        self, photo: Image | None, style: str, history: Sequence[str], candidates: Sequence[str]
    ) -> np.ndarray:
        with self.memory.recall(photo, history) as (seen, cache):
            found = self._speaker.log_likelihoods((seen, style, history), candidates, cache)
        return ranking_scores(found, self._speaker.priors(candidates))

    def answers(self, photo: Image, question: str) -> Iterator[Answer]:
        with self.memory.recall(photo, ()) as (seen, cache):
            (best,) = self._speaker.answers(seen, [question], cache)
        yield best
        others = self._speaker.runners_up(seen, question, copy.copy(cache))
        yield from (other for other in others if other.answer != best.answer)

    def _write(
        self, photo: Image | None, style: str, history: Sequence[str], how: Decoding
    ) -> list[str]:
        with self.memory.recall(photo, history) as (seen, cache):
            found = self._speaker.replies((seen, style, history), how, cache)
        if not (self._ranker and found):
            return found
        scores = self._ranker.score_candidates(photo, style, history, found)
        return [found[n] for n in np.argsort(-scores, kind="stable")]
