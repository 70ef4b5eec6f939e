"""Checking a folder of annotated photos in one pass."""

import collections
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from imagechat_jax import progress
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.dialogues import SPLITS
from imagechat_jax.data.problems import Problem


def survey(folder: AnnotatedFolder) -> tuple[dict[str, Any], list[Problem], list[Path]]:
    """Returns each split's counts, every problem, and the photos' files."""
    problems: list[Problem] = []
    splits, files = {}, []
    met: dict[tuple[str, str], set[str]] = collections.defaultdict(set)
    for split in SPLITS:
        counts: collections.Counter[str] = collections.Counter()
        for source in (source for source in folder.sources if source.split == split):
            path, before = source.files[0], counts[source.kind]
            for record in progress.bar(path.name, source.parse(problems.append), delay=2):
                counts[source.kind] += 1
                for name in {"photo", "user"} & record.keys():
                    met[split, name].add(record[name])
            if counts[source.kind] == before and all(p.file != path for p in problems):
                problems.append(Problem(path, "", "It holds no record. Add some, or remove it."))
            if source.kind.endswith("vqa") and len(source.files) == 1 and split != "test":
                message = "Its annotations file is absent, so its questions have no answers."
                problems.append(Problem(path, "", message, "warning"))
        if counts:
            found = [path for path in folder.find_photos(sorted(met[split, "photo"])) if path]
            photos = len(met[split, "photo"])
            splits[split] = {
                "records": dict(counts),
                "images": photos,
                "missing_images": photos - len(found),
            }
            files += found
    return splits, [*problems, *_seen_in_training(folder, met)], files


def _seen_in_training(
    folder: AnnotatedFolder, met: dict[tuple[str, str], set[str]]
) -> Iterator[Problem]:
    for (split, name), found in list(met.items()):
        if split != "train" and (shared := found & met["train", name]):
            message = (
                f"{len(shared):,} {name}s of {split}, such as {min(shared)}, are in train too. "
                f"Scores on them would be too high. Keep each {name} in one split."
            )
            yield Problem(folder.path, "", message, "warning")
