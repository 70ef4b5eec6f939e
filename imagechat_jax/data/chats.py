"""Any data folder, or one file, as conversations about photos."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from imagechat_jax.core import storage
from imagechat_jax.data import chat_files, chat_formats, photo_files
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.annotations.validation import NAMING
from imagechat_jax.data.chat_files import ChatFile
from imagechat_jax.data.chat_records import Chat, Photo, Turn, exchange, from_dialogue
from imagechat_jax.data.dialogues import SPLITS, DialogueFolder
from imagechat_jax.data.source_files import existing_folder
from imagechat_jax.errors import UserError

__all__ = ["KINDS", "Chat", "ChatFolder", "ChatSplit", "Photo", "Turn", "load"]

_ANNOTATIONS = ("vqa", "okvqa", "vqg", "captions")
KINDS = ("messages", "dialogue", "visdial", "aokvqa", *_ANNOTATIONS)
_FORMATS = (
    'A vision-language model also reads JSON with "messages" or "conversations", Visual Dialog, '
    "A-OKVQA, and photos with a metadata.jsonl or metadata.csv."
)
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
    """The chats in a folder or one file. `images` names the photos' folder, if it is elsewhere.

    Attributes:
        dialogues, annotated: The folder as the other models read it, if they can.
        files: Those found by content. Beside dialogues or annotations, only the top folder's.
    """

    def __init__(self, source: str, images: str = "") -> None:
        self.source = source
        self.dialogues: DialogueFolder | None = None
        self.annotated: AnnotatedFolder | None = None
        self.files: list[ChatFile] = []
        photos = existing_folder(images) if images else None
        if (path := storage.user_path(source).absolute()).is_file() and source != "synthetic":
            self.files = chat_files.find(path, photos)
            if not self.files:
                raise UserError(
                    f"{path} holds no chats. {_FORMATS} For VQA or COCO, give the folder."
                )
        else:
            self._search(source, images, photos)
        self._parts = {split: list(self._parts_of(split)) for split in SPLITS}
        self.splits = tuple(split for split in SPLITS if self._parts[split])

    def _search(self, source: str, images: str, photos: Path | None) -> None:
        annotated, fault = AnnotatedFolder(source, images), ""
        # A name such as captions_train.json does not make a file of messages COCO's.
        annotated.sources = [s for s in annotated.sources if not _holds_chats(s.files[0])]
        self.annotated = annotated if annotated.sources else None
        try:
            self.dialogues = DialogueFolder(source, images)
        except UserError as error:
            fault = f"{error} {NAMING}" if annotated.unread else str(error)
        depth = 1 if self.dialogues or self.annotated else chat_files.DEPTH
        self.files = chat_files.find(annotated.path, photos, depth)
        if not (self.files or self.dialogues or self.annotated):
            raise UserError(f"{fault} {_FORMATS}")

    def _parts_of(self, split: str) -> Iterator[_Part]:
        if (dialogues := self.dialogues) and split in dialogues.splits:
            key = functools.partial(dialogues.fingerprint, split)
            read = functools.partial(_dialogues, dialogues, split)
            yield _Part("dialogue", key, read, dialogues.find_photos)
        if annotated := self.annotated:
            held = {source.kind for source in annotated.sources if source.split == split}
            for kind in sorted(held.intersection(_ANNOTATIONS)):
                key = functools.partial(_annotations_key, annotated, kind, split)
                read = functools.partial(_annotations, annotated, kind, split)
                yield _Part(kind, key, read, annotated.find_photos)
        for file in chat_files.of_split(self.files, split):
            yield _Part(file.kind, file.fingerprint, file.read, file.find_photos)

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
        if self.files and (self.dialogues or self.annotated) and not kinds:
            other = "dialogues" if self.dialogues else "annotations"
            raise UserError(
                f"{self.source} holds both {self.files[0].path.name} and {other}. To read that "
                f"file, give its path as the source. To read the {other}, move it out."
            )
        parts = [p for p in self._parts.get(split, ()) if not kinds or p.kind in kinds]
        if not parts:
            held = "; ".join(f"{s} ({', '.join(self.kinds(s))})" for s in self.splits) or "none"
            raise UserError(
                f"{self.source} has no {' or '.join(kinds) or 'records'} in a {split} split. "
                f"Add them, or use what it has: {held}."
            )
        return parts


def _holds_chats(path: Path) -> bool:
    return chat_formats.kind_of(path) not in ("", "dialogue")


def _dialogues(folder: DialogueFolder, split: str) -> Iterator[Chat]:
    return (chat for dialogue in folder.read(split) for chat in from_dialogue(dialogue))


def _annotations_key(folder: AnnotatedFolder, kind: str, split: str) -> str:
    return storage.digest([source.fingerprint() for source in folder.of([kind], split)])


def _annotations(folder: AnnotatedFolder, kind: str, split: str) -> Iterator[Chat]:
    for record in folder.read([kind], split):
        if "answers" in record:
            chat = exchange(kind, record["photo"], record["text"], record["answer"])
            yield dataclasses.replace(
                chat, references=tuple(record["answers"]), id=record["question_id"]
            )
        else:
            yield exchange(kind, record["photo"], "", record["text"])
