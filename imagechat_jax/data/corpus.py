"""One split's dialogues as cached arrays, with a row for each turn to be predicted."""

import dataclasses
import itertools
import operator
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from imagechat_jax.core import caches, storage
from imagechat_jax.data.dialogues import Dialogue, DialogueFolder
from imagechat_jax.errors import UserError

_KEY_VERSION = 1  # Runs store the key, and resume only under the same one.
_LAYOUT = 3  # Of the cached files.
_LISTS = ("texts", "styles", "photos")
_RAGGED = ("candidates", "references", "reference_candidates")


@dataclasses.dataclass(frozen=True, eq=False)
class Ragged:
    """Rows of ints of different lengths."""

    values: np.ndarray  # int32
    spans: np.ndarray  # [N, 2]: where each row starts and stops in `values`.

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> Self:
        ends = np.cumsum([0, *map(len, rows)])
        values = np.fromiter(itertools.chain.from_iterable(rows), np.int32, ends[-1])
        return cls(values, np.column_stack([ends[:-1], ends[1:]]))

    def row(self, number: int) -> np.ndarray:
        return self.values[slice(*self.spans[number])]

    def __getitem__(self, rows: np.ndarray) -> Self:
        """Selects rows as NumPy does, and shares the values."""
        return dataclasses.replace(self, spans=self.spans[rows])


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    """Distinct texts, styles and photos, and int arrays that point into them (-1 for none)."""

    key: str  # Empty for a corpus that is not worth caching.
    texts: Sequence[str]
    styles: Sequence[str]
    photos: Sequence[str]
    reply: np.ndarray  # [N]
    history: np.ndarray  # [N, history turns], the latest turn last.
    style: np.ndarray  # [N]
    photo: np.ndarray  # [N]
    dialogue: np.ndarray  # [N]
    turn: np.ndarray  # [N], counted from 1.
    candidates: Ragged  # A row is empty if the file gives none.
    references: Ragged  # Besides the reply itself.
    reference_candidates: Ragged  # A longer list, in which the references are right too.

    def __len__(self) -> int:
        return len(self.reply)

    @property
    def group(self) -> np.ndarray:
        """The same number for turns about one photo, or of one dialogue that has none."""
        return np.where(self.photo >= 0, self.photo, len(self.photos) + self.dialogue)

    def replies(self) -> list[str]:
        return [self.texts[n] for n in self.reply]

    def take(self, rows: np.ndarray) -> "Corpus":
        return dataclasses.replace(self, **{name: getattr(self, name)[rows] for name in _ARRAYS})

    def shuffled(self, column: str) -> "Corpus":
        """Returns it with the photos, styles or histories permuted within each turn."""
        order = np.arange(len(self))
        random = np.random.RandomState(0)
        for turn in np.unique(self.turn):
            order[self.turn == turn] = random.permutation(order[self.turn == turn])
        return dataclasses.replace(self, **{column: getattr(self, column)[order]})


_ARRAYS = tuple(f.name for f in dataclasses.fields(Corpus) if f.name not in ("key", *_LISTS))
_DENSE = tuple(name for name in _ARRAYS if name not in _RAGGED)
_FILES = (*_DENSE, *(f"{name}.{part}" for name in _RAGGED for part in ("values", "spans")))


def from_dialogues(dialogues: Iterable[Dialogue], history_turns: int) -> Corpus:
    tables: dict[str, dict[str, int]] = {name: {} for name in _LISTS}

    def number(table: str, value: str) -> int:
        return tables[table].setdefault(value, len(tables[table]))

    def numbers(texts: Iterable[str]) -> list[int]:
        return [number("texts", text) for text in texts]

    columns: dict[str, list] = {name: [] for name in _ARRAYS}
    for index, dialogue in enumerate(dialogues):
        said = [-1] * history_turns + numbers(dialogue.texts)
        for turn in range(dialogue.first_target, len(dialogue.texts)):
            style, is_last = dialogue.styles[turn], turn == len(dialogue.texts) - 1
            row = {
                "reply": said[history_turns + turn],
                "history": said[turn : turn + history_turns],
                "style": number("styles", style) if style else -1,
                "photo": number("photos", dialogue.photo) if dialogue.photo else -1,
                "dialogue": index,
                "turn": turn + 1,
                "candidates": numbers(dialogue.candidates[turn]) if dialogue.candidates else (),
                "references": numbers(dialogue.references) if is_last else (),
                "reference_candidates": numbers(dialogue.reference_candidates) if is_last else (),
            }
            for name, value in row.items():
                columns[name].append(value)
    arrays: dict[str, Any] = {name: Ragged.of(columns.pop(name)) for name in _RAGGED}
    arrays |= {name: np.array(values, np.int32) for name, values in columns.items()}
    texts, styles, photos = (list(tables[name]) for name in _LISTS)
    return Corpus("", texts, styles, photos, **arrays)


def load(folder: DialogueFolder, split: str, history_turns: int) -> Corpus:
    key = storage.digest(_KEY_VERSION, folder.fingerprint(split), history_turns)

    def write(path: Path) -> None:
        corpus = from_dialogues(folder.read(split), history_turns)
        if not len(corpus):
            raise UserError(f"The {split} split holds no dialogue. Add some, or remove its file.")
        lists = {name: getattr(corpus, name) for name in _LISTS}
        storage.write_json(path / "lists.json", lists, indent=None)
        for name in _FILES:
            np.save(path / f"{name}.npy", operator.attrgetter(name)(corpus))

    path = caches.folder(storage.cache_dir("corpora") / storage.digest(key, _LAYOUT), write)
    arrays = {name: np.load(path / f"{name}.npy") for name in _FILES}
    for name in _RAGGED:
        arrays[name] = Ragged(arrays.pop(f"{name}.values"), arrays.pop(f"{name}.spans"))
    return Corpus(key, **storage.read_json(path / "lists.json"), **arrays)
