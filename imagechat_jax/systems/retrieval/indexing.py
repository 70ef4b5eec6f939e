"""Encoding replies into a model's index."""

import collections
import contextlib
import dataclasses
import difflib
import logging
import math
import shutil
from collections.abc import Sequence
from typing import Any

import numpy as np
from safetensors import numpy as safetensors_numpy

from imagechat_jax.core import caches, folders, manifest, outputs, progress, sharding, storage
from imagechat_jax.data import corpus as corpora
from imagechat_jax.data.dialogues import DialogueFolder
from imagechat_jax.data.replies import Candidate, read_replies
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import precision
from imagechat_jax.systems.retrieval import earlier_indexes
from imagechat_jax.systems.retrieval.index import Index
from imagechat_jax.systems.retrieval.subjects import Subjects
from imagechat_jax.systems.retrieval.task import as_retrieval
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.task import TrainedPart

_CHUNK = 4096

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Change:
    """What `index` was asked for. See `api.index`."""

    replies: storage.PathLike | None = None
    add: bool = False
    subjects: storage.PathLike | None = None
    style_bonus: float | None = None
    restore: int | None = None

    def __post_init__(self) -> None:
        edits = self.replies or self.subjects or self.style_bonus is not None
        if (self.restore is not None) == bool(edits) or (self.add and not self.replies):
            raise UserError("Give --replies, --subjects or --style_bonus, or else --restore alone.")
        if not 0 <= (self.style_bonus or 0) < math.inf:
            raise UserError(f"The style bonus is {self.style_bonus}. Make it a number, 0 or more.")


def index(
    source: ModelFolder, change: Change, output: storage.PathLike | None, overwrite: bool
) -> dict[str, Any]:
    if source.name.startswith("hf://") and not output:
        raise UserError(f"{source.name} is on the hub. Name a new model folder in --output.")
    location = source.name if source.name.startswith("gs://") else source.path
    home = folders.open_folder(location, writing=True)
    target = folders.open_folder(output, writing=True) if output else home
    is_copy = sharding.on_lead(lambda: target.path != home.path)
    if sharding.on_lead(lambda: target.path.is_relative_to(manifest.STARTERS)):
        raise UserError("A starter is part of the package. Name a new model folder in --output.")
    if is_copy and not overwrite and manifest.MANIFEST in sharding.on_lead(target.names):
        raise UserError(
            f"{target} already holds a model. Give it as --model, name a new folder, or give "
            "--overwrite."
        )
    part = source.only_part()
    as_retrieval(part, "A model with an index")
    replies = read_replies(change.replies) if change.replies else []
    _warn_of_unknown_styles(part, replies)
    inputs = [change.replies, change.subjects, source.path if is_copy else None]

    def take_target() -> None:
        outputs.make_room(target, _foreign(source, target, is_copy), inputs, overwrite)
        locks.enter_context(target.lock())  # Or two additions at once would keep only one.

    with contextlib.ExitStack() as locks:
        sharding.on_lead(take_target)
        if change.restore is None:
            built = changed(part, home, replies, change)
        else:
            name = sharding.on_lead(lambda: earlier_indexes.name(home, change.restore))
            built = _opened(home, part.checksum, name, vectors=True)
        kept = sharding.on_lead(lambda: earlier_indexes.replace(target, built.to_bytes()))
        if is_copy:
            sharding.on_lead(lambda: _copy_model(source, target))
    return {"replies": len(built.replies), "model": str(target), "earlier": kept}


def changed(
    model: TrainedPart, folder: folders.Folder, replies: Sequence[Candidate], change: Change
) -> Index:
    """Returns the folder's index after a change. Its subjects and style bonus outlive replies."""
    keeps_replies = change.add or not replies
    old = None
    if not replies or manifest.INDEX in sharding.on_lead(folder.names):
        try:
            old = _opened(folder, model.checksum, vectors=keeps_replies)
        except UserError:
            if keeps_replies:
                raise
            _log.warning("The index in %s cannot be read, so any bonuses in it are lost.", folder)
    subjects = old.subjects if old else None
    if change.subjects:
        given = Subjects.read(storage.user_path(change.subjects), as_retrieval(model, "The model"))
        subjects = subjects.updated(given) if subjects else given
    replies = _with_known_subjects(replies, subjects, change.replies)
    built = _extended(old, model, replies) if old and keeps_replies else build(model, replies)
    bonus = (old.style_bonus if old else 0.0) if change.style_bonus is None else change.style_bonus
    return dataclasses.replace(built, style_bonus=float(bonus), subjects=subjects)


def index_training_replies(workdir: storage.PathLike) -> None:
    """Gives a newly trained model its parent's replies and up to `index_replies` of its own."""
    target = folders.open_folder(workdir, writing=True)
    if manifest.INDEX in sharding.on_lead(target.names):
        return
    folder = ModelFolder(workdir)
    config, part = folder.config, folder.only_part()
    corpus = corpora.load(DialogueFolder(config.data.source), "train", config.text.history_turns)
    styles = np.array([*corpus.styles, ""], object)[corpus.style]
    found = map(Candidate, corpus.replies(), corpus.turn.tolist(), styles)
    replies, limit = list(dict.fromkeys(r for r in found if r.text)), config.index_replies
    if len(replies) > limit:
        _log.info(
            "Indexing %s of the %s training replies. `imagechat index --add` takes them all.",
            f"{limit:,}",
            f"{len(replies):,}",
        )
        replies = [replies[n] for n in np.random.RandomState(0).permutation(len(replies))[:limit]]
    inherits = config.keep_replies and config.init.model and config.init.weights == "all"
    kept = _inherited(part, ModelFolder(config.init.model)) if inherits else None
    built = _extended(kept, part, replies) if kept else build(part, replies)
    sharding.on_lead(lambda: earlier_indexes.replace(target, built.to_bytes()))


