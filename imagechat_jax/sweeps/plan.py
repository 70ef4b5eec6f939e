"""Turning rows and seeds into runs. Rows that train alike share a run."""

import copy
import dataclasses
import functools
import json
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from imagechat_jax.core import checks, configs, migration, storage
from imagechat_jax.core.sections import changed
from imagechat_jax.data import source_files
from imagechat_jax.errors import UserError
from imagechat_jax.sweeps import rows as sweep_rows
from imagechat_jax.sweeps.rows import SweepRow

# These sections say how a trained model is used, so a change to them needs no training.
_SCORING_SECTIONS = ("decoding", "narration")
_INPUT_NAMES = {"photo": "photos", "style": "styles", "history": "dialogue history"}


@dataclasses.dataclass
class Run:
    """One training, and each way in which its model is then scored."""

    key: str
    config: ConfigDict
    rows: list[str] = dataclasses.field(default_factory=list)
    scorings: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)  # By key.
    skip: str = ""  # Why it has no scoring, if it has none.


@dataclasses.dataclass
class SweepPlan:
    runs: list[Run]
    layout: dict[str, Any]  # All that the tables need besides the scores, as JSON.


def resumed(
    spec: str, base: ConfigDict, seeds: int, split: str, begun: Mapping[str, Any] | None
) -> SweepPlan:
    """Returns the plan, under the earlier defaults if the `begun` layout's runs had those."""
    plan = make(spec, base, seeds, split, begun)
    if not begun or _run_keys(begun) & _run_keys(plan.layout):
        return plan
    for config in migration.earlier_versions(base):
        earlier = make(spec, config, seeds, split, begun)
        if _run_keys(begun) & _run_keys(earlier.layout):
            earlier.layout["flags"] = plan.layout["flags"]
            return earlier
    return plan


def _run_keys(layout: Mapping[str, Any]) -> set[str]:
    return {name.partition("-")[0] for row in layout["rows"] for name in row["scores"]}


def make(
    spec: str,
    base: ConfigDict,
    seeds: int = 1,
    split: str = "valid",
    begun: Mapping[str, Any] | None = None,
) -> SweepPlan:
    """Checks every row's config, and numbers the runs.

    A run's number depends neither on the data nor on the seeds after its own, so a job array
    can be sized without the data, and extended later. A scoring's name does depend on the data,
    so changed data is scored again, once `train` has found that the run's own share is the same.
    """
    is_stamped = not begun or "stamps" in begun  # The first release's scores have no stamp.
    stamps, stamp_of = dict((begun or {}).get("stamps", {})), functools.cache(source_files.stamp)
    file = sweep_rows.read(spec, copy.deepcopy(base))
    lacking = _lacking_inputs(base) if any(row.needs for row in file.rows) else []
    runs: dict[str, Run] = {}
    entries: list[dict[str, Any]] = [
        {"name": row.name, "under": row.under, "skip": _reason(row, lacking), "scores": []}
        for row in file.rows
    ]
    for offset in range(seeds):
        for row, entry in zip(file.rows, entries, strict=True):
            config, scoring = _configure(base, row, offset, spec)
            key = storage.digest(_fields(migration.essentials(config)))[:12]
            run = runs.setdefault(key, Run(key, config))
            run.rows.append(row.name)
            if entry["skip"]:
                run.skip = str(entry["skip"])
                continue
            asked: dict[str, Any] = {"split": split, **scoring}
            if is_stamped and (stamp := stamp_of(config.data.source, config.data.images)):
                stamps[key] = stamp
            name = f"{key}-{storage.digest(asked)[:8]}{stamps.get(key, '')[:8]}"
            run.scorings[name] = asked
            entry["scores"].append(name)
    notes = [*file.notes, *([f"{_lack(lacking)}, so no row uses any"] if lacking else [])]
    layout = {"config": spec, "flags": _flags(spec, base), "split": split, "seeds": seeds}
    layout |= {"rows": entries, "tables": file.tables, "notes": notes}
    layout |= {"stamps": stamps} if is_stamped else {}
    return SweepPlan(list(runs.values()), layout)


def _configure(
    base: ConfigDict, row: SweepRow, seed_offset: int, spec: str
) -> tuple[ConfigDict, dict[str, dict[str, Any]]]:
    """Returns the config to train with, and the changes to score with, by section."""
    try:
        for field in row.overrides:
            checks.check_name(str(field), base)
        config = changed(copy.deepcopy(base), row.overrides)
        config.seed += seed_offset
        checks.make_paths_absolute(config)
        configs.check(config)
    except (TypeError, UserError) as error:
        raise UserError(f"{spec}, row {row.name!r}: {error}") from None
    scoring: dict[str, dict[str, Any]] = {}
    for field in row.overrides:
        section, _, name = field.partition(".")
        if section in _SCORING_SECTIONS:
            scoring.setdefault(section, {})[name] = config[section][name]
            config[section][name] = base[section][name]
    return config, scoring


def _fields(config: ConfigDict) -> dict[str, Any]:
    return checks.flatten(json.loads(config.to_json()))


def _flags(spec: str, config: ConfigDict) -> Mapping[str, Any]:
    """Returns the fields that the command line changed, which the tables then disclose."""
    written = _fields(configs.load(spec))
    return {name: value for name, value in _fields(config).items() if value != written[name]}


def _lacking_inputs(config: ConfigDict) -> list[str]:
    if not config.data.source or "inputs" not in config:
        return []
    from imagechat_jax.data import corpus as corpora
    from imagechat_jax.data.dialogues import DialogueFolder

    folder = DialogueFolder(config.data.source, config.data.images)
    corpus = corpora.load(folder, "train", config.text.history_turns)
    present = {
        "photo": any(folder.find_photos(corpus.photos)),
        "style": bool(corpus.styles),
        "history": bool((corpus.history >= 0).any()),
    }
    return [name for name, found in present.items() if not found]


def _reason(row: SweepRow, lacking: list[str]) -> str:
    missed = [name for name in lacking if name in row.needs]
    return row.skip or (_lack(missed) if missed else "")


def _lack(inputs: list[str]) -> str:
    return f"The training data has no {' or '.join(_INPUT_NAMES[name] for name in inputs)}"
