"""Encoding replies into a model's index."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from imagechat_jax import progress, sharding, storage
from imagechat_jax.chat import index as indexes
from imagechat_jax.data.replies import Candidate, read_replies
from imagechat_jax.errors import UserError
from imagechat_jax.presets import stored
from imagechat_jax.tasks.base import Trained
from imagechat_jax.tasks.retrieval import as_retrieval
from imagechat_jax.training.model_folder import ModelFolder

_CHUNK = 4096

_log = logging.getLogger(__name__)


def index(
    model: storage.PathLike, replies: storage.PathLike, output: storage.PathLike | None
) -> dict[str, Any]:
    folder = ModelFolder(model)
    target = stored.local_path(output) if output else folder.path
    if target.is_relative_to(stored.STARTERS):
        raise UserError("A starter is part of the package. Name a new model folder in --output.")
    if target != folder.path and (target / stored.MANIFEST).exists():
        raise UserError(
            f"{target} already holds a model. Give it as --model, or name a new folder."
        )
    built = build(folder.only_part(), read_replies(replies))
    if sharding.is_lead():
        built.save(target)
        if target != folder.path:
            _copy_model(folder.path, target)
    return {"replies": len(built.replies), "model": str(target)}


def index_training_replies(workdir: storage.PathLike) -> None:
    """Gives a newly trained model up to `config.index_replies` of its training replies."""
    folder = ModelFolder(workdir)
    if sharding.any_host(np.array([(folder.path / indexes.FILE).exists()]))[0]:
        return
    replies, limit = read_replies(folder.config.data.source), folder.config.index_replies
    if len(replies) > limit:
        _log.info(
            "Indexing %s of the %s training replies. `imagechat index` takes them all.",
            f"{limit:,}",
            f"{len(replies):,}",
        )
        replies = [replies[n] for n in np.random.RandomState(0).permutation(len(replies))[:limit]]
    built = build(folder.only_part(), replies)
    if sharding.is_lead():
        built.save(folder.path)


def build(model: Trained, replies: Sequence[Candidate]) -> indexes.Index:
    """Encodes a chunk at a time. An interrupted run finds its finished chunks in the cache."""
    task = as_retrieval(model, "A model with an index")
    texts = [reply.text for reply in replies]
    task.prepare_texts(model.variables, texts)
    chunks = []
    with progress.bar("Encoding replies", total=len(texts), unit="reply", delay=2) as bar:
        for start in range(0, len(texts), _CHUNK):
            chunks.append(_encode(model, texts[start : start + _CHUNK]))
            bar.update(len(chunks[-1]))
    return indexes.Index(replies, np.concatenate(chunks), model.checksum)


def _encode(model: Trained, texts: Sequence[str]) -> np.ndarray:
    def encode() -> np.ndarray:
        return as_retrieval(model, "The model").reply_vectors(model.variables, texts)

    # Hosts have caches of their own, and all must take part in every computation.
    if len(texts) < _CHUNK or not sharding.is_alone():
        return encode()
    key = storage.digest(model.checksum, model.task.assets["vocabulary"], texts)
    return storage.cached_array("reply_vectors", key, encode)


def _copy_model(source: Path, target: Path) -> None:
    for path in [*source.glob("*.safetensors"), source / stored.MANIFEST]:
        with storage.atomic(target / path.name) as scratch:
            shutil.copyfile(path, scratch)
