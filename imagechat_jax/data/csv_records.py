"""Reading the rows of a table as spreadsheets save it."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from imagechat_jax.data import text_files
from imagechat_jax.data.problems import Problem, RecordError, Report

# The tab is first, so that the commas in a table of one column stay in its text.
_SEPARATORS = "\t,;|"
_HEADER_LINES = 20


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
            header_line, separator, names = _find_header(lines, columns)
            if header_line > 1:
                message = "This is the header, so the lines above it are not read."
                report(Problem(path, f"line {header_line}", message, "warning"))
            # Strict, or else an unclosed quote swallows the following rows.
            rows = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
            while True:
                start = header_line + rows.line_num + 1
                try:
                    cells = [cell.strip() for cell in next(rows)]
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
                else:
                    padded = itertools.chain(cells, itertools.repeat(""))
                    yield f"line {start}", dict(zip(names, padded, strict=False))
        except RecordError as error:
            report(Problem(path, f"line {start}", str(error)))


def identifier(cell: str) -> str:
    """Returns an id that a spreadsheet may have taken for a number: "12.0" is "12"."""
    if re.fullmatch(r"\d(?:[.,]\d+)?[eE]\+\d+", cell):
        raise RecordError(
            f"The id {cell} was rounded by a spreadsheet. Import that column as text."
        )
    return whole[1] if (whole := re.fullmatch(r"(\d+)[.,]0+", cell)) else cell


def _column_name(cell: str) -> str:
    return "_".join(cell.casefold().replace("-", " ").split())


def _find_header(lines: Iterator[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """Returns the header's line number, its separator and its names."""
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
                return number, separator, names
            nearest = max(nearest, found, key=len)
    missing = ", ".join(column for column in columns if column not in nearest)
    raise RecordError(f"No header names the columns {missing}. Add or rename them.")
