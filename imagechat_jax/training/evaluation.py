"""Scoring a model folder on a split."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.data import photo_files
from imagechat_jax.errors import UserError

if TYPE_CHECKING:
    from imagechat_jax.training.model_folder import ModelFolder
    from imagechat_jax.training.task import EvalOptions, Scores, TrainedPart

_log = logging.getLogger(__name__)


def evaluate(
    model: ModelFolder, split: str, changes: Mapping[str, str], options: EvalOptions
) -> Scores:
    """`changes` replace fields of the model's `config.data`."""
    task = model.task_class
    known = dict.fromkeys([*task.eval_options, *["parts"] * (len(model.part_names) > 1)])
    check_options(options, known, f"{model.name} is a {model.kind} model")
    data = data_config(model.config, changes)
    return {"split": split, **task.evaluate_model(model, split, data, options)}


def check_options(options: EvalOptions, known: Collection[str], scored: str) -> None:
    """Refuses an option that would have no effect on what is `scored`."""
    for field in dataclasses.fields(options):
        if getattr(options, field.name) and field.name not in (*known, "keep"):
            raise UserError(
                f"{scored}, which takes no --{field.name}. "
                f"Leave it out. It takes: {', '.join(known) or 'none'}."
            )


def data_config(config: ConfigDict, changes: Mapping[str, str]) -> ConfigDict:
    data = ConfigDict(config.data.to_dict())
    if changes.get("source"):
        data.images = ""  # The training photos' folder says nothing about other data.
    data.update({name: value for name, value in changes.items() if value})
    if not data.source:
        raise UserError("This model does not name its data. Give a data folder as --source.")
    return data


def score_parts(
    model: ModelFolder,
    split: str,
    data: ConfigDict,
    options: EvalOptions,
    further: Mapping[str, Callable[[], Scores | None]] | None = None,
) -> Scores:
    """Scores each part that the split has data for, then `further` things by their names."""
    further = further or {}
    known = [*model.part_names, *further]
    if unknown := [name for name in options.parts if name not in known]:
        raise UserError(f"The model has no {unknown[0]!r} to score. Use {', '.join(known)}.")
    scores = {}
    for name in options.parts or known:
        own = _naming(options, name)
        found = further[name]() if name in further else score(model.part(name), split, data, own)
        if found is not None:
            scores[name] = found
        elif len(known) > 1:
            _log.warning("The %s split has no data for %s.", split, name)
    if not scores:
        present = ", ".join(model.task_class.splits(data))
        raise UserError(
            f"{data.source} has no {split} split to score. Choose another with --split"
            f"{present and f' (present: {present})'}, or another --source."
        )
    first = next(iter(scores.values()))
    return {"examples": first["examples"], "parts": scores} if "parts" in model.config else first


def _naming(options: EvalOptions, part: str) -> EvalOptions:
    """One task may serve as several parts, so a record that names none gets this one."""
    return dataclasses.replace(
        options,
        keep=lambda records: options.keep(
            dataclasses.replace(record, part=record.part or part) for record in records
        ),
    )


def score(part: TrainedPart, split: str, data: ConfigDict, options: EvalOptions) -> Scores | None:
    """Returns None if the data has no such split for this part."""
    if (examples := part.task.examples(split, data)) is None:
        return None
    seen = trained_on([part], examples.photo_ids, examples.photo_contents)
    scores = part.task.evaluate(part.variables, examples, options)
    return {**scores, "trained_on_images": seen}


def trained_on(parts: Sequence[TrainedPart], names: Sequence[str], contents: Sequence[str]) -> int:
    """Counts the photos that any of the parts trained on, and warns if there are some."""
    known = [part.photo_digests for part in parts if part.photo_digests is not None]
    marks = np.concatenate([np.zeros(0, np.uint64), *known])
    if seen := int(photo_files.is_marked(names, contents, marks).sum()):
        message = "The model trained on %s of these %s photos, so its scores are too good."
        _log.warning(message, f"{seen:,}", f"{len(names):,}")
    return seen
