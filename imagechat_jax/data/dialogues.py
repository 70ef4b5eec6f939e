"""A folder of dialogues: its splits, its list of styles and its photos."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from imagechat_jax.core import storage
from imagechat_jax.data import chat_files, photo_files, records, style_lists, synthetic, text_files
from imagechat_jax.data.dialogue_formats import Dialogue, format_name, parse_file
from imagechat_jax.data.problems import Report, checked, refuse
from imagechat_jax.data.source_files import digest, existing_folder
from imagechat_jax.errors import UserError

__all__ = ["SPLITS", "Dialogue", "DialogueFolder", "read_dialogue_file"]

SPLITS = ("train", "valid", "test")

SPLIT_FILE = re.compile(
    r"(?:(train|valid|val|test)\.jsonl?|igc_crowd_(val|test)\.csv)(?:\.gz)?", re.IGNORECASE
)
_VERSION = 3
_FIELDS: dict[str, records.Kind] = {
    "photo": "text",
    "styles": "texts",
    "texts": "texts",
    "candidates": "texts",  # All the turns' lists, end to end.
    "candidate_counts": "ints",
    "references": "texts",
    "first_target": "int",
    "reference_candidates": "texts",
}
_SCHEMAS = {
    name: records.Schema(name, _VERSION, description, _FIELDS)
    for name, description in {
        "image_chat": "Styled dialogues about photos, in the layout of Image-Chat.",
        "personality_captions": "Personality-Captions, as dialogues of one turn.",
        "igc": "The response task of Image-Grounded Conversations.",
    }.items()
}


def read_dialogue_file(path: storage.PathLike) -> Iterator[Dialogue]:
    """Streams one file's dialogues. Raises UserError on reaching the first error."""
    return (dialogue for _, dialogue in parse_file(Path(path), refuse))


class DialogueFolder:
    """The dialogues in a folder, or the built-in ones if `source` is "synthetic".

    `images` names a folder of photos, to be searched in place of the usual ones.
    """

    def __init__(self, source: str, images: str = "") -> None:
        self.source = source
        self.path = synthetic.folder() if source == "synthetic" else existing_folder(source)
        usual = [self.path / name for name in ("yfcc_images", "images", "")]
        usual.append(self.path.resolve().parent / "yfcc_images")
        self._photo_folders = [existing_folder(images)] if images else usual
        self._files: dict[str, list[Path]] = {}
        for path in sorted(self.path.iterdir()):
            if (match := SPLIT_FILE.fullmatch(path.name)) and not path.is_dir():
                split = (match[1] or match[2]).lower()
                self._files.setdefault("valid" if split == "val" else split, []).append(path)
        self.splits = tuple(split for split in SPLITS if split in self._files)
        chat_files.refuse_any(self._files[self.splits[0]][0] if self.splits else self.path)
        if not self.splits:
            below = {p.parent.name for p in self.path.glob("*/*") if SPLIT_FILE.fullmatch(p.name)}
            hint = f", such as {', '.join(sorted(below)[:3])}" if below else ""
            raise UserError(
                f"{self.path} holds no dialogues. Name the files train, valid or test, ending "
                f".json or .jsonl (perhaps with .gz), or give the folder that holds them{hint}."
            )

    def file(self, split: str) -> Path:
        if split not in self._files:
            raise UserError(
                f"{self.path} has no {split} split. Add {split}.json, "
                f"or use one of those present: {', '.join(self.splits)}."
            )
        first, *others = self._files[split]
        # ParlAI's users copy val.json to valid.json, since it asks for both.
        if other := next((path for path in others if digest(path) != digest(first)), None):
            raise UserError(f"{first} and {other.name} are both the {split} split. Remove one.")
        return first

    def fingerprint(self, split: str) -> str:
        """Returns a digest of the split's content."""
        path = self.file(split)
        # Unfinished runs hold this digest, so it does not follow `_VERSION`.
        return storage.digest(1, text_files.format_suffix(path), digest(path))

    def prepare(self, split: str) -> Path:
        """Returns the folder of the split's TFDS data set, and writes it if need be."""
        path = self.file(split)

        def generate() -> Iterator[records.Record]:
            parsed = checked(lambda report: parse_file(path, report), self.source)
            return (_to_record(dialogue) for _, dialogue in parsed)

        schema = _SCHEMAS[format_name(path)]
        return records.prepare(schema, split, self.fingerprint(split), generate)

    def read(self, split: str) -> Iterator[Dialogue]:
        """Yields the split's dialogues in file order. Any error is raised before the first."""
        return map(_from_record, records.read(self.prepare(split)))

    def listed_styles(self, report: Report = refuse) -> tuple[str, ...]:
        """Returns the names in personalities.json or personalities.txt, if there is one."""
        paths = (self.path / name for name in style_lists.FILES)
        return next((style_lists.read_styles(path, report) for path in paths if path.exists()), ())

    def find_photos(self, photos: Sequence[str], split: str = "") -> list[Path | None]:
        """Returns each photo's file, or None. A split never reads another split's folder."""
        own = photo_files.of_split(self._photo_folders, split)
        folders = [*own, *self._photo_folders] if split else [*self._photo_folders, *own]
        return photo_files.find_photos(photos, folders)


def _to_record(dialogue: Dialogue) -> records.Record:
    fields = {field.name: getattr(dialogue, field.name) for field in dataclasses.fields(dialogue)}
    return fields | {
        "candidates": list(itertools.chain.from_iterable(dialogue.candidates)),
        "candidate_counts": [len(texts) for texts in dialogue.candidates],
    }


def _from_record(record: records.Record) -> Dialogue:
    flat = iter(record["candidates"])
    return Dialogue(
        photo=record["photo"],
        styles=tuple(record["styles"]),
        texts=tuple(record["texts"]),
        candidates=tuple(tuple(itertools.islice(flat, n)) for n in record["candidate_counts"]),
        references=tuple(record["references"]),
        first_target=record["first_target"],
        reference_candidates=tuple(record["reference_candidates"]),
    )
