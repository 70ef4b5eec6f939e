"""Streaming text files, perhaps gzipped, and their JSON records and cells as tools write them."""

import ast
import contextlib
import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import ijson

from imagechat_jax.data.problems import Problem, RecordError, Report
from imagechat_jax.errors import UserError

# An official test dialogue, with its 3,300 candidates, is about a fortieth of this.
MAX_RECORD_CHARACTERS = 8_000_000
TOO_LARGE = f"The record has over {MAX_RECORD_CHARACTERS:,} characters. Split or shorten it."


MAX_NESTING = 32

_Events = Iterator[tuple[str, Any]]
_FAULTS = (ijson.JSONError, RecordError, UnicodeDecodeError)
_SURROGATE = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]")

_ITEM = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|-?\d+(?:\.\d+)?(?![\d.])""")
_NUMPY_SCALAR = re.compile(rf"\bnp\.\w+\(({_ITEM.pattern})\)")  # As NumPy 2 prints a list's item.
_LITERAL = re.compile(rf"[\[({{]\s*(?:(?:{_ITEM.pattern})[,\s]*)*[\])}}]")


def format_suffix(path: Path) -> str:
    """Returns ".json" for "train.JSON.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextlib.contextmanager
def open_text(path: Path, report: Report) -> Iterator[TextIO]:
    """Opens UTF-8 text. Bytes that cannot be decoded are reported, and end the block."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        report(Problem(path, "", "The file is not UTF-8 text. Save it as UTF-8."))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        report(Problem(path, "", f"The gzip file is damaged or cut ({error}). Replace it."))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def bounded_lines(file: TextIO) -> Iterator[str]:
    """Yields the lines, and raises RecordError before an endless one fills the memory."""
    while line := file.readline(MAX_RECORD_CHARACTERS + 1):
        if len(line) > MAX_RECORD_CHARACTERS:
            raise RecordError(TOO_LARGE)
        if "\0" in line:  # As in UTF-16, which can pass for UTF-8.
            raise RecordError("The line holds a NUL character. Save the file as UTF-8 text.")
        yield line


def read_lines(path: Path, report: Report) -> Iterator[tuple[str, str]]:
    """Yields each line that is not blank, stripped, with its place such as "line 7"."""
    number = 0
    with open_text(path, report) as file:
        try:
            for number, line in enumerate(bounded_lines(file), 1):
                if not line.isspace():
                    yield f"line {number}", line.strip()
        except RecordError as error:
            report(Problem(path, f"line {number + 1}", str(error)))


def read_json_records(path: Path, report: Report, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each record with its place, such as "record 3" or "line 7".

    The records are the lines of a `.jsonl` file, or else the items of the top array. With
    `key`, they are the items of that member of the top object, as VQA and COCO store them.
    A key such as "data.dialogs" is a member of a member.
    A broken line is reported and passed over. A broken array ends the reading.
    """
    with open_text(path, report) as file:
        if format_suffix(path) == ".jsonl":
            yield from _line_records(file, path, report)
        else:
            yield from _array_records(file, path, report, key)


def _line_records(file: TextIO, path: Path, report: Report) -> Iterator[tuple[str, Any]]:
    number = 0
    try:
        for number, line in enumerate(bounded_lines(file), 1):
            if line.isspace():
                continue
            if number == 1 and line.strip() == "[":
                report(Problem(path, "", "The file holds one JSON array. Rename it to .json."))
                return
            try:
                events = _events(line.encode())
                (record,) = [_value(events, *first) for first in events]
            except _FAULTS as error:
                report(Problem(path, f"line {number}", _explain(error)))
            else:
                yield f"line {number}", record
    except RecordError as error:
        report(Problem(path, f"line {number + 1}", str(error)))


def _array_records(file: TextIO, path: Path, report: Report, key: str) -> Iterator[tuple[str, Any]]:
    source = _Meter(file)
    # Several top values are allowed, because many tools write JSON Lines as `.json`.
    events = _events(source, multiple_values=True)
    number = 1
    try:
        for record in _member_items(events, key, source) if key else _top_items(events):
            yield f"record {number}", record
            number += 1
            source.reset()
    except _FAULTS as error:
        report(Problem(path, f"record {number}", f"{_explain(error)} The rest was not read."))


