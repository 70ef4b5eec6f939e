"""A study's results, and who gave them."""

from typing import Any

from imagechat_jax.studies import kinds, responses
from imagechat_jax.studies.store import Study


def report(study: Study, automated: bool = False) -> dict[str, Any]:
    rows = responses.read(study, automated)
    with study.reading() as database:
        steps, total = database.execute(
            "SELECT (SELECT sum(steps) FROM items), (SELECT count(answer) FROM screens)"
        ).fetchone()
    screens = len({row.screen for row in rows})
    return {
        "kind": study.settings["kind"],
        "rated_by": "automated" if automated else "people",
        "raters": len({row.rater for row in rows}),
        "screens": screens,
        "screens_planned": steps * study.settings["raters"],
        "screens_left_out": total - screens,
        **kinds.find(study.settings["kind"]).analyse(rows),
    }


def heading(result: dict[str, Any]) -> str:
    """Says who answered. Every form of a report begins with it."""
    count, is_human = result["raters"], result["rated_by"] == "people"
    one, many = ("person", "people") if is_human else ("automated rater", "automated raters")
    return (
        f"{result['kind']}: {result['screens']:,} of {result['screens_planned']:,} screens, "
        f"answered by {count:,} {one if count == 1 else many}{'' if is_human else ' (not people)'}"
    )
