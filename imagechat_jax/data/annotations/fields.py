"""Checked access to the fields of a record."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from imagechat_jax.data.csv_records import identifier
from imagechat_jax.data.dialogue_formats import MAX_LISTED_TEXTS, MAX_TEXT_CHARACTERS
from imagechat_jax.data.photo_files import stays_inside
from imagechat_jax.data.problems import Problem, RecordError, Report
from imagechat_jax.data.text_files import cell_items, with_plain_keys

_T = TypeVar("_T")
_COCO_NAME = re.compile(r"(?:COCO_[a-z-]+\d{4}_)?(\d{12})(?:\.jpg)?")


class PassedOver(RecordError):
    """A record that official files hold too, and that is of no use. It is only a warning."""


class AlreadyReported(RecordError):
    """A record that cannot be used only because another, whose error is reported, is faulty."""


def converted(
    rows: Iterable[tuple[str, Any]], path: Path, report: Report, convert: Callable[[Any], _T]
) -> Iterator[_T]:
    """Yields `convert(record)` for each sound record, and reports the others."""
    for place, record in rows:
        try:
            yield convert(with_plain_keys(record))
        except AlreadyReported:
            continue
        except PassedOver as error:
            report(Problem(path, place, str(error), "warning"))
        except RecordError as error:
            report(Problem(path, place, str(error)))


def field(record: Any, *names: str) -> Any:
    """Returns the first of these fields that the record has."""
    if not isinstance(record, dict):
        raise RecordError(f'The record is not an object. Make it one, with "{names[0]}".')
    for name in names:
        if record.get(name) is not None:
            return record[name]
    raise RecordError(f'The record has no "{names[0]}". Add it.')


def text(record: Any, *names: str) -> str:
    """Returns a field as text with single spaces. A number, as an answer may be, is text too."""
    value = field(record, *names)
    if type(value) not in (str, int, float):
        raise RecordError(f'"{names[0]}" is not text. Make it a string.')
    if len(value := str(value)) > MAX_TEXT_CHARACTERS:
        raise RecordError(f'"{names[0]}" has over {MAX_TEXT_CHARACTERS:,} characters. Shorten it.')
    if "\0" in value:
        raise RecordError(f'"{names[0]}" holds a NUL character. Remove it.')
    return " ".join(unicodedata.normalize("NFC", value).split())


def filled(record: Any, *names: str) -> str:
    if not (value := text(record, *names)):
        raise RecordError(f'"{names[0]}" is empty. Fill it in, or remove the record.')
    return value


def photo(record: Any, *names: str) -> str:
    """Returns a photo's name. COCO's ids and its several file names give the same one."""
    filled(record, *names)
    name = identifier(str(field(record, *names)).strip())
    if coco := _COCO_NAME.fullmatch(name):
        return str(int(coco[1]))
    if not stays_inside(name):
        raise RecordError(f"The photo {name!r} lies outside the folder. Give a path below it.")
    return name


def texts(record: Any, name: str, separator: str = "") -> list[str]:
    """Returns an optional list's texts. In a table, one cell holds them all."""
    value = record.get(name)
    if value in (None, ""):
        return []
    if not isinstance(value, list):
        text(record, name)  # Checks its type and length.
        value = cell_items(str(value), separator)
    return [text({name: part}, name) for part in items({name: value}, name)]


def whole_number(record: Any, name: str) -> int:
    value = field(record, name)
    if type(value) is not int or not 0 <= value < 2**63:
        raise RecordError(f'"{name}" is {value!r:.60}. Make it a whole number, 0 or more.')
    return value


def items(record: Any, name: str) -> list[Any]:
    if not isinstance(value := field(record, name), list):
        raise RecordError(f'"{name}" is not a list. Make it one.')
    if len(value) > MAX_LISTED_TEXTS:
        raise RecordError(f'"{name}" has over {MAX_LISTED_TEXTS:,} items. Shorten it.')
    return value
