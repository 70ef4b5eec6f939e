"""A study's report as text."""

from collections.abc import Sequence
from typing import Any

from imagechat_jax.cli import common
from imagechat_jax.studies.report import heading

# Each column's key and heading, and the format of its numbers.
_COLUMNS = {
    "system": ("system", ""),
    "against": ("against", ""),
    "measure": ("measure", ""),
    "ratings": ("ratings", ","),
    "wins": ("wins", ","),
    "ties": ("ties", ","),
    "losses": ("losses", ","),
    "score": ("score", ".2f"),
    "win_rate": ("win %", ".1f"),
    "interval": ("95% interval", ".2f"),
    "sd": ("sd", ".2f"),
    "of_reference": ("% of reference", ".1f"),
    "best": ("% best", ".1f"),
    "agreement": ("Bennett's S", ".3f"),
    "agreement_band": ("agreement", ""),
    "p_two_sided": ("binomial p", ".2g"),
    "chi2": ("chi2", ".2f"),
    "chi2_p": ("chi2 p", ".2g"),
}


def text(result: dict[str, Any]) -> str:
    parts = [f"{heading(result)}."]
    if count := result["screens_left_out"]:
        others = "automated raters" if result["rated_by"] == "people" else "people"
        parts[0] += f"\n{count:,} more, answered by {others}, are left out."
    if result.get("scores"):
        parts.append(f"Score: {result['unit']}\n{_table(result['scores'])}")
    if result.get("comparisons"):
        parts.append(_table(result["comparisons"]))
    if "picked_first" in result:
        parts.append(f"The reply shown first was picked {result['picked_first']:.1f}% of the time.")
    if "texts" in result:
        splits = ", ".join(f"{split} {count:,}" for split, count in result["splits"].items())
        words = "{min} to {max}, mean {mean:.1f}".format(**result["words"])
        parts.append(
            f"Texts: {result['texts']:,} ({splits}). Distinct: {result['distinct_texts']:,}. "
            f"Words in each: {words}."
        )
    return "\n\n".join(parts)


def _table(rows: Sequence[dict[str, Any]]) -> str:
    keys = [key for key in _COLUMNS if any(row.get(key) is not None for row in rows)]
    cells = [[_cell(row.get(key), _COLUMNS[key][1]) for key in keys] for row in rows]
    return common.table([[_COLUMNS[key][0] for key in keys], *cells])


def _cell(value: Any, spec: str) -> str:
    if isinstance(value, list):
        return " to ".join(format(end, spec) for end in value)
    return "" if value is None else format(value, spec)
