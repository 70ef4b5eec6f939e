"""Opening a user's text file, plain or gzipped."""

import contextlib
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from imagechat_jax.data.problems import Problem, RecordError, Report
from imagechat_jax.errors import UserError

# An official test dialogue, with its 3,300 candidates, is about a fortieth of this.
MAX_RECORD_CHARACTERS = 8_000_000
TOO_LARGE = f"The record has over {MAX_RECORD_CHARACTERS:,} characters. Split or shorten it."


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
