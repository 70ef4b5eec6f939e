"""What can be wrong with a data file.

Readers hand each problem to a `Report` and read on as far as they can. `validate` collects
them all; everything else passes `refuse`, which stops at the first error.
"""

import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from imagechat_jax.errors import UserError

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


def refuse_or_warn(problem: Problem) -> None:
    """For a file that `validate` does not read, whose warnings would else go unseen."""
    refuse(problem)
    _log.warning("%s", problem)
