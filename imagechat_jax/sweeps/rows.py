"""What a sweep file says: its rows, its tables and its notes."""

import dataclasses
import itertools
import runpy
from collections.abc import Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from imagechat_jax import registry
from imagechat_jax.errors import UserError

INPUTS = ("photo", "style", "history")
MAX_ROWS = 1000


@dataclasses.dataclass(frozen=True)
class SweepRow:
    """A row of a sweep's tables. A plain dict of overrides is a row that is named after them.

    Attributes:
      name: The row's label.
      overrides: Values of config fields, by dotted name.
      needs: Among photo, style and history, those without which the row means nothing.
        It is not run on training data that lacks one.
      skip: A reason not to run it, which the tables give.
      under: Where in the scores of `evaluate` its columns are, such as a baseline's place.
    """

    name: str
    overrides: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    _: dataclasses.KW_ONLY
    needs: tuple[str, ...] = ()
    skip: str = ""
    under: str = ""

    def __post_init__(self) -> None:
        if not set(self.needs) <= set(INPUTS):
            raise ValueError(f"needs must be a tuple of {', '.join(INPUTS)}, not {self.needs!r}")


class SweepFile(NamedTuple):
    rows: list[SweepRow]
    tables: dict[str, dict[str, str]]  # By title: each column's heading and its score's path.
    notes: list[str]


def read(spec: str, config: ConfigDict) -> SweepFile:
    """Calls the functions of the file that `spec` names, on the config that it gave."""
    path = spec.partition(":")[0]
    with registry.running(path):
        names = runpy.run_path(path) if path.endswith(".py") else {}
        if "sweep" not in names:
            raise UserError(
                f"{path} defines no sweep(config). Give a .py file whose sweep(config) yields "
                "dicts such as {'train.learning_rate': 1e-3}."
            )
        rows = [_as_row(row) for row in itertools.islice(names["sweep"](config), MAX_ROWS + 1)]
        tables = names["tables"](config) if "tables" in names else {}
        notes = [str(note) for note in names["notes"](config)] if "notes" in names else []
    if not 0 < len(rows) <= MAX_ROWS:
        raise UserError(f"sweep() in {path} must yield from 1 to {MAX_ROWS:,} rows.")
    if not _is_dict_of(tables, dict) or not all(_is_dict_of(t, str) and t for t in tables.values()):
        raise UserError(f"tables() in {path} must return {{title: {{heading: 'score.path'}}}}.")
    return SweepFile(rows, tables, notes)


def _as_row(row: Any) -> SweepRow:
    if isinstance(row, SweepRow):
        return dataclasses.replace(row, name=str(row.name), overrides=dict(row.overrides))
    if not isinstance(row, Mapping):
        raise TypeError(f"sweep() must yield dicts or SweepRows, not {row!r}")
    name = ", ".join(f"{field}={value}" for field, value in row.items())
    return SweepRow(name or "unchanged", dict(row))


def _is_dict_of(value: Any, kind: type) -> bool:
    return isinstance(value, dict) and all(isinstance(item, kind) for item in value.values())
