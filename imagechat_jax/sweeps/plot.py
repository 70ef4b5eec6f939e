"""A sweep's tables as a picture: a panel for each, with every seed as a dot."""

import io

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from imagechat_jax.sweeps.tables import Summary

_MAX_INCHES = 200  # A picture's side is limited in pixels.


def png(summary: Summary) -> bytes:
    picture = io.BytesIO()
    with matplotlib.rc_context({"text.parse_math": False}):  # A $ in a name is no formula.
        draw(summary).savefig(picture, format="png", dpi=120, bbox_inches="tight")
    return picture.getvalue()


def draw(summary: Summary) -> Figure:
    rows, titles = summary["rows"], list(summary["tables"])
    figure = Figure(figsize=(3.6 * len(titles), min(1 + 0.55 * len(rows), _MAX_INCHES)))
    panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
    for panel, title in zip(panels, titles, strict=True):
        _draw_table(panel, summary, title)
    panels[0].set_yticks(range(len(rows)), [row["name"] for row in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    return figure


def _draw_table(panel: Axes, summary: Summary, title: str) -> None:
    headings = list(summary["tables"][title])
    shifts = np.linspace(-0.45, 0.45, len(headings) + 2)[1:-1]
    for number, (heading, shift) in enumerate(zip(headings, shifts, strict=True)):
        cells = {n + shift: row["cells"][title][heading] for n, row in enumerate(summary["rows"])}
        cells = {place: cell for place, cell in cells.items() if cell}
        if not cells:
            continue
        means = [cell["mean"] for cell in cells.values()]
        # The seeds' range, since a bar of one standard deviation can leave the score's scale.
        lows, highs = ([end(cell["values"]) for cell in cells.values()] for end in (min, max))
        colour = f"C{number}"
        panel.hlines(list(cells), lows, highs, color=colour)
        panel.plot(means, list(cells), "|", color=colour, markersize=12, label=heading)
        dots = [(value, place) for place, cell in cells.items() for value in cell["values"]]
        values, places = np.transpose(dots)
        panel.scatter(values, places, s=14, color=colour, alpha=0.6, linewidths=0)
    for place, row in enumerate(summary["rows"]):
        if place % 2:
            panel.axhspan(place - 0.5, place + 0.5, color="0.96", zorder=0)
        if not row["seeds"]:
            where = panel.get_yaxis_transform()
            panel.text(
                0.5, place, "not run", color="0.5", ha="center", va="center", transform=where
            )
    panel.set_title(title, fontsize=10)
    panel.grid(axis="x", alpha=0.3)
    if panel.get_legend_handles_labels()[0]:
        panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.08), ncols=2, frameon=False)
