"""One split of a collection, written in the formats that `train` reads."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from imagechat_jax.core import storage
from imagechat_jax.studies.responses import Response, grouped

Writer = Callable[[Path, str, Sequence[Response]], None]


def dialogues(folder: Path, split: str, rows: Sequence[Response]) -> None:
    """Writes each dialogue as far as it got. Two replies to one turn make two dialogues."""
    said: dict[int | None, list[Any]] = {None: []}
    for row in sorted(rows, key=lambda row: row.turn):
        said[row.screen] = [*said[row.follows], [row.style, row.value]]
    continued = {row.follows for row in rows}
    records = (
        {"image" if Path(row.photo).suffix else "image_hash": row.photo, "dialog": said[row.screen]}
        for row in rows
        if row.screen not in continued
    )
    write_lines(folder / f"{split}.jsonl", records)


def choices(folder: Path, split: str, rows: Sequence[Response]) -> None:
    records = (
        {
            "user": row.rater,
            "photo": row.photo,
            "question": row.text,
            "answer": row.value,
            "choices": row.options,
        }
        for row in rows
    )
    write_lines(folder / f"choices_{split}.jsonl", records)


def narratives(folder: Path, split: str, rows: Sequence[Response]) -> None:
    records = ({"photo": row.photo, "narrative": row.value} for row in rows)
    write_lines(folder / f"narratives_{split}.jsonl", records)


def answers(folder: Path, split: str, rows: Sequence[Response]) -> None:
    """Writes VQA's two files. In `vqg/`, they count as natural questions."""
    questions, annotations = [], []
    by_question = grouped(rows, lambda row: (row.photo, row.text))
    for number, ((photo, question), own) in enumerate(by_question.items()):
        ids = {"image_id": photo, "question_id": number}
        questions.append({**ids, "question": question})
        annotations.append({**ids, "answers": [{"answer": row.value} for row in own]})
    for name, records in {"questions": questions, "annotations": annotations}.items():
        # The prefix lets the files lie in one data folder with OK-VQA's.
        storage.write_json(folder / "vqg" / f"v2_{split}_{name}.json", {name: records})


def write_lines(path: Path, records: Iterable[Any]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
