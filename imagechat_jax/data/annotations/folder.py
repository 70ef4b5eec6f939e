"""A folder of annotated photos: finding its files by name, and reading them through TFDS."""

import collections
import fnmatch
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from imagechat_jax import storage
from imagechat_jax.data import photo_folders, records
from imagechat_jax.data.annotations import formats, synthetic
from imagechat_jax.data.problems import Report, checked
from imagechat_jax.data.records import Record
from imagechat_jax.data.source_files import digest, existing_folder
from imagechat_jax.errors import UserError

_VERSION = 2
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
        return storage.digest(_VERSION, self.kind, list(map(digest, self.files)))

    @property
    def slot(self) -> tuple[str, str, str]:
        """Equal for releases of the same data. VQG has a file for each of its photo sets."""
        photo_set = self.files[0].name.lower().partition("_")[0] if self.kind == "vqg" else ""
        return self.kind, self.split, photo_set


class AnnotatedFolder:
    """The files in and below a folder, or the built-in scenes if `source` is "synthetic".

    `source` may end in a pattern, as in "coco/*2017*", which chooses among a split's releases.
    """

    def __init__(self, source: str, images: str = "") -> None:
        self._source, pattern = source, ""
        if "*" in os.path.basename(source) and not storage.user_path(source).is_dir():
            source, pattern = os.path.dirname(source) or ".", os.path.basename(source)
        self.path = synthetic.folder() if source == "synthetic" else existing_folder(source)
        self._images = existing_folder(images) if images else None
        self.sources = _find_sources(self.path)
        if pattern:
            chosen = [s for s in self.sources if fnmatch.fnmatch(self._name(s), pattern)]
            if not chosen:
                raise UserError(f"No annotations in {self.path} match {pattern}. Check it.")
            settled = {source.slot for source in chosen}
            self.sources = [s for s in self.sources if s in chosen or s.slot not in settled]

    def of(self, kinds: Sequence[str], split: str) -> list[Source]:
        """Returns the split's sources of these kinds. Two releases of one are refused."""
        if unknown := set(kinds) - FORMATS.keys():
            raise UserError(f"There is no {unknown.pop()!r} data. Use {', '.join(FORMATS)}.")
        slots: dict[tuple[str, ...], Source] = {}
        for source in (s for k in kinds for s in self.sources if (s.kind, s.split) == (k, split)):
            first = slots.setdefault(source.slot, source)
            if first != source and first.fingerprint() != source.fingerprint():
                year = re.search(r"\d{4}", source.files[0].name)
                by_year = f"*{year[0]}*" if year and year[0] not in self._name(first) else ""
                pattern = by_year or "*" + self._name(source).replace("/", "*")
                raise UserError(
                    f"{first.files[0]} and {source.files[0]} are both the {split} split's "
                    f"{source.kind}. Move one out of the folder, or choose one with a pattern, "
                    f"as in --source='{self.path / pattern}' (--config.data.source in train)."
                )
        return list(slots.values())

    def read(self, kinds: Sequence[str], split: str) -> list[Record]:
        """Returns the records of these kinds, each with its `kind`. Any error is raised."""
        return [
            {**record, "kind": source.kind}
            for source in self.of(kinds, split)
            for record in _records(self._prepare(source))
        ]

    def find_photos(self, photos: Sequence[str], split: str = "") -> list[Path | None]:
        """Returns each photo's file, or None. A number may stand for any of COCO's file names.

        The split's own folders come first. Photos are often dealt into new splits without being
        moved, so the other splits' folders come last, but not for a name that they use themselves.
        """
        sources = [source for source in self.sources if split in ("", source.split)]
        tops = [self._images] if self._images else self._folders_around(sources)
        own, names = photo_folders.of_split(tops, split), " ".join(map(self._name, sources))
        # Of val2014 and val2017, the one that the annotations are named for.
        own.sort(key=lambda p: (p.parent if p.name == "images" else p).name not in names)
        found = photo_folders.find_photos(photos, [*own, *tops], split)
        for other in ("train", "valid", "test") if split else ():
            if other == split or not (lacking := [n for n, path in enumerate(found) if not path]):
                continue
            folders = photo_folders.of_split(tops, other)
            paths = photo_folders.find_photos([photos[n] for n in lacking], folders, other)
            # COCO's numbers are unique across its sets, and its releases deal them differently.
            unsure = {path for path in paths if path and not _is_coco(path)}
            named = self._named(other) if unsure else []
            taken = unsure.intersection(photo_folders.find_photos(named, folders, other))
            for n, path in zip(lacking, paths, strict=True):
                found[n] = None if path in taken else path
        return found

    def _name(self, source: Source) -> str:
        return source.files[0].relative_to(self.path).as_posix()

    def _folders_around(self, sources: Sequence[Source]) -> list[Path]:
        """Returns the folders from these files up to the top one, each after its `images`."""
        below = {folder for source in sources for folder in Path(self._name(source)).parents}
        nearest = sorted(below | {Path()}, key=lambda folder: (-len(folder.parts), folder))
        return [self.path / folder / name for folder in nearest for name in ("images", "")]

    def _named(self, split: str) -> list[str]:
        parsed = (s.parse(lambda problem: None) for s in self.sources if s.split == split)
        return list({record["photo"] for found in parsed for record in found})

    def _prepare(self, source: Source) -> Path:
        def generate() -> Iterator[Record]:
            record = None
            for record in checked(source.parse, self._source):
                yield record
            if record is None:
                raise UserError(
                    f"{source.files[0]} holds no usable record. Add some, or remove it."
                )

        description = f"Records of files like {FORMATS[source.kind].example}."
        schema = records.Schema(source.kind, _VERSION, description, FORMATS[source.kind].fields)
        return records.prepare(schema, source.split, source.fingerprint(), generate)


@functools.lru_cache(maxsize=16)
def _records(folder: Path) -> list[Record]:
    """TFDS decodes slowly, and several parts of a model read one file."""
    return list(records.read(folder))


def _is_coco(path: Path) -> bool:
    is_set = re.fullmatch(r"(?:train|val|test)201[457]", path.parent.name)
    return bool(is_set and photo_folders.NUMBERED.fullmatch(path.stem))


def _find_sources(top: Path) -> list[Source]:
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
                split = photo_folders.split_of(named["split"] if named else "".join(around[-1:]))
                files[is_natural, split, plain].append(Path(folder, name))
    sources = []
    for (is_natural, split, name), paths in files.items():
        # The full test split holds test-dev's questions, and the open-ended file holds them all.
        fuller = name.replace("test-dev", "test").replace("multiplechoice_", "openended_")
        if not split or (fuller != name and (is_natural, split, fuller) in files):
            continue
        answers = re.sub("openended_|multiplechoice_", "", name).replace(
            "questions.", "annotations."
        )
        for kind, format in FORMATS.items():
            if not re.fullmatch(format.pattern, name) or kind == ("vqa" if is_natural else "okvqa"):
                continue
            paired = files.get((is_natural, split, answers), []) if answers != name else []
            for path in paths:
                nearest = sorted(paired, key=lambda p: -len(os.path.commonpath([p, path])))
                sources.append(Source(kind, split, (path, *nearest[:1])))
    return sources
