"""Checking a folder of annotated photos in one pass."""

import collections
from pathlib import Path
from typing import Any

from imagechat_jax.core import progress
from imagechat_jax.data import photo_files
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.annotations.sources import FORMATS, Source
from imagechat_jax.data.dialogues import SPLITS
from imagechat_jax.data.problems import Problem
from imagechat_jax.errors import UserError

NAMING = f"Annotations are named like {', '.join(kind.example for kind in FORMATS.values())}."


def survey(folder: AnnotatedFolder) -> tuple[dict[str, Any], list[Problem], list[Path]]:
    """Returns each split's counts, every problem, and the photos' files."""
    problems = [
        Problem(path, "", f"The file is not read. {NAMING}", "warning") for path in folder.unread
    ]
    splits = {}
    photos: dict[str, dict[str, Path | None]] = {}
    users: dict[str, set[str]] = collections.defaultdict(set)
    for split in SPLITS:
        counts: collections.Counter[str] = collections.Counter()
        names: set[str] = set()
        for source in _sources(folder, split, problems):
            path, before = source.files[0], counts[source.kind]
            parsed = list(progress.bar(path.name, source.parse(problems.append), delay=2))
            for record in folder.with_photo_names(source, parsed):
                counts[source.kind] += 1
                names.add(record["photo"])
                users[split].update([record["user"]] if "user" in record else ())
            has_error = any(p.file in source.files and p.severity == "error" for p in problems)
            if counts[source.kind] == before and not has_error:
                message = "It holds no usable record. Add some, or remove it."
                problems.append(Problem(path, "", message))
            if source.kind.endswith("vqa") and len(source.files) == 1 and split != "test":
                message = "Its annotations file is absent, so its questions have no answers."
                problems.append(Problem(path, "", message, "warning"))
        listed = sorted(names)
        photos[split] = dict(zip(listed, folder.find_photos(listed, split), strict=True))
        if counts:
            missing = sum(path is None for path in photos[split].values())
            splits[split] = {
                "records": dict(counts),
                "images": len({path or name for name, path in photos[split].items()}),
                "missing_images": missing,
            }
    for split in SPLITS[1:]:
        shared = {
            "photo": photo_files.repeated(photos[split], photos["train"]),
            "user": sorted(users[split] & users["train"]),
        }
        for name, found in shared.items():
            if found:
                message = (
                    f"{len(found):,} {name}s of {split}, such as {found[0]}, are in train too. "
                    f"Scores on them would be too high. Keep each {name} in one split."
                )
                problems.append(Problem(folder.path, "", message, "warning"))
    return splits, problems, [path for own in photos.values() for path in own.values() if path]


def _sources(folder: AnnotatedFolder, split: str, problems: list[Problem]) -> list[Source]:
    found = []
    for kind in FORMATS:
        try:
            found += folder.of([kind], split)
        except UserError as error:
            problems.append(Problem(folder.path, "", str(error)))
    return found
