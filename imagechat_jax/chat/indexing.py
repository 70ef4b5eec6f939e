"""Encoding replies into a model's index."""

import collections
import logging
import shutil
from collections.abc import Sequence
from typing import Any

import numpy as np

from imagechat_jax import folders, progress, sharding, storage
from imagechat_jax.chat import index as indexes
from imagechat_jax.data.replies import Candidate, read_replies
from imagechat_jax.errors import UserError
from imagechat_jax.features import precision
from imagechat_jax.features.store import agreed_array
from imagechat_jax.presets import stored
from imagechat_jax.tasks.base import Trained
from imagechat_jax.tasks.retrieval import as_retrieval
from imagechat_jax.training.model_folder import ModelFolder

_CHUNK = 4096

_log = logging.getLogger(__name__)


def index(
    model: storage.PathLike, replies: storage.PathLike, output: storage.PathLike | None
) -> dict[str, Any]:
    source = ModelFolder(model)
    home = folders.open_folder(model if storage.is_url(model) else source.path, writing=True)
    target = folders.open_folder(output, writing=True) if output else home
    is_copy = sharding.on_lead(lambda: target.path != home.path)
    if sharding.on_lead(lambda: target.path.is_relative_to(stored.STARTERS)):
        raise UserError("A starter is part of the package. Name a new model folder in --output.")
    if is_copy and stored.MANIFEST in sharding.on_lead(target.names):
        raise UserError(
            f"{target} already holds a model. Give it as --model, or name a new folder."
        )
    part, candidates = source.only_part(), read_replies(replies)
    _warn_of_unknown_styles(part, candidates)
    built = build(part, candidates)
    sharding.on_lead(lambda: _save(built, target))
    if is_copy:
        sharding.on_lead(lambda: _copy_model(source, target))
    return {"replies": len(built.replies), "model": str(target)}


def index_training_replies(workdir: storage.PathLike) -> None:
    """Gives a newly trained model up to `config.index_replies` of its training replies."""
    target = folders.open_folder(workdir, writing=True)
    if stored.INDEX in sharding.on_lead(target.names):
        return
    folder = ModelFolder(workdir)
    replies, limit = read_replies(folder.config.data.source), folder.config.index_replies
    if len(replies) > limit:
        _log.info(
            "Indexing %s of the %s training replies. `imagechat index` takes them all.",
            f"{limit:,}",
            f"{len(replies):,}",
        )
        replies = [replies[n] for n in np.random.RandomState(0).permutation(len(replies))[:limit]]
    built = build(folder.only_part(), replies)
    sharding.on_lead(lambda: _save(built, target))


def build(model: Trained, replies: Sequence[Candidate]) -> indexes.Index:
    """Encodes a chunk at a time. An interrupted run finds its finished chunks in the cache."""
    task = as_retrieval(model, "A model with an index")
    texts = [reply.text for reply in replies]
    if not sharding.is_alone():
        sharding.require_same(storage.digest(texts), "their replies")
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

    if len(texts) < _CHUNK:
        return encode()
    key = storage.digest(model.checksum, model.task.assets["vocabulary"], texts)
    key += precision.cache_suffix()
    return agreed_array("reply_vectors", key, encode)


def _warn_of_unknown_styles(model: Trained, replies: Sequence[Candidate]) -> None:
    styles = as_retrieval(model, "A model with an index").styles
    counts = collections.Counter(reply.style for reply in replies if reply.style)
    if unknown := [name for name, _ in counts.most_common() if styles.find(name) is None]:
        _log.warning(
            "%s replies are in styles that the model lacks, such as %s. They are indexed, but to "
            "chat in those styles, fine-tune the model on them.",
            f"{sum(counts[name] for name in unknown):,}",
            ", ".join(unknown[:5]),
        )


def _save(built: indexes.Index, target: folders.Folder) -> None:
    built.save(target.path)
    target.publish(stored.INDEX)


def _copy_model(source: ModelFolder, target: folders.Folder) -> None:
    for name in (*map(stored.weights_file, source.part_names), stored.MANIFEST):
        with storage.atomic(target.path / name) as scratch:
            shutil.copyfile(source.path / name, scratch)
        target.publish(name)
