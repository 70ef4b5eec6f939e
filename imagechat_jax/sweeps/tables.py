"""Collecting a workdir's scores into tables, with the spread over seeds."""

import difflib
import re
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from flax import traverse_util

from imagechat_jax.errors import UserError
from imagechat_jax.sweeps.workdir import Workdir

Summary = dict[str, Any]


def summarise(workdir: Workdir) -> Summary:
    """Returns the layout, with each row's `status` and its `cells` by table and column."""
    layout = workdir.layout()
    outcomes = [[workdir.outcome(name) for name in row["scores"]] for row in layout["rows"]]
    figures = [
        [_figures(outcome["scores"], row["under"]) for outcome in found if "scores" in outcome]
        for row, found in zip(layout["rows"], outcomes, strict=True)
    ]
    known = list(dict.fromkeys(path for row in figures for seed in row for path in seed))
    tables = layout["tables"] or _default_tables(figures)
    paths = {path for columns in tables.values() for path in columns.values()}
    if known and paths and paths.isdisjoint(known):
        nearest = difflib.get_close_matches(min(paths), known, cutoff=0)
        raise UserError(
            f"The runs have no score {min(paths)}. Nearest: {', '.join(nearest)}. Mend tables() "
            f"in {layout['config']} and repeat `sweep run`, which will train nothing again."
        )
    rows = [
        {
            "name": row["name"],
            "seeds": len(seeds),
            "status": _status(row["skip"], found),
            "cells": {
                title: {heading: _cell(seeds, path) for heading, path in columns.items()}
                for title, columns in tables.items()
            },
        }
        for row, found, seeds in zip(layout["rows"], outcomes, figures, strict=True)
    ]
    kept = {name: layout[name] for name in ("config", "flags", "split", "seeds", "notes")}
    return {**kept, "tables": tables, "rows": rows}


def _figures(scores: dict[str, Any], under: str) -> dict[str, float]:
    prefix = f"{under}." if under else ""
    return {
        path.removeprefix(prefix): value
        for path, value in traverse_util.flatten_dict(scores, sep=".").items()
        if path.startswith(prefix) and type(value) in (int, float)
    }


def _default_tables(figures: Sequence[Sequence[Mapping[str, float]]]) -> dict[str, dict[str, str]]:
    """The headline scores: those outside any breakdown, less the counts."""
    columns = {
        path: path
        for row in figures
        for seed in row
        for path, value in seed.items()
        if isinstance(value, float) and re.fullmatch(r"(parts\.\w+\.)?[^.]+", path)
    }
    return {"Scores": columns}


def _cell(seeds: Sequence[Mapping[str, float]], path: str) -> dict[str, Any] | None:
    if not (values := [seed[path] for seed in seeds if path in seed]):
        return None
    mean = statistics.fmean(values)
    squares = sum((value - mean) ** 2 for value in values)  # statistics.stdev refuses NaN.
    spread = (squares / (len(values) - 1)) ** 0.5 if len(values) > 1 else None
    return {"mean": mean, "std": spread, "values": values}


def _status(skip: str, outcomes: Sequence[Mapping[str, Any]]) -> str:
    if skip:
        return f"Not run. {skip}"
    if errors := [outcome["error"] for outcome in outcomes if "error" in outcome]:
        return f"{len(errors)} of {len(outcomes)} failed. {errors[0]}"
    to_do = sum(not outcome for outcome in outcomes)
    return f"{to_do} of {len(outcomes)} to do" if to_do else ""


def markdown(summary: Summary) -> str:
    """Returns the tables and their notes, lined up so that they read well as plain text too."""
    rows = summary["rows"]
    remarks = list(dict.fromkeys(row["status"] for row in rows if row["status"]))
    blocks = []
    for title, columns in summary["tables"].items():
        lines = [["", *map(_escaped, columns), "Seeds"]]
        for row in rows:
            mark = f" ({remarks.index(row['status']) + 1})" if row["status"] else ""
            cells = map(_cell_text, row["cells"][title].values())
            lines.append([_escaped(row["name"]) + mark, *cells, str(row["seeds"])])
        blocks += [f"**{_escaped(title)}**", _grid(lines)]
    flags = "".join(f" --config.{name}={value}" for name, value in summary["flags"].items())
    notes = [
        *(f"({number}) {remark}" for number, remark in enumerate(remarks, 1)),
        *summary["notes"],
        f"Scored on the {summary['split']} split"
        + (", as mean ± standard deviation over the seeds" if summary["seeds"] > 1 else ""),
        f"From --config={summary['config']}{flags}",
    ]
    return "\n\n".join([*blocks, "\n".join(f"- {_escaped(note)}" for note in notes)]) + "\n"


def _cell_text(cell: Mapping[str, Any] | None) -> str:
    if cell is None:
        return "-"
    digits = 2 if 0 < abs(cell["mean"]) < 1 else 1
    spread = "" if cell["std"] is None else f" ± {cell['std']:.{digits}f}"
    return f"{cell['mean']:.{digits}f}{spread}"


def _grid(lines: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    return "\n".join(
        "| " + " | ".join([name.ljust(first), *map(str.rjust, rest, widths)]) + " |"
        for name, *rest in (lines[0], rule, *lines[1:])
    )


def _escaped(text: str) -> str:
    """An underscore inside a word is no markup, and field names are full of them."""
    return re.sub(r"[\\|<\[*`~&]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
