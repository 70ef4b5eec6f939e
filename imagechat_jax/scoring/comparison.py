"""Paired differences between systems that were scored on the same examples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from imagechat_jax.errors import UserError
from imagechat_jax.metrics import intervals, records
from imagechat_jax.metrics.records import Record


def compare(results: Mapping[str, Sequence[Record]], parts: Sequence[str] = ()) -> dict[str, Any]:
    """Sets each result against the first, on `parts` or on all that the two share."""
    (first, ours), *others = ((name, records.by_part(found)) for name, found in results.items())
    differences = []
    for name, theirs in others:
        shared = [part for part in ours if part in theirs]
        if not shared or not set(parts) <= set(shared):
            raise UserError(
                f"{first} scores {', '.join(ours) or 'no example'}, and {name} scores "
                f"{', '.join(theirs) or 'no example'}. Compare parts that both have."
            )
        for part in parts or shared:
            before, after = (sorted(side[part], key=_example) for side in (ours, theirs))
            _check_same(before, after, f"The {part} of {first} and {name}")
            differences += [
                {"result": name, "part": part, "measure": measure, **found}
                for measure in records.measures(before)
                if (found := _difference(before, after, measure))
            ]
    return {"baseline": first, "differences": differences}


def _example(record: Record) -> tuple:
    """Models see histories of different lengths, so only the last turn tells examples apart."""
    asked = list(record.context[-1:])
    return record.photo, record.style, record.turn, asked, list(record.references)


def _check_same(before: Sequence[Record], after: Sequence[Record], what: str) -> None:
    if list(map(_example, before)) != list(map(_example, after)):
        shared = {repr(_example(r)) for r in before} & {repr(_example(r)) for r in after}
        raise UserError(
            f"{what} are on different examples ({len(before):,} and {len(after):,}, of which "
            f"{len(shared):,} are shared). Score both with the same --source, --split and "
            "--limit, or leave this part out with --parts."
        )


def _difference(before: Sequence[Record], after: Sequence[Record], measure: str) -> dict[str, Any]:
    old, new = ([record.values(measure) for record in side] for side in (before, after))
    if not any(new):
        return {}
    groups, sizes = records.groups(before), list(map(len, old))
    if measure not in records.UNBOUNDED and sizes == list(map(len, new)):
        gains, owners = np.concatenate(new) - np.concatenate(old), np.repeat(groups, sizes)
        gain, interval = intervals.mean_interval(gains, owners, intervals.PERCENT_DIFFERENCE)
    else:
        gain, interval = intervals.pooled_difference(old, new, groups)
        if measure not in records.UNBOUNDED:
            interval = np.clip(interval, *intervals.PERCENT_DIFFERENCE).tolist()
    return {
        "examples": sum(bool(a or b) for a, b in zip(old, new, strict=True)),
        "baseline": float(np.concatenate(old).mean()),
        "score": float(np.concatenate(new).mean()),
        "difference": gain,
        "difference_interval": interval,
    }
