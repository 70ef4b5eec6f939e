"""One reader for each file format. docs/narratives.md describes them."""

import collections
import re
import statistics
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from imagechat_jax.data.annotations import fields
from imagechat_jax.data.csv_records import identifier, read_csv_records, read_records
from imagechat_jax.data.problems import Problem, RecordError, Report
from imagechat_jax.data.records import Record
from imagechat_jax.data.text_files import read_json_records

_UNANSWERED: Record = {"answer": "", "answers": [], "answer_type": ""}


class _Lists:
    """Reads the lists of a COCO or VQA file, and reports no error that follows from another."""

    def __init__(self, path: Path, report: Report) -> None:
        self._path, self._report = path, report
        self._faults: set[str] = set()
        self._faulty_ids: dict[str, set[str | None]] = collections.defaultdict(set)

    def each(self, key: str, convert: Callable[[Any], Any]) -> Iterator[Any]:
        def report_once(problem: Problem) -> None:  # Each list's pass meets the same broken JSON.
            self._faulty_ids[key].add(None)
            if problem.message not in self._faults:
                self._faults.add(problem.message)
                self._report(problem)

        found = read_json_records(self._path, report_once, key)
        rows = ((f"{key} {place}", row) for place, row in found)
        return fields.converted(rows, self._path, self._report, convert)

    def by_id(self, key: str, name: str, convert: Callable[[Any], Any]) -> dict[str, Any]:
        table: dict[str, Any] = {}

        def entry(record: Any) -> tuple[str, Any]:
            number = None
            try:
                number = fields.text(record, name)
                value = convert(record)
            except RecordError:
                self._faulty_ids[key].add(number)
                raise
            if number in table and (name == "question_id" or table[number] != value):
                raise RecordError(f'Another record has the "{name}" {number}. Give each its own.')
            return number, value

        for number, value in self.each(key, entry):
            table[number] = value
        return table

    def lacking(self, key: str, number: str, message: str) -> RecordError:
        """Returns the error for an id that `by_id` left out. None stands for unread ids."""
        is_reported = self._faulty_ids[key] & {number, None}
        return fields.AlreadyReported() if is_reported else RecordError(message)

    def listed(self, table: dict[str, Any], key: str, record: Any, name: str) -> Any:
        if (number := fields.text(record, name)) not in table:
            message = f'"{name}" is {number}, which "{key}" does not list. Add it there.'
            raise self.lacking(key, number, message)
        return table[number]


def vqa(report: Report, questions: Path, annotations: Path | None = None) -> Iterator[Record]:
    """Joins VQA's two files. The official test split has only the first."""
    answered = _Lists(annotations or questions, report)
    answers = answered.by_id("annotations", "question_id", _vqa_answer) if annotations else {}
    met: set[str] = set()
    errors: list[Problem] = []

    def note(problem: Problem) -> None:
        errors.append(problem)
        report(problem)

    def join(record: Any) -> Record:
        number = fields.whole_number(record, "question_id")
        if (key := str(number)) in met:
            raise RecordError(f"Question {number} occurs twice. Give each its own id.")
        met.add(key)
        asked = {"photo": fields.photo(record, "image_id"), "question_id": number}
        asked["text"] = fields.filled(record, "question")
        if annotations and answers.get(key, {}).get("photo") != asked["photo"]:
            message = (
                f"{annotations.name} has no answer to question {number} about this photo. "
                "Check that the two files are of the same release."
            )
            raise answered.lacking("annotations", key, message)
        return asked | answers.get(key, _UNANSWERED)

    yield from _Lists(questions, note).each("questions", join)
    if annotations and not errors and (unasked := answers.keys() - met):
        message = f"{len(unasked):,} answers, such as {min(unasked)}, have no question. Not used."
        report(Problem(annotations, "", message, "warning"))


def _vqa_answer(record: Any) -> Record:
    fields.whole_number(record, "question_id")
    given = [fields.text(answer, "answer") for answer in fields.items(record, "answers")]
    if not given:
        raise RecordError('"answers" is empty. Give at least one.')
    usual = {"multiple_choice_answer": statistics.mode(given), "answer_type": "other"}
    return {
        "photo": fields.photo(record, "image_id"),
        "answer": fields.text(usual | record, "multiple_choice_answer"),
        "answers": given,
        "answer_type": fields.text(usual | record, "answer_type"),
    }


def vqg(report: Report, path: Path) -> Iterator[Record]:
    def split(row: Any) -> list[Record]:
        photo = fields.photo(row, "image_id")
        fields.filled(row, "questions")
        return [{"photo": photo, "text": q} for q in fields.texts(row, "questions", "---") if q]

    rows = read_csv_records(path, ("image_id", "questions"), report)
    for records in fields.converted(rows, path, report, split):
        yield from records


