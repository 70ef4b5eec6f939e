"""Checking a data folder in one pass, with statistics for each turn."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from imagechat_jax.core import progress
from imagechat_jax.data import chat_validation, photo_files
from imagechat_jax.data.annotations.validation import survey
from imagechat_jax.data.chats import ChatFolder
from imagechat_jax.data.dialogue_formats import Dialogue, parse_file
from imagechat_jax.data.dialogues import SPLIT_FILE, DialogueFolder
from imagechat_jax.data.photos import open_photo
from imagechat_jax.data.problems import Problem, Report
from imagechat_jax.errors import PhotoError, UserError
from imagechat_jax.text.styles import STANDARD, Styles

_SAME_WARNINGS = 5
_UNLISTED_STYLES = 20
_LIKE_A_SPLIT = re.compile(r"(?:train|val|dev|test).*\.(?:jsonl?|csv|tsv|txt|parquet).*", re.I)


def validate(source: str, images: str = "", *, decode_photos: bool = False) -> dict[str, Any]:
    """Returns a folder's statistics and every problem in it, errors first.

    The counts are of sound dialogues. `missing_images` counts distinct photos in each split.
    A folder without dialogues may hold the narrative models' files, counted in `annotations`.
    So are the chats of a folder with neither, or of one file, which only a vlm reads.
    With `decode_photos`, every photo is opened too, and a damaged one is a warning.
    """
    folder = ChatFolder(source, images)
    if folder.dialogues:
        problems = list(_unread_splits(folder.dialogues))
        return _result(_survey_dialogues(folder.dialogues, problems, decode_photos), {}, problems)
    if folder.annotated:
        annotations, problems, files = survey(folder.annotated)
        message = "The file is not checked with the annotations. Give its own path to check it."
        problems += (Problem(file.path, "", message, "warning") for file in folder.files)
    else:
        annotations, problems, files = chat_validation.survey(folder.files)
    problems += _damaged(dict.fromkeys(files)) if decode_photos else ()
    return _result({}, annotations, problems)


def _survey_dialogues(
    folder: DialogueFolder, problems: list[Problem], decode_photos: bool
) -> dict[str, Any]:
    """Returns each split's statistics, and adds to `problems`."""
    styles = Styles(STANDARD).extended(folder.listed_styles(problems.append))
    photos: dict[str, dict[str, Path | None]] = {}
    splits = {}
    for split in folder.splits:
        try:
            path = folder.file(split)
            tally = _tally(path, styles, problems.append)
        except UserError as error:
            problems.append(Problem(folder.path, "", str(error)))
            continue
        found = folder.find_photos(list(tally.photos), split)
        photos[split] = dict(zip(tally.photos, found, strict=True))
        files = [file for file in found if file]
        if decode_photos:
            problems += _damaged(files)
        if split != "train" and "train" in photos:
            shared = photo_files.repeated(photos[split], photos["train"])
            problems += _seen_in_training(path, [tally.photos[name] for name in shared])
        splits[split] = {"file": str(path), **tally.summary(len(files))}
    return splits


def _result(
    splits: dict[str, Any], annotations: dict[str, Any], problems: list[Problem]
) -> dict[str, Any]:
    errors = [problem for problem in problems if problem.severity == "error"]
    warnings = [problem for problem in problems if problem.severity == "warning"]
    return {
        **{
            total: sum(summary.get(total, 0) for summary in (splits | annotations).values())
            for total in ("dialogues", "utterances", "images", "missing_images")
        },
        "splits": splits,
        "annotations": annotations,
        "errors": len(errors),
        "warnings": len(warnings),
        "problems": [problem.as_json() for problem in (*errors, *_folded(warnings))],
    }


@dataclasses.dataclass
class _Turn:
    utterances: int = 0
    words: int = 0
    most_words: int = 0
    with_candidates: int = 0
    styles: set[str] = dataclasses.field(default_factory=set)

    def summary(self) -> dict[str, Any]:
        return {
            "utterances": self.utterances,
            "mean_words": self.words / self.utterances,
            "max_words": self.most_words,
            "styles": len(self.styles - {""}),
            "with_candidates": self.with_candidates,
        }