class _Meter:
    """Feeds the parser, and stops it once it has taken too much since the last `reset`."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._taken = 0

    def reset(self) -> None:
        self._taken = 0

    def read(self, size: int) -> bytes:
        if self._taken > MAX_RECORD_CHARACTERS:
            raise RecordError(TOO_LARGE)
        text = self._file.read(size)
        self._taken += len(text)
        return text.encode()


def _events(source: bytes | _Meter, multiple_values: bool = False) -> _Events:
    # ijson's own `items` names every level's path, so deep nesting costs quadratic memory.
    return ijson.basic_parse(source, use_float=True, multiple_values=multiple_values)


def _top_items(events: _Events) -> Iterator[Any]:
    for event, value in events:
        if event == "start_array":
            yield from _items(events, 0)
        else:
            yield _value(events, event, value)


def _member_items(events: _Events, key: str, source: _Meter) -> Iterator[Any]:
    wanted = key.split(".")
    if next(events)[0] == "start_map":
        for event, name in events:
            if event == "end_map":
                break
            event, value = next(events)
            if event == "start_map" and wanted[1:] and name == wanted[0]:
                del wanted[0]
            elif event != "start_array":
                _value(events, event, value)
            elif [name] == wanted:
                yield from _items(events, 0)
                return
            else:
                for _ in _items(events, 0):
                    source.reset()
    raise RecordError(f'The file should hold an object with a list named "{key}". Check the path.')


def _items(events: _Events, depth: int) -> Iterator[Any]:
    for event, value in events:
        if event == "end_array":
            return
        yield value if event == "string" else _value(events, event, value, depth)


def _value(events: _Events, event: str, value: Any, depth: int = 0) -> Any:
    """Returns the value that `event` begins."""
    if event not in ("start_array", "start_map"):
        return value
    if depth == MAX_NESTING:
        raise RecordError(f"The record is nested over {MAX_NESTING} levels deep. Flatten it.")
    if event == "start_array":
        return list(_items(events, depth + 1))
    members = {}
    for event, name in events:
        if event == "end_map":
            break
        if name in members:
            raise RecordError(f"The key {name[:40]!r} occurs twice in one object. Remove one.")
        members[name] = _value(events, *next(events), depth + 1)
    return members


def _explain(error: Exception) -> str:
    if isinstance(error, RecordError):
        return str(error)
    if isinstance(error, UnicodeDecodeError):
        if not _SURROGATE.match(error.object, error.start):
            raise error  # The fault is the whole file's, and `open_text` reports it.
        return "A text holds half of a character, such as \\ude00 from a cut emoji. Remove it."
    # The parser gives its reason, then the text around the fault, then an arrow.
    reason, near, *_ = [*str(error).splitlines(), "", ""]
    where = f", near {near.strip()!r}" if near.strip() else ""
    return f"This is not valid JSON ({reason.rstrip('.')}{where}). Mend it."


def with_plain_keys(record: Any) -> Any:
    """Returns an object with its keys in lower case. A key that already is wins a clash."""
    if not isinstance(record, dict):
        return record
    return {key.strip().lower(): value for key, value in record.items()} | {
        key: value for key, value in record.items() if key == key.strip().lower()
    }


def cell_items(cell: str, separator: str = "") -> list[str]:
    """Returns the texts in a cell: a list as Python, NumPy or JSON writes it, or joined texts."""
    cell = cell.strip()
    plain = _NUMPY_SCALAR.sub(r"\1", cell)
    # Without a separator the cell is prose, in which "(1)" or "[1]" is no list.
    if not (_LITERAL.fullmatch(plain) and (separator or re.match(r"\[\s*['\"\]]", plain))):
        return cell.split(separator) if separator else [cell]
    try:
        # Item by item, since NumPy leaves out the commas and Python would join the texts.
        items = [ast.literal_eval(x) if x[0] in "'\"" else x for x in _ITEM.findall(plain)]
        # JSON writes an emoji as two surrogates.
        return [item.encode("utf-16", "surrogatepass").decode("utf-16") for item in items]
    except (SyntaxError, ValueError):
        raise RecordError(f"The list {cell[:60]!r} has a broken escape. Mend it.") from None
