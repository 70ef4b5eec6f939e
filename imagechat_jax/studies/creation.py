"""Creating a study file from a plan."""

import collections
import dataclasses
import functools
import io
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from imagechat_jax import __version__
from imagechat_jax.core import caches, outputs, progress, storage
from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import PhotoError, UserError
from imagechat_jax.studies import kinds, store, systems
from imagechat_jax.studies.items import ItemBuilder
from imagechat_jax.studies.layouts import Item
from imagechat_jax.studies.plan import StudyPlan
from imagechat_jax.studies.predictions import Lacking
from imagechat_jax.studies.sources import StudyData

_LONGEST_SIDE = 1024
_OPTIONAL = ("model", "predictions", "raters", "styles", "turns")
_SPLIT_CYCLE = (*["train"] * 4, "valid", *["train"] * 4, "test")

_log = logging.getLogger(__name__)


def create(path: Path, plan: StudyPlan, overwrite: bool = False) -> dict[str, Any]:
    """Writes a new study. An interrupted call goes on from the last photo that it finished."""
    kind = kinds.find(plan.kind)
    plan = _completed(plan, kind)
    inputs: outputs.Inputs = [plan.source, plan.images, *_systems(plan)]
    path = outputs.check_file(path, "study", inputs, overwrite)
    source = kind.source(plan)
    drafts = storage.cache_dir("studies") / _fingerprint(plan, source)
    items, copies, passed_over = _make_items(kind, plan, source, drafts)
    if kind.photos_each:
        items = _grouped(items, plan.per_rater)
    # An official split is kept, so that no held-out photo finds its way into training.
    cycle = (source.split,) if source.split else _SPLIT_CYCLE
    items = [{**item, "split": cycle[n % len(cycle)]} for n, item in enumerate(items)]
    settings = dataclasses.asdict(plan) | {"passed_over": passed_over}
    photos = ((name, _photo_file(copies[name], name).read_bytes()) for name in sorted(copies))
    with storage.atomic(path) as scratch:
        store.write(scratch, settings, items, photos)
        outputs.check_file(path, "study", inputs, overwrite)  # Another may have come meanwhile.
        # SQLite would play an earlier study's journal back into this one.
        storage.remove(path.with_name(f"{path.name}-journal"))
    shutil.rmtree(drafts)
    return {
        "kind": plan.kind,
        "photos": len(copies),
        "items": len(items),
        "raters_needed": _raters_needed(kind, plan, items),
        "passed_over": passed_over,
    }


def _systems(plan: StudyPlan) -> list[Path]:
    places = (systems.named(given)[1] for given in plan.model + plan.predictions)
    return [place for place in places if not storage.is_endpoint(place)]


def _completed(plan: StudyPlan, kind: kinds.Kind) -> StudyPlan:
    for name in _OPTIONAL:
        if getattr(plan, name) and name not in kind.takes:
            raise UserError(f"A study of kind {plan.kind} has no use for --{name}. Leave it out.")
    if kind.photos_each and len(plan.model + plan.predictions) > 1:
        raise UserError("One system asks the questions. Give one --model or one --predictions.")
    if kind.photos_each and 1 in (plan.per_rater, plan.photos):
        raise UserError(
            "A taste is learned from two choices or more. Raise --per_rater or --photos."
        )
    split = plan.split or ("train" if kind.write else "test")
    models = plan.model or ((kind.starter,) if kind.starter and not plan.predictions else ())
    if unknown := set(plan.baselines) - set(kind.baselines):
        known = ", ".join(kind.baselines) or "none"
        raise UserError(f"{plan.kind} has no baseline {min(unknown)!r}. It has: {known}.")
    if plan.baselines and not models:
        raise UserError("Baselines are made by the first --model. Give one.")
    return dataclasses.replace(
        plan,
        split="valid" if split == "val" else split,
        model=models,
        baselines=plan.baselines or ((kind.control,) if kind.control and models else ()),
        raters=plan.raters or kind.raters,
        per_rater=plan.per_rater or kind.photos_each,
    )


def _fingerprint(plan: StudyPlan, source: StudyData) -> str:
    """Returns a digest of everything that the items are made from."""
    files = [file for place in _systems(plan) for file in (place, *sorted(place.glob("*")))]
    stamps = [
        (str(file.absolute()), file.stat().st_ctime_ns)
        for file in (*files, *source.paths.values())
        if file.exists()
    ]
    return storage.digest(__version__, repr(plan), stamps, repr(source))


def _make_items(
    kind: kinds.Kind, plan: StudyPlan, source: StudyData, drafts: Path
) -> tuple[list[Item], dict[str, Path], int]:
    """Returns the first usable photos' items, their photos' drafts, and the number passed over."""
    builder, made, copies = ItemBuilder(plan, source), [], {}
    reasons: collections.Counter[str] = collections.Counter()
    with progress.bar("Photos", total=min(plan.photos, len(source.paths)), delay=2) as bar:
        for name in source.paths:
            try:
                write = functools.partial(_write_draft, kind, builder, name, source)
                draft = caches.folder(drafts / storage.digest(name), write)
            except (Lacking, PhotoError) as error:
                reasons[str(error)] += 1
                continue
            made.append(storage.read_json(draft / "items.json"))
            copies.update(dict.fromkeys(_shown(made[-1]), draft))
            bar.update()
            if len(made) == plan.photos:
                break
    if not made:
        raise UserError(f"No photo of {plan.source} can be used. {reasons.most_common(1)[0][0]}")
    if source.missing:
        _log.warning("%d photos of %s are missing, and were left out.", source.missing, plan.source)
    for reason, count in reasons.most_common():
        _log.warning("Passed over %s: %s", f"{count} photos" if count > 1 else "a photo", reason)
    return [item for items in made for item in items], copies, reasons.total()


def _write_draft(
    kind: kinds.Kind, builder: ItemBuilder, photo: str, source: StudyData, draft: Path
) -> None:
    """Writes one photo's items, and small copies of their photos without EXIF tags."""
    if not (items := list(kind.items(builder, photo))):
        raise Lacking("The data has no text for it.")
    for name in _shown(items):
        image = open_photo(source.paths[name])
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        image.save(encoded := io.BytesIO(), "JPEG", quality=90)
        _photo_file(draft, name).write_bytes(encoded.getvalue())
    storage.write_json(draft / "items.json", items)


def _shown(items: Sequence[Item]) -> list[str]:
    return [name for name in (items[0]["photo"], items[0].get("new_photo")) if name]


def _photo_file(draft: Path, photo: str) -> Path:
    return draft / f"{storage.digest(photo)}.jpg"


def _grouped(parts: Sequence[Item], size: int) -> list[Item]:
    """Joins the parts in groups. One that would be left alone joins the last group."""
    starts = range(0, max(len(parts) - 1, 1), size)
    groups = [parts[a:b] for a, b in zip(starts, [*starts[1:], len(parts)], strict=True)]
    return [{"photo": group[0]["photo"], "parts": group, "steps": len(group)} for group in groups]


def _raters_needed(kind: kinds.Kind, plan: StudyPlan, items: Sequence[Item]) -> int:
    """A lower bound: nobody sees a photo twice, or takes more than their share."""
    speakers = min(items[0]["steps"], 2) if kind.in_turns else 1
    on_one_photo = max(collections.Counter(item["photo"] for item in items).values())
    share = 1 if kind.photos_each else plan.per_rater or len(items)
    people = speakers * plan.raters
    return max(people * on_one_photo, -(-people * len(items) // share))
