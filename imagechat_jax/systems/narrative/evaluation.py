"""Scoring a narrative model: each part, then whole narratives."""

import functools
from pathlib import Path
from statistics import fmean

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.conversation.narrator import Narrator
from imagechat_jax.core import progress
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.errors import UserError
from imagechat_jax.systems.narrative.model import WRITERS
from imagechat_jax.systems.narrative.parts import Parts
from imagechat_jax.systems.narrative.tasks.base import Split
from imagechat_jax.training import evaluation
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.narrative_scores import References
from imagechat_jax.training.task import EvalOptions, Scores

WHOLE = "narration"  # Stands among the parts' names for whole narratives.
_NEEDED = ("regions", "questions", "answers")
_ENOUGH_SENTENCES = 4


def evaluate(model: ModelFolder, split: str, data: ConfigDict, options: EvalOptions) -> Scores:
    """Returns the scores of every part that the split has data for."""
    parts = Parts(model, options.narration)
    if split == "train":
        raise UserError("A narrative model is scored on held-out data. Use --split=valid or test.")
    if data.missing_photos == "mask":  # An answer about an unseen photo would only be a guess.
        data = ConfigDict({**data, "missing_photos": "skip"})
    whole = {WHOLE: functools.partial(_narration, parts, split, data, options)}
    can_narrate = set(_NEEDED) <= set(model.part_names)
    scores = evaluation.score_parts(model, split, data, options, whole if can_narrate else {})
    if "answers" in scores["parts"]:
        scores["examples"] = scores["parts"]["answers"]["examples"]
    elif options.predictions:
        raise UserError("--predictions holds answers, and none were made. Score that part too.")
    return scores


def _narration(
    parts: Parts, split_name: str, data: ConfigDict, options: EvalOptions
) -> Scores | None:
    folder = AnnotatedFolder(data.source, data.images)
    references = References(folder, split_name)
    given = references.read_outputs(options.narratives) if options.narratives else {}
    if not (named := [{"photo": photo} for photo in given or references.texts]):
        return None
    split = Split.of(named, folder, split_name, data.missing_photos)
    paths = {photo: path for photo, path in zip(split.photos, split.paths, strict=True) if path}
    sample = EvalOptions(limit=options.limit or parts.settings.scored_photos).sample(len(paths))
    photos = np.array([*paths], object)[sample].tolist()
    if len(photos) < 2:
        if len(paths) > 1 and WHOLE in options.parts:
            raise UserError("CIDEr needs two or more narratives. Raise --limit.")
        return None
    contents = dict(zip(split.photos, split.contents, strict=True))
    trained = [parts.model.part(name) for name in _NEEDED]
    seen = evaluation.trained_on(trained, photos, [contents[photo] for photo in photos])

    def scores(baseline: str | None) -> Scores:
        narrator = Narrator(parts.model, baseline=baseline, narration=options.narration)
        bar = progress.bar(f"Narrating ({baseline or 'model'})", photos, unit="photo")
        written = {photo: narrator.narrate(paths[photo]) for photo in bar}
        counts = [len(narrative.sentences) for narrative in written.values()]
        texts = {photo: narrative.text for photo, narrative in written.items()}
        if not baseline:
            options.keep(references.records_of(texts))
        return references.overlap(texts) | {
            "sentences": fmean(counts),
            "four_or_more": 100 * fmean(count >= _ENOUGH_SENTENCES for count in counts),
        }

    baselines = {name: scores(name) for name in WRITERS if name in parts.model.part_names}
    if given:
        name = Path(options.narratives).name
        baselines[name] = references.overlap({photo: given[photo] for photo in photos})
        if separate := baselines[name].get("separate_captions"):
            baselines[f"{name}, separate captions"] = separate
    counts = {"missing_images": split.missing_images, "trained_on_images": seen}
    return {"references": references.kind, **scores(None), **counts, "baselines": baselines}