def _inherited(model: TrainedPart, parent: ModelFolder) -> Index | None:
    """Returns the parent's index, if it has one, as the model encodes it."""
    task, before = as_retrieval(model, "A model with an index"), parent.only_part()
    width = task.frozen_width(model.variables)
    shares = 0 < width == as_retrieval(before, "Its parent").frozen_width(before.variables)
    if (old := index_of(parent, vectors=shares)) is None:
        return None
    _log.info("Keeping the parent's %s replies.", f"{len(old.replies):,}")
    if shares:  # SigLIP would take minutes to give the same columns again.
        learned = task.scorers[0].replies(model.variables, [reply.text for reply in old.replies])
        vectors = np.hstack([*learned, old.vectors[:, -width:]])
    else:
        vectors = build(model, old.replies).vectors
    return dataclasses.replace(old, vectors=vectors, model_checksum=model.checksum)


def _extended(old: Index, model: TrainedPart, replies: Sequence[Candidate]) -> Index:
    known = set(old.replies)
    if not (new := [reply for reply in replies if reply not in known]):
        return old
    vectors = np.concatenate([old.vectors, build(model, new).vectors])
    return dataclasses.replace(old, replies=[*old.replies, *new], vectors=vectors)


def index_of(model: ModelFolder, vectors: bool = False) -> Index | None:
    folder = folders.Folder(model.path)
    if manifest.INDEX not in sharding.on_lead(folder.names):
        return None
    return _opened(folder, model.only_part().checksum, vectors=vectors)


def _opened(
    folder: folders.Folder, checksum: str, name: str = manifest.INDEX, vectors: bool = False
) -> Index:
    """Reads an index on the lead host and gives it to all. Its vectors are large, so optional."""

    def read() -> bytes:
        found = Index.load(folder.fetch(name).parent, checksum, name)
        kept = found.vectors if vectors else found.vectors[:, :0]
        return dataclasses.replace(found, vectors=kept).to_bytes()

    return Index.from_arrays(safetensors_numpy.load(sharding.on_lead(read)), folder.path / name)


def build(model: TrainedPart, replies: Sequence[Candidate]) -> Index:
    """Encodes a chunk at a time. An interrupted run finds its finished chunks in the cache."""
    task = as_retrieval(model, "A model with an index")
    texts = [reply.text for reply in replies]
    if not sharding.is_alone():  # A million replies are slow to hash.
        sharding.require_same(storage.digest(texts), "their replies")
    task.prepare_texts(model.variables, texts)
    chunks = []
    with progress.bar("Encoding replies", total=len(texts), unit="reply", delay=2) as bar:
        for start in range(0, len(texts), _CHUNK):
            chunks.append(_encode(model, texts[start : start + _CHUNK]))
            bar.update(len(chunks[-1]))
    return Index(replies, np.concatenate(chunks), model.checksum)


def _encode(model: TrainedPart, texts: Sequence[str]) -> np.ndarray:
    def encode() -> np.ndarray:
        return as_retrieval(model, "The model").reply_vectors(model.variables, texts)

    if len(texts) < _CHUNK:
        return encode()
    key = storage.digest(model.checksum, model.task.metadata["vocabulary"], texts)
    key += precision.cache_suffix()
    return caches.cached_on_all_hosts("reply_vectors", key, encode)


def _warn_of_unknown_styles(model: TrainedPart, replies: Sequence[Candidate]) -> None:
    styles = as_retrieval(model, "A model with an index").styles
    counts = collections.Counter(reply.style for reply in replies if reply.style)
    if unknown := [name for name, _ in counts.most_common() if styles.find(name) is None]:
        _log.warning(
            "%s replies are in styles that the model lacks, such as %s. They are indexed, but to "
            "chat in those styles, fine-tune the model on them.",
            f"{sum(counts[name] for name in unknown):,}",
            ", ".join(unknown[:5]),
        )


def _with_known_subjects(
    replies: Sequence[Candidate], subjects: Subjects | None, source: storage.PathLike | None
) -> list[Candidate]:
    """Spells each reply's subject as `subjects` does, and refuses one that they lack."""
    if subjects is None:
        if any(reply.subject for reply in replies):
            _log.warning("The subjects in %s count once --subjects describes them.", source)
        return list(replies)
    names = {name.casefold(): name for name in ("", *subjects.names)}
    if unknown := next((r.subject for r in replies if r.subject.casefold() not in names), ""):
        nearest = difflib.get_close_matches(unknown[:80], subjects.names, 3, 0)
        raise UserError(
            f"{source} has the subject {unknown[:80]!r}, and the model lacks it. Describe it in "
            f"--subjects, or use one that it has, such as {', '.join(nearest)}."
        )
    return list(dict.fromkeys(r._replace(subject=names[r.subject.casefold()]) for r in replies))


def _foreign(source: ModelFolder, target: folders.Folder, is_copy: bool) -> list[str]:
    """Returns the names to be written, less any index and what a stopped copy has left."""
    names = [] if earlier_indexes.is_index(target.fetch(manifest.INDEX)) else [manifest.INDEX]
    if is_copy:
        names.append(manifest.MANIFEST)
        for part, entry in source.manifest["parts"].items():
            path = target.fetch(manifest.weights_file(part))
            if not (path.is_file() and storage.file_digest(path) == entry["sha256"]):
                names.append(path.name)
    return names


def _copy_model(source: ModelFolder, target: folders.Folder) -> None:
    for name in (*map(manifest.weights_file, source.part_names), manifest.MANIFEST):
        with storage.atomic(target.path / name) as scratch:
            shutil.copyfile(source.path / name, scratch)
        target.publish(name)
