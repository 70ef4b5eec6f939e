"""Writing a study's answers to a folder: a table of them all, and a collection's training data."""

import csv
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from imagechat_jax.core import outputs, storage
from imagechat_jax.data.photo_files import stays_inside
from imagechat_jax.errors import UserError
from imagechat_jax.studies import kinds, responses, training_files
from imagechat_jax.studies.store import Study

_HEADER = {"format": "imagechat study export", "format_version": 1}
# Where a spreadsheet may begin a cell, some of them after a semicolon, and then find a formula.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")


def export(
    study: Study, folder: Path, automated: bool = False, overwrite: bool = False
) -> dict[str, Any]:
    """Fills a new folder. With `overwrite`, any folder: files of other names stay."""
    if folder.is_file():
        raise UserError(f"{folder} is a file. Name a new folder.")
    if folder.exists() and any(folder.iterdir()) and not overwrite:
        raise UserError(f"{folder} is not an empty folder. Name a new one, or give --overwrite.")
    rows, write = responses.read(study, automated), kinds.find(study.settings["kind"]).write
    summary = {"rated_by": "automated" if automated else "people", "responses": len(rows)}
    with outputs.filling(folder.resolve(), [study.path], overwrite) as scratch:
        storage.write_json(scratch / "export.json", _HEADER | summary | {"study": study.settings})
        records = [dataclasses.asdict(row) for row in rows]
        training_files.write_lines(scratch / "responses.jsonl", records)
        _write_table(scratch / "responses.csv", records)
        if write:
            for split, own in responses.grouped(rows, lambda row: row.split).items():
                write(scratch, _checked(split, study), own)
            _write_photos(study, {row.photo for row in rows}, scratch / "images")
    return summary | {"files": sorted(path.name for path in folder.resolve().iterdir())}


def _write_table(path: Path, records: Sequence[dict[str, Any]]) -> None:
    # Without the byte order mark, Excel reads the file in a local code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file)
        table.writerow(records[0])
        table.writerows(map(_cell, record.values()) for record in records)


def _cell(value: Any) -> Any:
    value = " | ".join(value) if isinstance(value, tuple) else value
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value


def _write_photos(study: Study, names: set[str], folder: Path) -> None:
    tokens = study.photo_tokens()
    for name in names:
        # A record's name finds its photo with or without a last extension.
        ending = "" if name.lower().endswith((".jpg", ".jpeg")) else ".jpg"
        path = folder / (_checked(name, study) + ending)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(study.jpeg(tokens[name]) or b"")


def _checked(name: str, study: Study) -> str:
    """A study file may come from someone else, and must not write outside the folder."""
    if not stays_inside(name):
        raise UserError(f"{study.path} names {name!r}, which lies outside the folder. Restore it.")
    return name
