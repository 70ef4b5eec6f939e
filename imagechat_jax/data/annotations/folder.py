"""A folder of annotated photos: reading its files through TFDS, and finding their photos."""

import fnmatch
import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from imagechat_jax.core import storage
from imagechat_jax.data import chat_files, photo_files, records
from imagechat_jax.data.annotations import formats, synthetic
from imagechat_jax.data.annotations.sources import FORMATS, VERSION, Source, find_sources
from imagechat_jax.data.problems import checked
from imagechat_jax.data.records import Record
from imagechat_jax.data.source_files import existing_folder
from imagechat_jax.errors import UserError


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
        self.sources, self.unread = find_sources(self.path)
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
        if not self.sources:
            chat_files.refuse_any(self.path)
        return [
            {**record, "kind": source.kind}
            for source in self.of(kinds, split)
            for record in self.with_photo_names(source, _records(self._prepare(source)))
        ]

    def with_photo_names(self, source: Source, found: list[Record]) -> list[Record]:
        """Looks up VQA's and VQG's `image_id` in the split's COCO file, if it lists them all."""
        if source.kind not in ("vqa", "okvqa", "vqg"):
            return found
        numbers = {record["photo"] for record in found}
        for coco in (s for kind in ("captions", "boxes") for s in self.sources if s.kind == kind):
            if (
                coco.split == source.split
                and numbers <= (ids := _photos_by_id(coco.files[0], coco.fingerprint())).keys()
            ):
                if all(number in (ids[number], Path(ids[number]).stem) for number in numbers):
                    break
                return [{**record, "photo": ids[record["photo"]]} for record in found]
        return found

    def find_photos(self, photos: Sequence[str], split: str = "") -> list[Path | None]:
        """Returns each photo's file, or None. A number may stand for any of COCO's file names.

        The split's own folders come first. Photos are often dealt into new splits without being
        moved, so the other splits' folders come last, but not for a name that they use themselves.
        """
        sources = [source for source in self.sources if split in ("", source.split)]
        tops = [self._images] if self._images else self._folders_around(sources)
        own, names = photo_files.of_split(tops, split), " ".join(map(self._name, sources))
        # Of val2014 and val2017, the one that the annotations are named for.
        own.sort(key=lambda p: (p.parent if p.name == "images" else p).name not in names)
        found = photo_files.find_photos(photos, [*own, *tops], split)
        for other in ("train", "valid", "test") if split else ():
            if other == split or not (lacking := [n for n, path in enumerate(found) if not path]):
                continue
            folders = photo_files.of_split(tops, other)
            paths = photo_files.find_photos([photos[n] for n in lacking], folders, other)
            # COCO's numbers are unique across its sets, and its releases deal them differently.
            unsure = {path for path in paths if path and not _is_coco(path)}
            named = self._named(other) if unsure else []
            taken = unsure.intersection(photo_files.find_photos(named, folders, other))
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
        sources = [source for source in self.sources if source.split == split]
        parsed = (self.with_photo_names(s, list(s.parse(lambda problem: None))) for s in sources)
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
        schema = records.Schema(source.kind, VERSION, description, FORMATS[source.kind].fields)
        return records.prepare(schema, source.split, source.fingerprint(), generate)


@functools.lru_cache(maxsize=16)
def _records(folder: Path) -> list[Record]:
    """Cached, since TFDS decodes slowly and several parts of a model read one file."""
    return list(records.read(folder))


@functools.lru_cache(maxsize=8)
def _photos_by_id(path: Path, fingerprint: str) -> dict[str, str]:
    return formats.photos_by_id(lambda problem: None, path)  # Reading its records reports them.


def _is_coco(path: Path) -> bool:
    is_set = re.fullmatch(r"(?:train|val|test)201[457]", path.parent.name)
    return bool(is_set and photo_files.NUMBERED.fullmatch(path.stem))
