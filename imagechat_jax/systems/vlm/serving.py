"""A vision-language model's abilities."""

import contextlib
import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL.Image import Image

from imagechat_jax.conversation.abilities import ScoresCandidates
from imagechat_jax.conversation.results import Answer, Narrative, Sentence
from imagechat_jax.systems.vlm.engine import Engine
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.memory import Memory
from imagechat_jax.systems.vlm.speaker import Decoding, Speaker, Turn, ranking_scores
from imagechat_jax.text import styles
from imagechat_jax.training.model_folder import ModelFolder


def engine(model: ModelFolder, precision: str | None = None) -> Engine:
    """Returns a new engine for the model. It reads the base's weights when they are first used."""
    part = model.stored_part(model.part_names[0])
    task: Any = part.task
    task.check_base()
    tuned = part.variables["params"]
    return Engine(task.source, precision, tuned, task.lora if tuned else None)


def new_memory(model: ModelFolder) -> Memory:
    speaker = Speaker(engine(model, model.inference.get("precision")))
    memory = Memory(speaker, bool(model.inference.get("tiled")))
    if model.config.model.untuned_answers:
        memory.leave_answers_to(Speaker(speaker.engine.untuned()))
    return memory


class Served:
    """Has Replies, Streams, Resamples, CountsTokens, ScoresCandidates, Answers and Narrates."""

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
        self.max_length = self._decoding.options.max_length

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
        with self._recall(photo, style, history) as (turn, cache):
            yield from self._speaker.stream(turn, self._decoding, cache)

    def tokenize(self, reply: str) -> list[str]:
        return self._speaker.tokenize(reply)

    def prompt_tokens(self, photo: Image | None, style: str, history: Sequence[str]) -> int:
        with self._recall(photo, style, history) as (turn, cache):
            return self._speaker.prompt_length(turn, self._decoding, cache)

    def score_candidates(
        self, photo: Image | None, style: str, history: Sequence[str], candidates: Sequence[str]
    ) -> np.ndarray:
        with self.memory.recall(photo, history) as (seen, cache):
            found = self._speaker.log_likelihoods((seen, style, history), candidates, cache)
        return ranking_scores(found, self._speaker.priors(candidates))

    def answers(self, photo: Image, question: str) -> Iterator[Answer]:
        memory = self.memory.answering
        with memory.recall(photo, ()) as (seen, cache):
            (best,) = memory.speaker.answers(seen, [question], cache)
        yield best
        others = memory.speaker.runners_up(seen, question, copy.copy(cache))
        yield from (other for other in others if other.answer != best.answer)

    def narrate(self, photo: Image, chosen: tuple[str, str] | None) -> Narrative:
        """Without a detector there are no regions, so this is the model's own description."""
        with self.memory.recall(photo, ()) as (seen, cache):
            sentences = self._speaker.description(seen, chosen[1] if chosen else "", cache)
        return Narrative(tuple(Sentence(text, "", "", (0, 0, *photo.size)) for text in sentences))

    def forget_conversations(self) -> None:
        self.memory.forget_conversations()

    @contextlib.contextmanager
    def _recall(
        self, photo: Image | None, style: str, history: Sequence[str]
    ) -> Iterator[tuple[Turn, KVCache]]:
        with self.memory.recall(photo, history) as (seen, cache):
            yield (seen, style, history), cache

    def _write(
        self, photo: Image | None, style: str, history: Sequence[str], how: Decoding
    ) -> list[str]:
        with self._recall(photo, style, history) as (turn, cache):
            found = self._speaker.replies(turn, how, cache)
        if not (self._ranker and found):
            return found
        scores = self._ranker.score_candidates(photo, style, history, found)
        return [found[n] for n in np.argsort(-scores, kind="stable")]
