"""Scores as text."""

from collections.abc import Mapping
from typing import Any

from imagechat_jax.cli import common


def headline(scores: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} {value:.1f}" for name, value in scores.items() if isinstance(value, float)
    )


def report(scores: Mapping[str, Any]) -> str:
    """Returns a table with a row for the whole and for each breakdown, then the other figures."""
    if "parts" in scores:
        return "\n\n".join(f"{name}\n{report(part)}" for name, part in scores["parts"].items())
    if "rows" in scores:
        return _by_measure(scores)
    rows = {"all": scores}
    for name, value in scores.items():
        if isinstance(value, Mapping) and all(isinstance(v, Mapping) for v in value.values()):
            label = {"turns": "turn ", "baselines": ""}.get(name, f"{name.replace('_', ' ')}: ")
            rows |= {f"{label}{key}": row for key, row in value.items()}
        elif isinstance(value, Mapping):
            rows[name.replace("_", " ")] = value
    below = list(rows.values())[1:] or [scores]
    names = dict.fromkeys(name for row in rows.values() for name in _figures(row))
    columns = [name for name in names if any(name in row for row in below)]
    cells = [[label, *(cell(row, name) for name in columns)] for label, row in rows.items()]
    rest = [f"{n.replace('_', ' ')}: {cell(scores, n)}" for n in names if n not in columns]
    notes = [f"{name}: {value}" for name, value in scores.items() if isinstance(value, str)]
    return "\n".join([common.table([["", *columns], *cells]), "", *notes, *rest])


def _by_measure(scores: Mapping[str, Any]) -> str:
    """The conversation table's rows share no measure, so each measure gets a line."""
    cells = [["", "", "of"]]
    for label, row in scores["rows"].items():
        for name in (name for name in row if f"{name}_count" in row):
            cells.append([f"{label}: {name}", cell(row, name), cell(row, f"{name}_count")])
        if row["refused"]:
            cells.append([f"{label}: refused", cell(row, "refused"), cell(row, "examples")])
    rest = [f"{name.replace('_', ' ')}: {cell(scores, name)}" for name in _figures(scores)]
    return "\n".join([common.table(cells), "", f"split: {scores['split']}", *rest])


def _figures(row: Mapping[str, Any]) -> list[str]:
    return [name for name, value in row.items() if type(value) in (int, float)]


def cell(row: Mapping[str, Any], name: str) -> str:
    value = row.get(name)
    if not isinstance(value, float):
        return "" if value is None else f"{value:,}"
    if interval := row.get(f"{name}_interval"):
        return f"{value:.1f} ({interval[0]:.1f} to {interval[1]:.1f})"
    return f"{value:.2f}" if abs(value) < 10 else f"{value:.1f}"
