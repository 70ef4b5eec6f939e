"""Checking files of chats in one pass."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from imagechat_jax.core import progress
from imagechat_jax.data import chat_files, photo_files
from imagechat_jax.data.chat_files import ChatFile
from imagechat_jax.data.dialogues import SPLITS
from imagechat_jax.data.problems import Problem

_Photos = dict[str, Path | None]


def survey(files: Sequence[ChatFile]) -> tuple[dict[str, Any], list[Problem], list[Path]]:
    """Returns each split's counts, every problem, and the photos' files."""
    problems: list[Problem] = []
    splits = {}
    photos: dict[str, _Photos] = collections.defaultdict(dict)
    for split in SPLITS:
        own = chat_files.of_split(files, split)
        kinds: collections.Counter[str] = collections.Counter()
        counts = dict.fromkeys(("text_only", "unanswered", "max_words"), 0)
        for file in own:
            found = _tally(file, kinds, counts, problems)
            if split != "train" and (shared := photo_files.repeated(found, photos["train"])):
                message = (
                    f"{len(shared):,} photos of {split}, such as {shared[0]}, are in train too. "
                    "Scores on them would be too high. Keep each photo in one split."
                )
                problems.append(Problem(file.path, "", message, "warning"))
            for name, path in found.items():
                # Files in different folders may use one name for different photos.
                photos[split][name if photos[split].get(name, path) == path else str(path)] = path
        if own:
            distinct = {path or name for name, path in photos[split].items()}
            missing = sum(isinstance(photo, str) for photo in distinct)
            splits[split] = {
                "records": dict(kinds),
                "images": len(distinct),
                "missing_images": missing,
                "files": [str(file.path) for file in own],
                **counts,
            }
    return splits, problems, [path for side in photos.values() for path in side.values() if path]


def _tally(
    file: ChatFile, kinds: dict[str, int], counts: dict[str, int], problems: list[Problem]
) -> _Photos:
    """Adds a file to the counts and the problems, and returns its photos."""
    names: dict[str, None] = {}
    for chat in progress.bar(file.path.name, file.parse(problems.append), delay=2):
        kinds[chat.kind] += 1
        counts["text_only"] += not chat.photos
        counts["unanswered"] += not chat.is_answered
        words = sum(len(turn.text.split()) for turn in chat.turns)
        counts["max_words"] = max(counts["max_words"], words)
        names |= dict.fromkeys(photo.name for photo in chat_files.with_photos_saved(chat).photos)
    return dict(zip(names, file.find_photos(list(names), file.split), strict=True))
