"""Scoring a model folder on a split."""

import logging
from collections.abc import Mapping

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.data.dialogues import DialogueFolder
from imagechat_jax.errors import UserError
from imagechat_jax.tasks.base import Request, Scores, Trained
from imagechat_jax.training.model_folder import photo_digests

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
    trained_on = () if part.photo_digests is None else part.photo_digests
    seen = int(np.isin(photo_digests(examples.photo_ids), trained_on).sum())
    if seen:
        _log.warning(
            "The model trained on %s of these %s photos, so its scores are too good.",
            f"{seen:,}",
            f"{len(examples.photo_ids):,}",
        )
    scores = part.task.evaluate(part.variables, examples, request)
    return {**scores, "trained_on_images": seen}
