"""What can be wrong with a data file.

Readers hand each problem to a `Report` and read on as far as they can. `validate` collects
them all; everything else passes `refuse`, which stops at the first error.
"""

import collections
import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal, TypeVar

from imagechat_jax.errors import UserError

_T = TypeVar("_T")
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Problem:
    """An error makes a file unusable. A warning is about something that is used as it is."""

    file: Path
    record: str  # Such as "record 3" or "line 7", counted from 1. Empty for the whole file.
    message: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return f"{self.file}{', ' if self.record else ''}{self.record}: {self.message}"

    def as_json(self) -> dict[str, str]:
        return dataclasses.asdict(self) | {"file": str(self.file)}


Report = Callable[[Problem], None]


class RecordError(ValueError):
    """A fault in one record, raised by code that does not know where the record lies."""


def refuse(problem: Problem) -> None:
    if problem.severity == "error":
        raise UserError(str(problem))


def checked(parse: Callable[[Report], Iterable[_T]], source: str) -> Iterator[_T]:
    """Yields a data folder's records until the first error, then sums up the warnings."""
    warnings: collections.Counter[tuple[Path, str]] = collections.Counter()

    def report(problem: Problem) -> None:
        if problem.severity == "error":
            raise UserError(f"{problem} `imagechat validate {source}` lists all problems.")
        warnings[problem.file, problem.message] += 1

    yield from parse(report)
    for (file, message), count in warnings.most_common(10):
        _log.warning("%s (%s times): %s", file, f"{count:,}", message)


def refuse_or_warn(problem: Problem) -> None:
    """For a file that `validate` does not read, whose warnings would else go unseen."""
    refuse(problem)
    _log.warning("%s", problem)
