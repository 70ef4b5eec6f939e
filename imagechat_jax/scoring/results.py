"""A result's folder: the scores, and a record for each example."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from imagechat_jax.core import outputs, storage
from imagechat_jax.errors import UserError
from imagechat_jax.metrics.records import Record
from imagechat_jax.training.task import Scores

SCORES, RECORDS = "scores.json", "records.jsonl"

_FORMAT, _VERSION = "imagechat evaluation", 1


def check_folder(name: storage.PathLike, inputs: outputs.Inputs, overwrite: bool) -> str:
    """Returns where to write, or refuses. Call it before the work."""
    if storage.is_url(name):
        raise UserError(f"{name} is a URL. Name a local folder as --output, and then copy it.")
    folder, inputs = storage.user_path(name).absolute(), list(inputs)
    for file in (SCORES, RECORDS):
        outputs.check_file(folder / file, "evaluation", inputs, overwrite)
    return str(folder)


def write(folder: Path, system: str, scores: Scores, records: Sequence[Record]) -> None:
    stored = ({k: v for k, v in dataclasses.asdict(r).items() if k != "path"} for r in records)
    lines = "".join(f"{json.dumps(record)}\n" for record in stored)
    outputs.write_file(folder / RECORDS, "evaluation", lines.encode())
    header = {"format": _FORMAT, "format_version": _VERSION, "system": system}
    content = json.dumps({**header, "scores": scores}, indent=1)
    outputs.write_file(folder / SCORES, "evaluation", content.encode())
