"""Any data folder, or one file, as conversations about photos."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from imagechat_jax.core import storage
from imagechat_jax.data import photo_files
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.chat_records import Chat, Photo, Turn, exchange, from_dialogue
from imagechat_jax.data.dialogues import SPLITS, DialogueFolder
from imagechat_jax.errors import UserError

__all__ = ["KINDS", "Chat", "ChatFolder", "ChatSplit", "Photo", "Turn", "load"]

_ANNOTATIONS = ("vqa", "okvqa", "vqg", "captions")
KINDS = ("messages", "dialogue", "visdial", "aokvqa", *_ANNOTATIONS)
_VERSION = 1  # Raise it when the same files would give other chats.


class ChatSplit(NamedTuple):
    key: str  # A digest of the chats and of their photos' content.
    chats: list[Chat]


class _Part(NamedTuple):
    """A split's chats of one kind, from one file."""

    kind: str
    fingerprint: Callable[[], str]
    read: Callable[[], Iterable[Chat]]
    find_photos: Callable[[Sequence[str], str], list[Path | None]]


def load(
    source: str,
    split: str,
    images: str = "",
    kinds: Sequence[str] = (),
    missing_photos: str = "mask",
) -> ChatSplit:
    """Returns a split's chats of these kinds, or of all, with their photos' files."""
    return ChatFolder(source, images).read(split, kinds, missing_photos)


class ChatFolder:
    """The chats in a folder. `images` names a folder of photos, in place of the usual ones."""

    def __init__(self, source: str, images: str = "") -> None:
        self._parts: dict[str, list[_Part]] = {}
        self.source = source
        annotated = AnnotatedFolder(source, images)
        try:
            dialogues = DialogueFolder(source, images)
        except UserError:
            if not annotated.sources:
                raise
        else:
            for split in dialogues.splits:
                key = functools.partial(dialogues.fingerprint, split)
                read = functools.partial(_dialogues, dialogues, split)
                self._parts[split] = [_Part("dialogue", key, read, dialogues.find_photos)]
        for kind, split in sorted({(s.kind, s.split) for s in annotated.sources}):
            if kind in _ANNOTATIONS:
                key = functools.partial(_annotations_key, annotated, kind, split)
                read = functools.partial(_annotations, annotated, kind, split)
                part = _Part(kind, key, read, annotated.find_photos)
                self._parts.setdefault(split, []).append(part)
        self.splits = tuple(split for split in SPLITS if split in self._parts)

    def kinds(self, split: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.kind for part in self._parts.get(split, ())))

    def fingerprint(self, split: str, kinds: Sequence[str] = ()) -> str:
        """Returns a digest of the split's files, without reading its records or photos."""
        return storage.digest(_VERSION, [part.fingerprint() for part in self._of(split, kinds)])

    def read(
        self, split: str, kinds: Sequence[str] = (), missing_photos: str = "mask"
    ) -> ChatSplit:
        """Returns the chats in file order. A masked photo has no path. Any error is raised."""
        chats = []
        for part in self._of(split, kinds):
            found = list(part.read())
            names = list(dict.fromkeys(photo.name for chat in found for photo in chat.photos))
            paths = part.find_photos(names, split)
            digests = photo_files.sound_digests(paths)
            what = f"{split} photos of the {part.kind} in {self.source}"
            present, needed = list(map(bool, digests)), part.kind != "dialogue"
            stays = photo_files.kept(names, present, missing_photos, what, needed)
            photos = {
                name: Photo(name, path if digest else None, digest)
                for name, path, digest, is_kept in zip(names, paths, digests, stays, strict=True)
                if is_kept
            }
            chats += [
                dataclasses.replace(chat, photos=tuple(photos[p.name] for p in chat.photos))
                for chat in found
                if all(photo.name in photos for photo in chat.photos)
            ]
        if not chats:
            raise UserError(f"No {split} record in {self.source} has its photos. Add them.")
        contents = [[photo.digest for photo in chat.photos] for chat in chats]
        return ChatSplit(storage.digest(self.fingerprint(split, kinds), contents), chats)

    def _of(self, split: str, kinds: Sequence[str]) -> list[_Part]:
        if unknown := set(kinds) - set(KINDS):
            raise UserError(f"There is no {unknown.pop()!r} data. Use {', '.join(KINDS)}.")
        parts = [p for p in self._parts.get(split, ()) if not kinds or p.kind in kinds]
        if not parts:
            held = "; ".join(f"{s} ({', '.join(self.kinds(s))})" for s in self.splits) or "none"
            raise UserError(
                f"{self.source} has no {' or '.join(kinds) or 'records'} in a {split} split. "
                f"Add them, or use what it has: {held}."
            )
        return parts


def _dialogues(folder: DialogueFolder, split: str) -> Iterator[Chat]:
    return (chat for dialogue in folder.read(split) for chat in from_dialogue(dialogue))


def _annotations_key(folder: AnnotatedFolder, kind: str, split: str) -> str:
    return storage.digest([source.fingerprint() for source in folder.of([kind], split)])


def _annotations(folder: AnnotatedFolder, kind: str, split: str) -> Iterator[Chat]:
    for record in folder.read([kind], split):
        if "answers" in record:
            chat = exchange(kind, record["photo"], record["text"], record["answer"])
            yield dataclasses.replace(chat, references=tuple(record["answers"]))
        else:
            yield exchange(kind, record["photo"], "", record["text"])
