"""A model under evaluation: its photos, and its results, which are kept so that a run resumes."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from imagechat_jax import __version__
from imagechat_jax.core import storage
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import hub, precision
from imagechat_jax.pretrained.smolvlm_inputs import EncodedPhoto
from imagechat_jax.systems.vlm import photo_tokens, prompts
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.training.model_folder import ModelFolder


class Subject:
    """What the scores of every kind of data share.

    Attributes:
      speaker: The one that serves the model.
      answerer: The one that serves its brief answers.
      cache: For one record after another, which often share a photo.
    """

    def __init__(self, model: ModelFolder) -> None:
        self.model, self.cache = model, KVCache()
        self.part = model.stored_part(model.part_names[0])
        memory = model.serve().memory
        self.speaker, self._tiled = memory.speaker, memory.tiled
        self.answerer = memory.answering.speaker
        self._source = self.part.task.source  # type: ignore[attr-defined]
        key = storage.digest(
            [__version__, storage.file_digest(prompts.__file__)],
            [self.part.checksum, model.config.model.to_json(), hub.weights_digest(self._source)],
            [self.speaker.engine.precision, self._tiled, precision.uses_bfloat16()],
        )
        self._results = storage.cache_dir(f"vlm_results/{key}")

    def photos(self, paths: Sequence[Path | None]) -> Callable[[Path | None], EncodedPhoto | None]:
        """Returns a function that encodes any of these photos. Training's cache is shared."""
        if self._tiled or "tower" in self.part.variables["params"]:
            see = functools.lru_cache(4)(lambda path: self.speaker.engine.see(path, self._tiled))
            return lambda path: see(path) if path else None
        distinct = list(dict.fromkeys(filter(None, paths)))
        rows = {path: row for row, path in enumerate(distinct)}
        tokens = photo_tokens.cached(self._source, distinct)[0] if distinct else np.zeros(0)
        return lambda path: EncodedPhoto(tokens[rows[path]].astype(np.float32)) if path else None

    def once(self, inputs: Sequence[Any], work: Callable[..., Any], *args: Any) -> Any:
        """Returns `work(*args)`, unless it was kept. It is JSON, and follows from `inputs`."""
        path = self._results / f"{storage.digest(inputs)}.json"
        with contextlib.suppress(UserError):  # Absent or damaged.
            return storage.read_json(path)
        storage.write_json(path, result := work(*args), indent=None)
        return result


def perplexity(log_probs: Sequence[float], tokens: Sequence[int]) -> float:
    return float(np.exp(min(-np.sum(log_probs) / np.sum(tokens), 700)))
