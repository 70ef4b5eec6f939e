"""A folder of annotated photos: finding its files by name, and reading them through TFDS."""

import collections
import functools
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from imagechat_jax import storage
from imagechat_jax.data import photo_folders, records
from imagechat_jax.data.annotations import formats, synthetic
from imagechat_jax.data.problems import Problem, Report
from imagechat_jax.data.records import Record
from imagechat_jax.errors import UserError

_VERSION = 1
_DEPTH = 3  # Of the folders that are searched, counting the top one.
_SPLIT = r"(?P<split>train|valid|val|test)(?:-dev)?(?:\d{4})?"
_TABLE = r"\.(?:jsonl?|csv|tsv)"
_TEXT: dict[str, records.Kind] = {"photo": "text", "text": "text"}
_ANSWERED: dict[str, records.Kind] = {
    **_TEXT,
    "question_id": "int",
    "answer": "text",
    "answers": "texts",
    "answer_type": "text",
}
_VQA_FILE = rf"(?:v2_)?(?:openended_)?(?:mscoco_)?{_SPLIT}_questions\.json"
_COCO_SETS = ("train2014", "val2014", "test2014", "test2015", "train2017", "val2017", "test2017")

_log = logging.getLogger(__name__)


class Format(NamedTuple):
    pattern: str  # Of its files' names, in lower case.
    example: str
    read: Callable[..., Iterator[Record]]
    fields: dict[str, records.Kind]


FORMATS = {
    "vqa": Format(_VQA_FILE, "train_questions.json", formats.vqa, _ANSWERED),
    "okvqa": Format(_VQA_FILE, "okvqa/train_questions.json", formats.vqa, _ANSWERED),
    "vqg": Format(rf"[a-z]+_{_SPLIT}_all\.csv", "coco_train_all.csv", formats.vqg, _TEXT),
    "boxes": Format(
        rf"instances_{_SPLIT}\.json",
        "instances_train.json",
        formats.boxes,
        {"photo": "text", "names": "texts", "corners": "floats"},
    ),
    "captions": Format(rf"captions_{_SPLIT}\.json", "captions_train.json", formats.captions, _TEXT),
    "stories": Format(
        rf"{_SPLIT}\.story-in-sequence\.json",
        "train.story-in-sequence.json",
        formats.stories,
        _TEXT,
    ),
    "narratives": Format(
        rf"narratives_{_SPLIT}{_TABLE}", "narratives_train.jsonl", formats.narratives, _TEXT
    ),
    "choices": Format(
        rf"choices_{_SPLIT}{_TABLE}",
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
        stamps = ((path, path.stat().st_size, path.stat().st_ctime_ns) for path in self.files)
        return storage.digest(_VERSION, self.kind, [_digest(*stamp) for stamp in stamps])


class AnnotatedFolder:
    """The files in and below a folder, or the built-in scenes if `source` is "synthetic"."""

    def __init__(self, source: str, images: str = "") -> None:
        self.path = synthetic.folder() if source == "synthetic" else _existing(source)
        tops = [_existing(images)] if images else [self.path / "images", self.path]
        below = ("", *_COCO_SETS, "train", "val", "test")
        self._photo_folders = [
            top / name for top in tops for name in below if (top / name).is_dir()
        ]
        self.sources = _find_sources(self.path)

    def of(self, kinds: Sequence[str], split: str) -> list[Source]:
        if unknown := set(kinds) - FORMATS.keys():
            raise UserError(f"There is no {unknown.pop()!r} data. Use {', '.join(FORMATS)}.")
        return [s for kind in kinds for s in self.sources if (s.kind, s.split) == (kind, split)]

    def read(self, kinds: Sequence[str], split: str) -> list[Record]:
        """Returns the records of these kinds, each with its `kind`. Any error is raised."""
        return [
            {**record, "kind": source.kind}
            for source in self.of(kinds, split)
            for record in _records(source)
        ]

    def find_photos(self, photos: Sequence[str]) -> list[Path | None]:
        """Returns each photo's file, or None. A number may stand for any of COCO's file names."""
        found = photo_folders.find_photos(photos, self._photo_folders)
        for prefix in ("", *(f"COCO_{name}_" for name in _COCO_SETS[:4])):
            lacking = [n for n, path in enumerate(found) if not path and photos[n].isdigit()]
            names = [prefix + photos[n].zfill(12) for n in lacking]
            paths = photo_folders.find_photos(names, self._photo_folders)
            for n, path in zip(lacking, paths, strict=True):
                found[n] = path
        return found


def _existing(name: str) -> Path:
    if not name or not (path := storage.user_path(name).absolute()).is_dir():
        raise UserError(f"{name or 'The empty path'} is not a folder. Check the path.")
    return path


def _find_sources(top: Path) -> list[Source]:
    files: dict[tuple[bool, str], list[Path]] = collections.defaultdict(list)
    for folder, subfolders, names in os.walk(top, followlinks=True):
        inside = Path(folder).relative_to(top).parts
        subfolders[:] = sorted(s for s in subfolders if s[0] != "." and len(inside) + 1 < _DEPTH)
        # OK-VQA's files are named just like VQA's, so only their folder tells them apart.
        is_natural = any(re.sub(r"[-_]", "", part.lower()) in ("okvqa", "vqg") for part in inside)
        for name in sorted(names):
            if (plain := name.lower().removesuffix(".gz")).endswith(("json", "jsonl", "sv")):
                files[is_natural, plain].append(Path(folder, name))
    sources = []
    for (is_natural, name), paths in files.items():
        if "test-dev" in name and (is_natural, name.replace("-dev", "")) in files:
            continue  # The full test split holds those questions too.
        for kind, format in FORMATS.items():
            match = re.fullmatch(format.pattern, name)
            if not match or kind == ("vqa" if is_natural else "okvqa"):
                continue
            if len(paths) > 1:
                raise UserError(f"{paths[0]} and {paths[1]} are the same split. Remove one.")
            answers = name.replace("openended_", "").replace("_questions.", "_annotations.")
            paired = files.get((is_natural, answers), [])[:1] if answers != name else []
            split = "valid" if match["split"] == "val" else match["split"]
            sources.append(Source(kind, split, (*paths, *paired)))
    return sources


@functools.lru_cache(maxsize=64)
def _digest(path: Path, *status: int) -> str:
    return storage.file_digest(path)


def _records(source: Source) -> list[Record]:
    """TFDS decodes slowly and several parts read one file, so its records are kept as JSON too."""
    key = source.fingerprint()
    path = storage.cache_dir("annotations") / f"{key}.json"
    if not path.exists():
        description = f"Records of files like {FORMATS[source.kind].example}."
        schema = records.Schema(source.kind, _VERSION, description, FORMATS[source.kind].fields)
        folder = records.prepare(schema, source.split, key, lambda: _checked(source))
        storage.write_json(path, list(records.read(folder)), indent=None)
    return list(storage.read_json(path))


def _checked(source: Source) -> Iterator[Record]:
    warnings: collections.Counter[str] = collections.Counter()

    def report(problem: Problem) -> None:
        if problem.severity == "error":
            raise UserError(f"{problem} `imagechat validate` lists all problems.")
        warnings[problem.message] += 1

    record = None
    for record in source.parse(report):
        yield record
    if record is None:
        raise UserError(f"{source.files[0]} holds no usable record. Add some, or remove the file.")
    for message, count in warnings.items():
        _log.warning("%s (%s times): %s", source.files[0], f"{count:,}", message)
