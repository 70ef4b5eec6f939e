"""Scoring a model folder on a split."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.data import photo_files
from imagechat_jax.data.dialogues import DialogueFolder
from imagechat_jax.errors import UserError
from imagechat_jax.training.task import Request, Scores, Trained

_log = logging.getLogger(__name__)


def data_config(part: Trained, changes: Mapping[str, str]) -> ConfigDict:
    """Returns the part's `config.data`, with the fields that the caller gave replaced."""
    data = ConfigDict(part.task.config.data.to_dict())
    if changes.get("source"):
        data.images = ""  # The training photos' folder says nothing about other data.
    data.update({name: value for name, value in changes.items() if value})
    if not data.source:
        raise UserError("This model does not name its data. Give a data folder as --source.")
    return data


def evaluate(part: Trained, split: str, data: ConfigDict, request: Request) -> Scores:
    """Scores a model of dialogues."""
    if (scores := score(part, split, data, request)) is None:
        present = ", ".join(DialogueFolder(data.source, data.images).splits)
        raise UserError(f"{data.source} has no {split} split. Choose with --split: {present}.")
    return {"split": split, **scores}


def score(part: Trained, split: str, data: ConfigDict, request: Request) -> Scores | None:
    """Returns None if the data has no such split for this part."""
    if (examples := part.task.examples(split, data)) is None:
        return None
    seen = trained_on([part], examples.photo_ids, examples.photo_contents)
    scores = part.task.evaluate(part.variables, examples, request)
    return {**scores, "trained_on_images": seen}


def trained_on(parts: Sequence[Trained], names: Sequence[str], contents: Sequence[str]) -> int:
    """Counts the photos that any of the parts trained on, and warns if there are some."""
    known = [part.photo_digests for part in parts if part.photo_digests is not None]
    marks = np.concatenate([np.zeros(0, np.uint64), *known])
    if seen := int(photo_files.is_marked(names, contents, marks).sum()):
        told = "The model trained on %s of these %s photos, so its scores are too good."
        _log.warning(told, f"{seen:,}", f"{len(names):,}")
    return seen