class _Tally:
    """The counts of one split."""

    def __init__(self) -> None:
        self.photos: dict[str, str] = {}  # Each with the place that first names it.
        self._without_photo = 0
        self._turns: dict[int, _Turn] = collections.defaultdict(_Turn)

    def add(self, place: str, dialogue: Dialogue) -> None:
        if dialogue.photo:
            self.photos.setdefault(dialogue.photo, place)
        else:
            self._without_photo += 1
        for number, (style, text) in enumerate(zip(dialogue.styles, dialogue.texts, strict=True)):
            turn, words = self._turns[number + 1], len(text.split())
            turn.utterances += 1
            turn.words += words
            turn.most_words = max(turn.most_words, words)
            turn.with_candidates += bool(dialogue.candidates)
            turn.styles.add(style)

    def summary(self, photos_found: int) -> dict[str, Any]:
        return {
            "dialogues": self._turns[1].utterances if self._turns else 0,
            "utterances": sum(turn.utterances for turn in self._turns.values()),
            "images": len(self.photos),
            "missing_images": len(self.photos) - photos_found,
            "dialogues_without_image": self._without_photo,
            "turns": {str(number): turn.summary() for number, turn in self._turns.items()},
        }


def _tally(path: Path, styles: Styles, report: Report) -> _Tally:
    tally = _Tally()
    unlisted: dict[str, tuple[str, str]] = {}  # Each with its first place and spelling.
    parsed = parse_file(path, report)
    for place, dialogue in progress.bar(path.name, parsed, unit=" dialogues", delay=2):
        tally.add(place, dialogue)
        for style in dialogue.styles:
            if style and styles.find(style) is None:
                unlisted.setdefault(style.casefold(), (place, style))
    for place, style in itertools.islice(unlisted.values(), _UNLISTED_STYLES):
        hint = "".join(f" Is it meant to be {name}?" for name in styles.nearest(style, 1, 0.85))
        message = f"The style {style[:80]!r} is not in the list. It is kept as a further style."
        report(Problem(path, place, message + hint, "warning"))
    if len(unlisted) > _UNLISTED_STYLES:
        message = (
            f"{len(unlisted) - _UNLISTED_STYLES:,} more styles are not in the list. "
            "Check that each turn is [style, text], in that order."
        )
        report(Problem(path, "", message, "warning"))
    return tally


def _unread_splits(folder: DialogueFolder) -> Iterator[Problem]:
    for path in sorted(folder.path.iterdir()):
        if _LIKE_A_SPLIT.fullmatch(path.name) and not SPLIT_FILE.fullmatch(path.name):
            message = "The file is not read. A split is train, valid or test, in .json or .jsonl."
            yield Problem(path, "", message, "warning")


def _damaged(files: Iterable[Path]) -> Iterator[Problem]:
    for file in progress.bar("Decoding", files, unit=" photos", delay=2):
        try:
            open_photo(file)
        except PhotoError as error:
            yield Problem(file, "", str(error).replace(str(file), "the photo"), "warning")


def _seen_in_training(path: Path, shared: list[str]) -> Iterator[Problem]:
    if shared:
        message = (
            f"This photo is in train too, as are {len(shared):,} of this split's in all. "
            "Scores on them will be too high. Keep each photo in one split."
        )
        yield Problem(path, shared[0], message, "warning")


def _folded(warnings: Iterable[Problem]) -> Iterator[Problem]:
    """Yields the first few of each repeated warning, then the number of the rest."""
    counts: collections.Counter[tuple[Path, str]] = collections.Counter()
    for warning in warnings:
        counts[warning.file, warning.message] += 1
        if counts[warning.file, warning.message] <= _SAME_WARNINGS:
            yield warning
    for (file, message), count in counts.items():
        if count > _SAME_WARNINGS:
            yield Problem(file, f"{count - _SAME_WARNINGS:,} more records", message, "warning")
