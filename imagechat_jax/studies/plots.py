"""A report as one figure."""

import io
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from imagechat_jax.errors import UserError
from imagechat_jax.studies.report import heading

_OUTCOMES = {"wins": "#2b6cb0", "ties": "#cbd5e0", "losses": "#dd6b20"}
_STYLE: Any = {
    "text.parse_math": False,  # A system's name may hold dollar signs.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
}


def format_of(name: str) -> str:
    if (suffix := Path(name).suffix.lower()) not in (".png", ".svg", ".pdf"):
        raise UserError(f"{name} is not a figure's name. End it with .png, .svg or .pdf.")
    return suffix[1:]


def draw(result: dict[str, Any], file_format: str) -> bytes:
    scores = result.get("scores", [])
    contests = [row for row in result.get("comparisons", []) if "wins" in row]
    heights = [1 + 0.25 * len(rows) for rows in (scores, contests) if rows] or [3.0]
    with matplotlib.rc_context(_STYLE):
        figure = Figure((8, 0.5 + sum(heights)), dpi=150, layout="constrained")
        FigureCanvasAgg(figure)
        figure.suptitle(heading(result))
        panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        if scores:
            _draw_scores(panels[0], scores, result)
        if contests:
            _draw_contests(panels[1], contests)
        if "lengths" in result:
            _draw_lengths(panels[0], result["lengths"])
        figure.savefig(picture := io.BytesIO(), format=file_format)
    return picture.getvalue()


def _draw_scores(axes: Axes, scores: list[dict[str, Any]], result: dict[str, Any]) -> None:
    systems = list(dict.fromkeys(row["system"] for row in scores))
    for place, row in enumerate(scores):
        colour = f"C{systems.index(row['system'])}"
        axes.plot(row["score"], place, "o", color=colour, clip_on=False)
        if row["interval"]:
            axes.plot(row["interval"], [place, place], color=colour)
    axes.set(xlim=result["range"], xlabel=f"{result['unit']}, with 95% intervals")
    axes.grid(axis="x", alpha=0.3)
    _label_rows(axes, [f"{row['measure']}: {row['system']}" for row in scores])


def _draw_contests(axes: Axes, contests: list[dict[str, Any]]) -> None:
    counts = np.array([[row[name] for name in _OUTCOMES] for row in contests])
    shares = 100 * counts / counts.sum(axis=1, keepdims=True)
    for n, (name, colour) in enumerate(_OUTCOMES.items()):
        starts = shares[:, :n].sum(axis=1)
        axes.barh(range(len(contests)), shares[:, n], left=starts, color=colour, label=name)
    axes.set(xlim=(0, 100), xlabel="screens (%)")
    axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    _label_rows(axes, [f"{x['measure']}: {x['system']} vs {x['against']}" for x in contests])


def _draw_lengths(axes: Axes, lengths: list[int]) -> None:
    axes.bar(range(1, len(lengths)), lengths[1:], color=_OUTCOMES["wins"])
    axes.set(xlabel="words", ylabel="texts")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _label_rows(axes: Axes, labels: list[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
