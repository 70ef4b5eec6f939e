"""Scoring a narrative model: each part, then whole narratives."""

import collections
import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from ml_collections import ConfigDict

from imagechat_jax.conversation.narrator import WRITERS, Narrator
from imagechat_jax.core import progress, storage
from imagechat_jax.data import problems
from imagechat_jax.data.annotations import formats
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.records import Record
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import captions
from imagechat_jax.systems.narrative.parts import Parts
from imagechat_jax.systems.narrative.tasks.base import Split
from imagechat_jax.training import evaluation
from imagechat_jax.training.task import Request, Scores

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
    references = _References(folder, wanted.split)
    told = references.read_outputs(wanted.narratives)
    photos = _sample(list(told), wanted.request.limit)
    scores = references.overlap({photo: told[photo] for photo in photos})
    return {"split": wanted.split, "references": references.kind, **scores}


def _narration(parts: Parts, data: ConfigDict, wanted: Wanted) -> Scores | None:
    folder = AnnotatedFolder(data.source, data.images)
    references = _References(folder, wanted.split)
    given = references.read_outputs(wanted.narratives) if wanted.narratives else {}
    if not (named := [{"photo": photo} for photo in given or references.texts]):
        return None
    policy = "refuse" if data.missing_photos == "refuse" else "skip"
    split = Split.of(named, folder, wanted.split, policy)
    paths = {photo: path for photo, path in zip(split.photos, split.paths, strict=True) if path}
    photos = _sample(list(paths), wanted.request.limit or parts.settings.scored_photos)
    if len(photos) < 2:
        if len(paths) > 1 and WHOLE in wanted.parts:
            raise UserError("CIDEr needs two or more narratives. Raise --limit.")
        return None
    contents = dict(zip(split.photos, split.contents, strict=True))
    trained = [parts.folder.part(name) for name in _NEEDED]
    seen = evaluation.trained_on(trained, photos, [contents[photo] for photo in photos])

    def scores(baseline: str | None) -> Scores:
        narrator = Narrator(parts.folder.path, baseline=baseline, narration=wanted.narration)
        bar = progress.bar(f"Narrating ({baseline or 'model'})", photos, unit="photo")
        told = {photo: narrator.narrate(paths[photo]) for photo in bar}
        counts = [len(narrative.sentences) for narrative in told.values()]
        return references.overlap({photo: narrative.text for photo, narrative in told.items()}) | {
            "sentences": fmean(counts),
            "four_or_more": 100 * fmean(count >= _ENOUGH_SENTENCES for count in counts),
        }

    baselines = {name: scores(name) for name in WRITERS if name in parts}
    if given:
        name = Path(wanted.narratives).name
        baselines[name] = references.overlap({photo: given[photo] for photo in photos})
        if separate := baselines[name].get("separate_captions"):
            baselines[f"{name}, separate captions"] = separate
    counts = {"missing_images": split.missing_images, "trained_on_images": seen}
    return {"references": references.kind, **scores(None), **counts, "baselines": baselines}


class _References:
    """People's narratives if the split has them. Else a photo's captions, joined, stand in."""

    def __init__(self, folder: AnnotatedFolder, split: str) -> None:
        self._split = split
        coco = folder.of(["captions"], split) or folder.of(["boxes"], split)
        self._ids = formats.photos_by_id(problems.refuse, coco[0].files[0]) if coco else {}
        self._captions = _by_photo(folder.read(["captions"], split))
        narratives = _by_photo(
            record
            for source in folder.of(["narratives"], split)
            for record in formats.narratives(problems.refuse_or_warn, source.files[0], self._ids)
        )
        self.kind = "narratives" if narratives else "joined captions"
        self.texts = narratives or {photo: [" ".join(own)] for photo, own in self._captions.items()}

    def read_outputs(self, file: str) -> dict[str, str]:
        """Returns a system's text for each photo. One for each region, say, are joined in order."""
        path = storage.user_path(file)
        told = _by_photo(formats.narratives(problems.refuse_or_warn, path, self._ids, True))
        kept = {photo: " ".join(told[photo]) for photo in sorted(told) if photo in self.texts}
        if len(kept) < 2:
            raise UserError(
                f"Only {len(kept)} photos of {path} have captions or narratives in the "
                f"{self._split} split, and scoring needs two. Check --source, --split and the "
                "photos' names."
            )
        if lacking := len(told) - len(kept):
            _log.warning("%d photos of %s have no reference. Not scored.", lacking, path)
        if untold := len(self.texts) - len(kept):
            _log.warning("%s has no record for %d of the split's photos. Not scored.", path, untold)
        return kept

    def overlap(self, told: Mapping[str, str]) -> Scores:
        """Scores each photo's text, and as COCO does too if all the photos have captions."""

        def against(references: Mapping[str, list[str]]) -> Scores:
            groups = [references[photo] for photo in told]
            return {"examples": len(told), **captions.summary(list(told.values()), groups)}

        if told.keys() <= self._captions.keys():
            return against(self.texts) | {"separate_captions": against(self._captions)}
        return against(self.texts)


def _by_photo(records: Iterable[Record]) -> dict[str, list[str]]:
    texts = collections.defaultdict(list)
    for record in records:
        texts[record["photo"]].append(record["text"])
    return dict(texts)


def _sample(photos: Sequence[str], limit: int) -> list[str]:
    return [photos[row] for row in Request(limit=limit).sample(len(photos))]
