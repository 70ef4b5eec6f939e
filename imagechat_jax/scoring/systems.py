"""Scoring whichever kind of system `evaluate` was given."""

import dataclasses
from collections.abc import Mapping

from ml_collections import ConfigDict

from imagechat_jax.conversation.endpoint import Endpoint
from imagechat_jax.core import sharding, storage
from imagechat_jax.errors import UserError
from imagechat_jax.metrics.records import Record
from imagechat_jax.scoring import files, remote, table
from imagechat_jax.scoring.results import Result
from imagechat_jax.training import evaluation, narrative_scores
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.task import EvalOptions, Scores

_FILES = {"replies": files.replies, "answers": files.answers}


def evaluate(
    model: ModelFolder | None,
    outputs: Mapping[str, storage.PathLike],
    split: str,
    changes: Mapping[str, str],
    options: EvalOptions,
    request: table.Request,
    with_records: bool,
) -> Result:
    """`outputs` may name a file of `replies` or of `answers`, in place of a model."""
    if outputs and (model or len(outputs) > 1):
        raise UserError(
            "Give one of --model, --replies and --answers. To set systems side by side, write "
            "each one's result with --output, and run `imagechat compare`."
        )
    records: list[Record] = []
    if with_records:
        options = dataclasses.replace(options, keep=records.extend)
    scores = _scores(model, outputs, split, changes, options, request)
    name = model.name if model else str(next(iter(outputs.values()), options.narratives))
    # A result is made to be shared, so it holds no folder of this machine.
    name = name if ":" in name[2:] else storage.user_path(name).absolute().name
    return Result(name, {"split": split, **scores}, records)


def _scores(
    model: ModelFolder | None,
    outputs: Mapping[str, storage.PathLike],
    split: str,
    changes: Mapping[str, str],
    options: EvalOptions,
    request: table.Request,
) -> Scores:
    is_table = bool(model) and table.PART in options.parts
    if (is_table or isinstance(model, Endpoint)) and not sharding.is_alone():
        raise UserError("This is scored one example at a time, on one host. Drop --distributed.")
    if model and is_table:
        return table.evaluate(model, split, changes, options, request)
    request.refuse()
    if model and not isinstance(model, Endpoint):
        return evaluation.evaluate(model, split, changes, options)
    if not (model or outputs):
        return narrative_scores.score_file(split, changes, options)
    if "source" not in changes:
        raise UserError("The examples are needed. Give their data folder as --source.")
    data = ConfigDict({"images": "", "missing_photos": "mask", **changes})
    if model:
        return remote.evaluate(model, split, data, options)
    ((kind, file),) = outputs.items()
    return _FILES[kind](storage.user_path(file), split, data, options)
