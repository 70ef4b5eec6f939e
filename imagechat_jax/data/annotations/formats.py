"""One reader for each file format. docs/narratives.md describes them."""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from imagechat_jax.data import text_files
from imagechat_jax.data.annotations import fields
from imagechat_jax.data.csv_records import identifier, read_csv_records
from imagechat_jax.data.json_records import read_json_records
from imagechat_jax.data.problems import Problem, RecordError, Report
from imagechat_jax.data.records import Record

_UNANSWERED: Record = {"answer": "", "answers": [], "answer_type": ""}


def _members(path: Path, key: str, report: Report, convert: Callable[[Any], Any]) -> Iterator[Any]:
    rows = ((f"{key} {place}", row) for place, row in read_json_records(path, report, key))
    return fields.converted(rows, path, report, convert)


def vqa(report: Report, questions: Path, annotations: Path | None = None) -> Iterator[Record]:
    """Joins VQA's two files. The official test split has only the first."""
    answers: dict[int, Record] = {}
    if annotations:
        answers = dict(_members(annotations, "annotations", report, _vqa_answer))
    met: set[int] = set()

    def join(record: Any) -> Record:
        number = fields.whole_number(record, "question_id")
        if number in met:
            raise RecordError(f"Question {number} occurs twice. Give each its own id.")
        met.add(number)
        asked = {"photo": fields.photo(record, "image_id"), "question_id": number}
        if annotations and answers.get(number, {}).get("photo") != asked["photo"]:
            raise RecordError(
                f"{annotations.name} has no answer to question {number} about this photo. "
                "Check that the two files are of the same release."
            )
        return {**asked, "text": fields.filled(record, "question")} | answers.get(
            number, _UNANSWERED
        )

    yield from _members(questions, "questions", report, join)
    if annotations and (unasked := answers.keys() - met):
        message = f"{len(unasked):,} answers, such as {min(unasked)}, have no question. Not used."
        report(Problem(annotations, "", message, "warning"))


def _vqa_answer(record: Any) -> tuple[int, Record]:
    given = [fields.text(answer, "answer") for answer in fields.items(record, "answers")]
    if not given:
        raise RecordError('"answers" is empty. Give at least one.')
    usual = {"multiple_choice_answer": statistics.mode(given), "answer_type": "other"}
    return fields.whole_number(record, "question_id"), {
        "photo": fields.photo(record, "image_id"),
        "answer": fields.text(usual | record, "multiple_choice_answer"),
        "answers": given,
        "answer_type": fields.text(usual | record, "answer_type"),
    }


def vqg(report: Report, path: Path) -> Iterator[Record]:
    def split(row: Any) -> list[Record]:
        photo, questions = fields.photo(row, "image_id"), fields.filled(row, "questions")
        return [{"photo": photo, "text": q.strip()} for q in questions.split("---") if q.strip()]

    rows = read_csv_records(path, ("image_id", "questions"), report)
    for records in fields.converted(rows, path, report, split):
        yield from records


def _listed(table: dict[str, Any], record: Any, name: str, section: str) -> Any:
    if (key := fields.text(record, name)) not in table:
        raise RecordError(f'"{name}" is {key}, which "{section}" does not list. Add it there.')
    return table[key]


def captions(report: Report, path: Path) -> Iterator[Record]:
    def image(record: Any) -> tuple[str, str]:
        return fields.text(record, "id"), fields.photo(record, "file_name", "id")

    def caption(record: Any) -> Record:
        photo = _listed(photos, record, "image_id", "images")
        return {"photo": photo, "text": _not_blank(fields.text(record, "caption"))}

    photos = dict(_members(path, "images", report, image))
    yield from _members(path, "annotations", report, caption)


def boxes(report: Report, path: Path) -> Iterator[Record]:
    """Yields a record for each photo with objects. Corners are shares of its width and height."""

    def image(record: Any) -> tuple[str, tuple[str, list[int]]]:
        size = [fields.whole_number(record, side) for side in ("width", "height")]
        if not all(size):
            raise RecordError("The photo's width or height is 0. Give its size in pixels.")
        return fields.text(record, "id"), (fields.photo(record, "file_name", "id"), size)

    def category(record: Any) -> tuple[str, str]:
        return fields.text(record, "id"), fields.filled(record, "name").lower()

    def box(record: Any) -> tuple[str, str, list[float]]:
        photo, size = _listed(photos, record, "image_id", "images")
        return photo, _listed(names, record, "category_id", "categories"), _corners(record, size)

    photos = dict(_members(path, "images", report, image))
    names = dict(_members(path, "categories", report, category))
    found: dict[str, Record] = {}
    for photo, name, corners in _members(path, "annotations", report, box):
        record = found.setdefault(photo, {"photo": photo, "names": [], "corners": []})
        record["names"].append(name)
        record["corners"] += corners
    yield from found.values()


def _corners(record: Any, size: list[int]) -> list[float]:
    bbox = fields.items(record, "bbox")
    if len(bbox) != 4 or any(type(value) not in (int, float) for value in bbox):
        raise RecordError(f'"bbox" is {bbox!r:.60}. Make it four numbers: x, y, width and height.')
    if record.get("iscrowd"):
        raise fields.PassedOver("The box marks a crowd, not an object. Not used.")
    x, y, width, height = bbox
    pixels = zip((x, y, x + width, y + height), size * 2, strict=True)
    x0, y0, x1, y1 = corners = [min(max(value / side, 0.0), 1.0) for value, side in pixels]
    if x1 <= x0 or y1 <= y0:
        raise fields.PassedOver("The box is empty, or lies outside its photo. Not used.")
    return corners


def stories(report: Report, path: Path) -> Iterator[Record]:
    """Reads VIST's story-in-sequence file, taking each sentence as its photo's caption."""

    def sentence(record: Any) -> Record:
        if isinstance(record, list) and len(record) == 1:
            (record,) = record
        photo = fields.photo(record, "photo_flickr_id")
        return {"photo": photo, "text": _not_blank(fields.text(record, "text", "original_text"))}

    return _members(path, "annotations", report, sentence)


def _not_blank(text: str) -> str:
    if not text:
        raise fields.PassedOver("The text is empty. Not used.")
    return text


def _rows(path: Path, columns: tuple[str, ...], report: Report) -> Iterator[tuple[str, Any]]:
    if text_files.format_suffix(path) in (".csv", ".tsv"):
        return read_csv_records(path, columns, report)
    return read_json_records(path, report)


def narratives(report: Report, path: Path) -> Iterator[Record]:
    """Reads people's narratives, or a system's. COCO's results format is accepted too."""

    def narrative(record: Any) -> Record:
        told = fields.field(record, "narrative", "caption")
        sentences = told if isinstance(told, list) and told else [told]
        text = " ".join(fields.filled({"narrative": part}, "narrative") for part in sentences)
        return {"photo": fields.photo(record, "photo", "image_id"), "text": text}

    return fields.converted(_rows(path, ("photo", "narrative"), report), path, report, narrative)


def choices(report: Report, path: Path) -> Iterator[Record]:
    def choice(record: Any) -> Record:
        answer, offered = fields.filled(record, "answer"), record.get("choices") or []
        offered = offered if isinstance(offered, list) else str(offered).split("|")
        return {
            "user": identifier(fields.filled(record, "user")),
            "photo": fields.photo(record, "photo", "image_id"),
            "text": fields.filled(record, "question"),
            "answer": answer,
            "choices": [fields.filled({"choices": option}, "choices") for option in offered],
        }

    rows = _rows(path, ("user", "photo", "question", "answer"), report)
    return fields.converted(rows, path, report, choice)
