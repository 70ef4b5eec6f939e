"""Files of chats: finding them by content, reading them through TFDS, and finding their photos."""

import collections
import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from imagechat_jax.core import storage
from imagechat_jax.data import chat_formats, chat_messages, photo_files, records
from imagechat_jax.data.chat_records import Chat, Photo, Turn
from imagechat_jax.data.problems import Problem, Report, checked
from imagechat_jax.data.source_files import digest
from imagechat_jax.errors import UserError

_SCHEMA = records.Schema("chats", 1, "Conversations about photos, each as JSON.", {"chat": "text"})
DEPTH = 3  # Of the folders that are searched, counting the top one.
# Hugging Face's words. A name with several is held out, so that it is never trained on.
_SPLIT_WORDS = {
    "test": {"test", "testing", "eval", "evaluation"},
    "valid": {"val", "valid", "validation", "dev"},
    "train": {"train", "training"},
}
_EMBEDDED = "embedded:"
_COCO_NAME = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d{12})\.jpg|(\d+)")
_COCO_SET = re.compile(r"(?:train|val|test)201[457]")


@dataclasses.dataclass(frozen=True)
class ChatFile:
    path: Path
    kind: str
    split: str
    top: Path  # The data folder.
    images: Path | None = None

    def parse(self, report: Report) -> Iterator[Chat]:
        """Yields each sound chat, and reports all the rest."""
        is_silent = True

        def note(problem: Problem) -> None:
            nonlocal is_silent
            is_silent = is_silent and problem.severity != "error"
            last.append(problem.message)
            report(problem)

        last: collections.deque[str] = collections.deque(maxlen=1)
        for chat in chat_formats.READERS[self.kind](self.path, self.split, note):
            is_silent = False
            yield chat
        if is_silent:
            cause = "".join(f" ({message.removesuffix('. Not used.')})" for message in last)
            report(Problem(self.path, "", f"It holds no usable record{cause}. Mend or remove it."))

    def fingerprint(self) -> str:
        return storage.digest(_SCHEMA.version, self.kind, digest(self.path))

    def read(self) -> Iterator[Chat]:
        """Yields the chats in file order. Any error is raised before the first."""

        def generate() -> Iterator[records.Record]:
            chats = checked(self.parse, str(self.path))
            return ({"chat": json.dumps(vars(chat))} for chat in chats)

        for record in records.read(
            records.prepare(_SCHEMA, self.split, self.fingerprint(), generate)
        ):
            yield with_photos_saved(_from_json(record["chat"]))

    def find_photos(self, names: Sequence[str], split: str) -> list[Path | None]:
        """Returns each photo's file, or None. Only COCO's numbers reach other splits' folders."""
        around = (folder for folder in self.path.parents if folder.is_relative_to(self.top))
        tops = [self.images] if self.images else [f / n for f in around for n in ("", "images")]
        folders = [*photo_files.of_split(tops, split), *tops]
        if chat_formats.METADATA.fullmatch(self.path.name) and not self.images:
            folders = [self.path.parent]
        found = dict(zip(names, photo_files.find_photos(names, folders), strict=True))
        lacking = (name for name in names if not found[name])
        numbers = {name: m[1] or m[2] for name in lacking if (m := _COCO_NAME.fullmatch(name))}
        sets = [f for f in photo_files.of_split(tops, "") if _COCO_SET.fullmatch(f.name)]
        paths = photo_files.find_photos(list(numbers.values()), [*folders, *sets], split)
        found.update(zip(numbers, paths, strict=True))
        return [_saved(name) if name.startswith(_EMBEDDED) else found[name] for name in names]


def find(path: Path, images: Path | None = None, depth: int = DEPTH) -> list[ChatFile]:
    """Returns the files of chats in and below a folder, or the one file that `path` is.

    A file's split is in its name, or else its folder's, or else is train.
    """
    top = path if path.is_dir() else path.parent
    found, unknown = [], []
    for file in _files_below(top, depth) if path.is_dir() else [path]:
        names = [*reversed(file.relative_to(top).parts), top.name if _is_split(top.name) else ""]
        split = next(filter(None, map(_split_in, names)), "train")
        kind = chat_formats.kind_of(file)
        if kind and (kind != "dialogue" or file == path):
            found.append(ChatFile(file, kind, split, top, images))
        elif file.parent == top and _is_split(file.name.partition(".")[0]):
            unknown.append((file, kind, split))
    # Beside train.jsonl, a valid.jsonl that is empty or broken must not go unnoticed.
    if like := next((f for f in found if _is_split(f.path.name.partition(".")[0])), None):
        found += [ChatFile(f, kind or like.kind, split, top, images) for f, kind, split in unknown]
    return found


def of_split(files: Sequence[ChatFile], split: str) -> list[ChatFile]:
    """Returns a split's files. Of copies side by side, such as val.json and valid.json, one."""
    own = [file for file in files if file.split == split]
    return list({(file.path.parent, file.fingerprint()): file for file in own}.values())


def refuse_any(path: Path) -> None:
    """Raises if a folder or file that another model is given holds chats."""
    if found := [file for file in find(path) if file.kind != "dialogue"]:
        raise UserError(
            f"{found[0].path} is in a format that only a vision-language model reads. Train "
            "with --config=vlm:small, or use a model of that kind."
        )


def with_photos_saved(chat: Chat) -> Chat:
    """Returns the chat with each embedded photo as a file in the cache."""
    photos = []
    for photo in chat.photos:
        if (content := chat_messages.embedded(photo.name)) is not None:
            photo = Photo(_EMBEDDED + hashlib.sha256(content).hexdigest()[:32])
            if not _saved(photo.name):
                with storage.atomic(_cached(photo.name)) as scratch:
                    scratch.write_bytes(content)
        photos.append(photo)
    return dataclasses.replace(chat, photos=tuple(photos))


def _cached(name: str) -> Path:
    return storage.cache_dir("embedded_photos") / name[len(_EMBEDDED) :].replace("/", "")


def _saved(name: str) -> Path | None:
    return path if (path := _cached(name)).is_file() else None


def _from_json(text: str) -> Chat:
    stored = json.loads(text)
    stored |= {name: tuple(value) for name, value in stored.items() if isinstance(value, list)}
    stored["photos"] = tuple(Photo(*photo) for photo in stored["photos"])
    stored["turns"] = tuple(Turn(role, tuple(parts)) for role, parts in stored["turns"])
    return Chat(**stored)


def _files_below(top: Path, depth: int) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top, followlinks=True):
        is_last = len(Path(folder).relative_to(top).parts) + 1 == depth
        subfolders[:] = [] if is_last else sorted(s for s in subfolders if s[0] != ".")
        for name in sorted(names):
            is_json = name.lower().removesuffix(".gz").endswith((".json", ".jsonl"))
            if name[0] != "." and (is_json or chat_formats.METADATA.fullmatch(name)):
                yield Path(folder, name)


def _split_in(name: str) -> str:
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    return next((split for split, own in _SPLIT_WORDS.items() if own & words), "")


def _is_split(name: str) -> bool:
    return any(name.lower() in words for words in _SPLIT_WORDS.values())
