"""Scoring a narrative model: each part, then whole narratives."""

import collections
import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from ml_collections import ConfigDict

from imagechat_jax import progress, storage
from imagechat_jax.data import problems
from imagechat_jax.data.annotations import formats
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import captions
from imagechat_jax.narrative.narrator import WRITERS, Narrator
from imagechat_jax.narrative.parts import Parts
from imagechat_jax.tasks.base import Request, Scores
from imagechat_jax.training import evaluation

WHOLE = "narration"  # Stands among the parts' names for whole narratives.
_NEEDED = ("regions", "questions", "answers")
_ENOUGH_SENTENCES = 4

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Wanted:
    split: str
    data: Mapping[str, str]  # Changes to `config.data`.
    request: Request
    parts: Sequence[str] = ()  # Empty is all.
    narration: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    narratives: str = ""  # A file of another system's.


def evaluate(model: Path, wanted: Wanted) -> Scores:
    """Returns the scores of every part that the split has data for."""
    parts, request = Parts(model, wanted.narration), wanted.request
    if request.shuffle or request.judge or request.ranker or request.decoding:
        raise UserError(
            "--shuffle, --judge, --ranker and the decoding flags are for dialogue models. Leave "
            "them out: a narrative model's report has the shuffled photos already."
        )
    if wanted.split == "train":
        raise UserError("A narrative model is scored on held-out data. Use --split=valid or test.")
    known = [*parts.folder.part_names, *[WHOLE] * all(name in parts for name in _NEEDED)]
    if unknown := [name for name in wanted.parts if name not in known]:
        raise UserError(f"The model has no {unknown[0]!r} to score. Use {', '.join(known)}.")
    data = evaluation.data_config(parts.folder.part(known[0]), wanted.data)
    scores = {}
    for name in wanted.parts or known:
        if name == WHOLE:
            found = _narration(parts, data, wanted)
        else:
            found = evaluation.score(parts.folder.part(name), wanted.split, data, request)
        if found is None:
            _log.warning("The %s split has no data for %s.", wanted.split, name)
        else:
            scores[name] = found
    if not scores:
        present = dict.fromkeys(s.split for s in AnnotatedFolder(data.source).sources)
        raise UserError(
            f"{data.source} has nothing to score in its {wanted.split} split. Choose another "
            f"with --split (present: {', '.join(present) or 'none'}), or another --source."
        )
    if request.predictions and "answers" not in scores:
        raise UserError("--predictions holds answers, and none were made. Score that part too.")
    main = scores.get("answers", next(iter(scores.values())))
    return {"split": wanted.split, "examples": main["examples"], "parts": scores}


def evaluate_file(wanted: Wanted) -> Scores:
    """Scores another system's narratives, with no model."""
    if not wanted.data.get("source"):
        raise UserError("--narratives needs references. Give their data folder as --source.")
    folder = AnnotatedFolder(wanted.data["source"], wanted.data.get("images", ""))
    kind, references = _references(folder, wanted.split)
    told = _read(wanted, references)
    photos = _sample(list(told), wanted.request.limit)
    scores = _overlap([told[photo] for photo in photos], [references[photo] for photo in photos])
    return {"split": wanted.split, "references": kind, **scores}


def _narration(parts: Parts, data: ConfigDict, wanted: Wanted) -> Scores | None:
    folder = AnnotatedFolder(data.source, data.images)
    kind, references = _references(folder, wanted.split)
    given = _read(wanted, references) if wanted.narratives else {}
    named = sorted(given or references)
    paths = {p: path for p, path in zip(named, folder.find_photos(named), strict=True) if path}
    photos = _sample(list(paths), wanted.request.limit or parts.settings.scored_photos)
    if len(photos) < 2:
        if len(paths) > 1 and WHOLE in wanted.parts:
            raise UserError("CIDEr needs two or more narratives. Raise --limit.")
        return None
    groups = [references[photo] for photo in photos]

    def scores(baseline: str | None) -> Scores:
        narrator = Narrator(parts.folder.path, baseline=baseline, narration=wanted.narration)
        bar = progress.bar(f"Narrating ({baseline or 'model'})", photos, unit="photo")
        told = [narrator.narrate(paths[photo]) for photo in bar]
        counts = [len(narrative.sentences) for narrative in told]
        return _overlap([narrative.text for narrative in told], groups) | {
            "sentences": fmean(counts),
            "four_or_more": 100 * fmean(count >= _ENOUGH_SENTENCES for count in counts),
        }

    baselines = {name: scores(name) for name in WRITERS if name in parts}
    if given:
        baselines[Path(wanted.narratives).name] = _overlap([given[p] for p in photos], groups)
    return {"references": kind, **scores(None), "baselines": baselines}


def _references(folder: AnnotatedFolder, split: str) -> tuple[str, dict[str, list[str]]]:
    """People's narratives if the split has them. Else a photo's captions, joined, stand in."""
    texts = collections.defaultdict(list)
    narratives = folder.read(["narratives"], split)
    for record in narratives or folder.read(["captions"], split):
        texts[record["photo"]].append(record["text"])
    if narratives:
        return "narratives", dict(texts)
    return "joined captions", {photo: [" ".join(own)] for photo, own in texts.items()}


def _read(wanted: Wanted, references: Mapping[str, Any]) -> dict[str, str]:
    """A photo's several records, such as one for each region, are joined in order."""
    told = collections.defaultdict(list)
    path = storage.user_path(wanted.narratives)
    for record in formats.narratives(problems.refuse_or_warn, path):
        told[record["photo"]].append(record["text"])
    kept = {photo: " ".join(told[photo]) for photo in sorted(told) if photo in references}
    if len(kept) < 2:
        raise UserError(
            f"Only {len(kept)} photos of {path} have captions or narratives in the {wanted.split} "
            "split, and scoring needs two. Check --source, --split and the photos' names."
        )
    if lacking := len(told) - len(kept):
        _log.warning("%d photos of %s have no reference. Not scored.", lacking, path)
    return kept


def _sample(photos: Sequence[str], limit: int) -> list[str]:
    return [photos[row] for row in Request(limit=limit).sample(len(photos))]


def _overlap(texts: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
    return {"examples": len(texts), **captions.summary(texts, references)}