def _photo_name(image: Any) -> str:
    return fields.photo(image, "file_name", "id")


def photos_by_id(report: Report, path: Path) -> dict[str, str]:
    """Returns the name of each photo that a COCO file lists."""
    return _Lists(path, report).by_id("images", "id", _photo_name)


def captions(report: Report, path: Path) -> Iterator[Record]:
    def caption(record: Any) -> Record:
        text = fields.text(record, "caption")
        photo = file.listed(photos, "images", record, "image_id")
        return {"photo": photo, "text": _not_blank(text)}

    file = _Lists(path, report)
    photos = file.by_id("images", "id", _photo_name)
    yield from file.each("annotations", caption)


def boxes(report: Report, path: Path) -> Iterator[Record]:
    """Yields a record for each photo with objects. Corners are shares of its width and height."""

    def image(record: Any) -> tuple[str, list[int]]:
        size = [fields.whole_number(record, side) for side in ("width", "height")]
        if not all(size):
            raise RecordError("The photo's width or height is 0. Give its size in pixels.")
        return _photo_name(record), size

    def box(record: Any) -> tuple[str, str, list[float]]:
        bbox = fields.items(record, "bbox")
        if len(bbox) != 4 or any(type(value) not in (int, float) for value in bbox):
            raise RecordError(
                f'"bbox" is {bbox!r:.60}. Make it four numbers: x, y, width and height.'
            )
        photo, size = file.listed(photos, "images", record, "image_id")
        name = file.listed(names, "categories", record, "category_id")
        if record.get("iscrowd"):
            raise fields.PassedOver("The box marks a crowd, not an object. Not used.")
        return photo, name, _corners(bbox, size)

    file = _Lists(path, report)
    photos = file.by_id("images", "id", image)
    names = file.by_id("categories", "id", lambda record: fields.filled(record, "name").lower())
    found: dict[str, Record] = {}
    for photo, name, corners in file.each("annotations", box):
        record = found.setdefault(photo, {"photo": photo, "names": [], "corners": []})
        record["names"].append(name)
        record["corners"] += corners
    yield from found.values()


def _corners(bbox: list[float], size: list[int]) -> list[float]:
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

    return _Lists(path, report).each("annotations", sentence)


def _not_blank(text: str) -> str:
    if not text:
        raise fields.PassedOver("The text is empty. Not used.")
    return text


def narratives(
    report: Report, path: Path, ids: Mapping[str, str] | None = None, may_be_empty: bool = False
) -> Iterator[Record]:
    """Reads people's narratives, or a system's, which `may_be_empty`.

    COCO's results format is accepted too. Its `image_id` is a key of `ids`, from `photos_by_id`.
    """
    listed = set((ids or {}).values())

    def photo(record: Any) -> str:
        if not ids or record.get("photo") is not None or record.get("image_id") is None:
            return fields.photo(record, "photo", "image_id")
        if (number := identifier(fields.text(record, "image_id"))) in ids:
            return ids[number]
        if number in listed and number.isdigit():  # It would pass for the photo of that name.
            raise fields.PassedOver(f'"images" lists no photo with the id {number}. Not used.')
        return fields.photo(record, "image_id")

    def narrative(record: Any) -> Record:
        keys = [k for k in ("narrative", "caption") if isinstance(record, dict) and k in record]
        if not keys:
            fields.field(record, "narrative")  # Raises the fitting error.
        key = max(keys, key=lambda key: record[key] is not None)
        sentences = fields.texts(record, key)
        if not (may_be_empty or (sentences and all(sentences))):
            raise RecordError(f'"{key}" is empty. Fill it in, or remove the record.')
        return {"photo": photo(record), "text": " ".join(filter(None, sentences))}

    rows = read_records(path, ("photo", "narrative"), report)
    return fields.converted(rows, path, report, narrative)


def choices(report: Report, path: Path) -> Iterator[Record]:
    def choice(record: Any) -> Record:
        answer, offered = fields.filled(record, "answer"), fields.texts(record, "choices", "|")
        if len(offered) == 1 and offered != [answer]:  # Perhaps "pizza, plate" or "[pizza; plate]".
            pieces = [piece.strip() for piece in re.split("[,;]", offered[0].strip("[]"))]
            offered = pieces if answer in pieces else offered
        return {
            "user": identifier(fields.filled(record, "user")),
            "photo": fields.photo(record, "photo", "image_id"),
            "text": fields.filled(record, "question"),
            "answer": answer,
            "choices": list(filter(None, offered)),
        }

    rows = read_records(path, ("user", "photo", "question", "answer"), report)
    return fields.converted(rows, path, report, choice)
