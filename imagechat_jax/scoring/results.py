"""A result's folder: the scores, a record for each example, and the report."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from imagechat_jax.core import outputs, storage
from imagechat_jax.errors import UserError
from imagechat_jax.metrics.records import Record
from imagechat_jax.scoring import report

SCORES, RECORDS, REPORT = "scores.json", "records.jsonl", "report.html"

_FORMAT, _VERSION = "imagechat evaluation", 1


class Result(NamedTuple):
    system: str
    scores: dict
    records: Sequence[Record]


def check_folder(name: storage.PathLike, inputs: outputs.Inputs, overwrite: bool) -> str:
    """Returns where to write, or refuses. Call it before the work."""
    if storage.is_url(name):
        raise UserError(f"{name} is a URL. Name a local folder as --output, and then copy it.")
    folder, inputs = storage.user_path(name).absolute(), list(inputs)
    for file in (SCORES, RECORDS, REPORT):
        outputs.check_file(folder / file, "evaluation", inputs, overwrite)
    return str(folder)


def write(folder: Path, result: Result) -> None:
    stored = [{k: v for k, v in vars(r).items() if v and k != "path"} for r in result.records]
    header: dict[str, object] = {
        "format": _FORMAT,
        "format_version": _VERSION,
        "system": result.system,
    }
    header |= {"records": storage.digest(stored), "scores": result.scores}
    contents = {
        RECORDS: "".join(f"{json.dumps({'photo': '', 'output': ''} | r)}\n" for r in stored),
        SCORES: json.dumps(header, indent=1),
        REPORT: report.page(*result),
    }
    for name, content in contents.items():
        outputs.write_file(
            (folder / name).resolve(), "evaluation", content.encode(errors="replace")
        )


def read(name: storage.PathLike) -> Result:
    folder = storage.user_path(name)
    if not (folder / SCORES).is_file():
        raise UserError(f"{name} holds no {SCORES}. Give a folder that evaluate --output wrote.")
    header = storage.read_format(folder / SCORES, _FORMAT, _VERSION)
    try:
        with (folder / RECORDS).open("rb") as lines:
            stored = [json.loads(line) for line in lines if line.strip()]
        if storage.digest([{k: v for k, v in r.items() if v} for r in stored]) == header["records"]:
            return Result(header["system"], header["scores"], [Record(**r) for r in stored])
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        pass
    raise UserError(f"{folder / RECORDS} is missing or has changed. Run evaluate again.")
