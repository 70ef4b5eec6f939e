"""Reading the rows of a table as spreadsheets save it."""

import collections
import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from imagechat_jax.data import text_files
from imagechat_jax.data.problems import Problem, RecordError, Report, refuse

# The tab is first, so that the commas in a table of one column stay in its text.
_SEPARATORS = "\t,;|"
_HEADER_LINES = 20
_HEADER_CHARACTERS = 10_000


def read_csv_records(
    path: Path, columns: Sequence[str], report: Report
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields each row that is not blank, by column name, with its place such as "line 7".

    The header is the first line that names all of `columns`, which settles the separator too
    and passes over any title. Names are in lower case with underscores, and cells are stripped.
    """
    with text_files.open_text(path, report) as file:
        lines = text_files.bounded_lines(file)
        start = 1
        try:
            header_line, header, separator, names = _find_header(lines, columns)
            optional = {n: name for n, name in enumerate(names) if n and name not in columns}
            if header_line > 1:
                message = "This is the header, so the lines above it are not read."
                report(Problem(path, f"line {header_line}", message, "warning"))
            # One column has no separator, so there the file's name tells how it is quoted.
            is_tsv = separator == "\t" and (
                "\t" in header or text_files.format_suffix(path) != ".csv"
            )
            rows = _Rows(lines, separator, header_line, is_tsv)
            while True:
                start = rows.lines_read + 1
                try:
                    cells = [cell.strip() for cell in rows.read()]
                except StopIteration:
                    return
                except csv.Error as error:
                    message = f"This is not valid CSV ({error}). Check the row's quotation marks."
                    report(Problem(path, f"line {start}", message))
                    continue
                # Joined files repeat their header, but a lone word may well be meant.
                is_header = len(names) > 1 and list(map(_column_name, cells[: len(names)])) == names
                if is_header or not any(cells):
                    continue
                if any(cells[len(names) :]) or set(columns) - set(names[: len(cells)]):
                    message = (
                        f"The row has {len(cells)} cells and the header {len(names)}. Add any "
                        f"that are missing, and quote text that holds {separator!r}."
                    )
                    report(Problem(path, f"line {start}", message))
                elif doubt := _swallowed(rows.raw, separator, len(names)) or (
                    f"{separator} " not in header and _cut(rows.raw, separator, cells, optional)
                ):
                    report(Problem(path, f"line {start}", doubt))
                else:
                    padded = itertools.chain(cells, itertools.repeat(""))
                    yield f"line {start}", dict(zip(names, padded, strict=False))
        except RecordError as error:
            report(Problem(path, f"line {start}", str(error)))


class _Rows:
    """Splits lines into cells. With tabs, a quotation mark that cannot be quoting is text.

    Spreadsheets quote tab-separated cells as in CSV, and most other programs never do.
    """

    def __init__(self, lines: Iterator[str], separator: str, lines_read: int, is_tsv: bool) -> None:
        self.lines_read = lines_read
        self.raw: list[str] = []  # The lines of the last row.
        self._lines, self._separator, self._is_tsv = lines, separator, is_tsv
        self._put_back: collections.deque[str] = collections.deque()
        self._has_bare_quotes = False  # From then on a row is one line, so none is read thrice.

    def read(self) -> list[str]:
        self.raw = []
        lines = itertools.islice(iter(self._line, None), 1 if self._has_bare_quotes else None)
        # Strict, or else an unclosed quote swallows the following rows.
        rows = csv.reader(lines, delimiter=self._separator, strict=True, skipinitialspace=True)
        try:
            cells = next(rows)
            if not self._is_tsv or not any("\t" in c and "\n" in c for c in cells):
                return cells
        except csv.Error:
            if not self._is_tsv or len(self.raw[0]) > csv.field_size_limit():
                raise
        self._has_bare_quotes = True
        self._put_back.extend(self.raw[1:])
        self.lines_read -= len(self.raw) - 1
        del self.raw[1:]
        return self.raw[0].split("\t")

    def _line(self) -> str:
        self.raw.append(self._put_back.popleft() if self._put_back else next(self._lines))
        self.lines_read += 1
        return self.raw[-1]


def _swallowed(raw: Sequence[str], separator: str, width: int) -> str:
    """Describes a quoted cell whose lines could each be a row, if the row has one."""
    if len(raw) == 1:
        return ""
    lines = list(filter(str.strip, raw))
    without_prose = [line.replace(f"{separator} ", "") for line in lines]
    if all({line.count(separator) for line in x} != {width - 1} for x in (lines, without_prose)):
        return ""
    return (
        f"A quotation mark joins {len(raw)} lines that look like rows. If it is text, double it "
        "and quote its cell. If they are one row, remove the line breaks."
    )


def _cut(raw: Sequence[str], separator: str, cells: Sequence[str], optional: dict[int, str]) -> str:
    """Describes a comma of prose that has pushed text into an optional column, if there is one."""
    for n, name in optional.items():
        if separator in ",;" and n < len(cells):
            pair = cells[n - 1 : n + 1]
            prose = f"{separator} ".join(pair)
            if all(any(map(str.isalpha, cell)) for cell in pair) and prose in "".join(raw):
                mark = "comma" if separator == "," else "semicolon"
                return (
                    f"The {mark} in {prose[-60:]!r} puts what follows in the column {name}. If it "
                    "is part of the text, quote the text. If not, delete the space after it."
                )
    return ""


def read_records(path: Path, columns: Sequence[str], report: Report) -> Iterator[tuple[str, Any]]:
    """Reads a table that has these columns or, if the file's name is no table's, JSON."""
    if text_files.format_suffix(path) in (".csv", ".tsv"):
        return read_csv_records(path, columns, report)
    return text_files.read_json_records(path, report)


def has_header(path: Path, column: str, optional: Sequence[str]) -> bool:
    """Whether a file that may be plain lines starts as a table with this column does."""
    with text_files.open_text(path, refuse) as file:
        head = file.read(_HEADER_CHARACTERS).splitlines()[:_HEADER_LINES]
    for number, line in enumerate(filter(str.strip, head)):
        cells = [_column_name(cell.strip(' "')) for cell in re.split(f"[{_SEPARATORS}]", line)]
        # A sentence may hold the column's name too.
        is_first_and_terse = number == 0 and all(re.fullmatch(r"[^\W_]*", c) for c in cells)
        has_optional = len(cells) > 1 and not set(optional).isdisjoint(cells)
        if column in cells and ("\t" in line or is_first_and_terse or has_optional):
            return True
        if is_first_and_terse and has_optional:  # A header with another name for the column.
            return True
    return False


def identifier(cell: str) -> str:
    """Returns an id that a spreadsheet may have taken for a number: "12.0" is "12"."""
    if re.fullmatch(r"\d(?:[.,]\d+)?[eE]\+\d+", cell):
        raise RecordError(
            f"The id {cell} was rounded by a spreadsheet. Import that column as text."
        )
    return whole[1] if (whole := re.fullmatch(r"(\d+)[.,]0+", cell)) else cell


def _column_name(cell: str) -> str:
    return "_".join(cell.casefold().replace("-", " ").split())


def _find_header(lines: Iterator[str], columns: Sequence[str]) -> tuple[int, str, str, list[str]]:
    """Returns the header's line number, that line, its separator and its names."""
    nearest: list[str] = []
    for number, line in enumerate(itertools.islice(lines, _HEADER_LINES), 1):
        for separator in _SEPARATORS:
            cut = line[: csv.field_size_limit()]
            cells = next(csv.reader([cut], delimiter=separator, skipinitialspace=True), [])
            names = list(map(_column_name, cells))
            while names and not names[-1]:
                names.pop()
            found = [column for column in columns if column in names]
            if len(found) == len(columns):
                if repeated := [column for column in columns if names.count(column) > 1]:
                    raise RecordError(f"Two columns are named {repeated[0]!r}. Rename one.")
                return number, line, separator, names
            nearest = max(nearest, found, key=len)
    missing = ", ".join(column for column in columns if column not in nearest)
    raise RecordError(f"No header names the columns {missing}. Add or rename them.")
