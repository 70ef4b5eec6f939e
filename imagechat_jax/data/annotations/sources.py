"""The kinds of annotation files, and finding them by name."""

import collections
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from imagechat_jax.core import storage
from imagechat_jax.data import photo_files, records
from imagechat_jax.data.annotations import formats
from imagechat_jax.data.problems import Report
from imagechat_jax.data.records import Record
from imagechat_jax.data.source_files import digest

VERSION = 2  # Raise it when the same file would give other records.
_LIKE_ANNOTATIONS = re.compile(
    r"(?!.*result).*(?:question|annotation|instance|caption|choice|narrative)"
)
_DEPTH = 3  # Of the folders that are searched, counting the top one.
_SPLIT = r"(?P<split>train|validation|valid|val|test)(?:-dev)?(?:\d{4})?"
_TABLE = r"\.(?:jsonl?|csv|tsv)"
_TEXT: dict[str, records.Kind] = {"photo": "text", "text": "text"}
_ANSWERED: dict[str, records.Kind] = {
    **_TEXT,
    "question_id": "int",
    "answer": "text",
    "answers": "texts",
    "answer_type": "text",
}
_VQA_FILE = (
    rf"(?:v2_)?(?:openended_|multiplechoice_)?(?:mscoco_|abstract_v002_)?"
    rf"(?:{_SPLIT}_)?questions\.json"
)


class Format(NamedTuple):
    pattern: str  # Of its files' names, in lower case. One without a split takes its folder's.
    example: str
    read: Callable[..., Iterator[Record]]
    fields: dict[str, records.Kind]


FORMATS = {
    "vqa": Format(_VQA_FILE, "train_questions.json", formats.vqa, _ANSWERED),
    "okvqa": Format(_VQA_FILE, "okvqa/train_questions.json", formats.vqa, _ANSWERED),
    "vqg": Format(rf"[a-z]+_{_SPLIT}_all\.csv", "coco_train_all.csv", formats.vqg, _TEXT),
    "boxes": Format(
        rf"instances(?:_{_SPLIT}|_default)?\.json|_annotations\.coco\.json",
        "instances_train.json",
        formats.boxes,
        {"photo": "text", "names": "texts", "corners": "floats"},
    ),
    "captions": Format(
        rf"captions(?:_{_SPLIT})?\.json", "captions_train.json", formats.captions, _TEXT
    ),
    "stories": Format(
        rf"{_SPLIT}\.story-in-sequence\.json",
        "train.story-in-sequence.json",
        formats.stories,
        _TEXT,
    ),
    "narratives": Format(
        rf"narratives(?:_{_SPLIT})?{_TABLE}", "narratives_train.jsonl", formats.narratives, _TEXT
    ),
    "choices": Format(
        rf"choices(?:_{_SPLIT})?{_TABLE}",
        "choices_train.csv",
        formats.choices,
        {**_TEXT, "user": "text", "answer": "text", "choices": "texts"},
    ),
}


class Source(NamedTuple):
    """One file, or VQA's questions and their annotations."""

    kind: str
    split: str
    files: tuple[Path, ...]

    def parse(self, report: Report) -> Iterator[Record]:
        return FORMATS[self.kind].read(report, *self.files)

    def fingerprint(self) -> str:
        return storage.digest(VERSION, self.kind, list(map(digest, self.files)))

    @property
    def slot(self) -> tuple[str, str, str]:
        """Equal for releases of the same data. VQG has a file for each of its photo sets."""
        photo_set = self.files[0].name.lower().partition("_")[0] if self.kind == "vqg" else ""
        return self.kind, self.split, photo_set


def find_sources(top: Path) -> tuple[list[Source], list[Path]]:
    """Returns the sources in and below a folder, and the files that only look like ones."""
    files: dict[tuple[bool, str, str], list[Path]] = collections.defaultdict(list)
    for folder, subfolders, names in os.walk(top, followlinks=True):
        inside = [part.lower() for part in Path(folder).relative_to(top).parts]
        subfolders[:] = sorted(s for s in subfolders if s[0] != "." and len(inside) + 1 < _DEPTH)
        # OK-VQA's files are named just like VQA's, so only their folder tells them apart.
        is_natural = any(re.sub(r"[-_]", "", part) in ("okvqa", "vqg") for part in inside)
        around = [part for part in (top.name.lower(), *inside) if re.fullmatch(_SPLIT, part)]
        for name in sorted(names):
            if (plain := name.lower().removesuffix(".gz")).endswith(("json", "jsonl", "sv")):
                named = re.search(rf"(?<![a-z]){_SPLIT}", plain)
                split = photo_files.split_of(named["split"] if named else "".join(around[-1:]))
                files[is_natural, split, plain].append(Path(folder, name))
    sources = []
    unread: list[Path] = []
    for (is_natural, split, name), paths in files.items():
        # The full test split holds test-dev's questions, and the open-ended file holds them all.
        fuller = name.replace("test-dev", "test").replace("multiplechoice_", "openended_")
        if fuller != name and (is_natural, split, fuller) in files:
            continue
        unread += paths if split and _LIKE_ANNOTATIONS.match(name) else ()
        answers = re.sub("openended_|multiplechoice_", "", name).replace(
            "questions.", "annotations."
        )
        for kind, format in FORMATS.items() if split else ():
            if not re.fullmatch(format.pattern, name) or kind == ("vqa" if is_natural else "okvqa"):
                continue
            paired = files.get((is_natural, split, answers), []) if answers != name else []
            for path in paths:
                nearest = sorted(paired, key=lambda p: -len(os.path.commonpath([p, path])))
                sources.append(Source(kind, split, (path, *nearest[:1])))
    return sources, sorted(set(unread).difference(*(source.files for source in sources)))
