"""The photos of the conversation table, each with all that is asked about it.

Every choice follows from the photo's name alone, so a larger sample holds a smaller one.
"""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from imagechat_jax.core import storage
from imagechat_jax.data import photo_files, problems
from imagechat_jax.data.annotations import fields
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.chat_records import Photo
from imagechat_jax.data.csv_records import read_records
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import boxes, objects

_QUESTIONS = 2
_LESSER_AREA = (0.02, 0.4)  # Shares of the photo: plain to see, and not hit by any frame.

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class Case:
    """One photo.

    Attributes:
      questions: Pairs of a question and its answer.
      things: Each class's boxes [count, 4], with the class of the largest box first.
      lesser: The largest class after the first that is of moderate size and no person, or "".
      earlier: Another photo that shows the lesser class.
      pope: Pairs of a question and "yes" or "no".
      phrases: Pairs of a phrase and its boxes, in pixels.
    """

    photo: Photo
    questions: Sequence[tuple[str, str]] = ()
    things: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    lesser: str = ""
    earlier: Photo | None = None
    pope: Sequence[tuple[str, str]] = ()
    phrases: Sequence[tuple[str, np.ndarray]] = ()


def seeded(items: Iterable[_T], *seed: str) -> list[_T]:
    """Returns the items in an order that adding or removing others does not change."""
    return sorted(items, key=lambda item: storage.digest(seed, item))


class Annotations:
    """A split's boxes and VQA questions."""

    def __init__(self, folder: AnnotatedFolder, split: str) -> None:
        self._folder, self._split = folder, split
        self._things = {r["photo"]: _things(r) for r in folder.read(["boxes"], split)}
        self._questions = collections.defaultdict(list)
        for record in folder.read(["vqa"], split):
            if record["answer"]:
                self._questions[record["photo"]].append((record["text"], record["answer"]))
        self.classes = frozenset(name for found in self._things.values() for name in found)
        names = seeded(self._things.keys() | self._questions.keys())
        # Photos with both come first, since one encoding of them serves every row.
        names.sort(key=lambda name: (name not in self._things, name not in self._questions))
        found = zip(names, folder.find_photos(names, split), strict=True)
        self._paths = {name: path for name, path in found if path}
        self.missing = len(names) - len(self._paths)

    def cases(self, limit: int) -> list[Case]:
        return list(map(self._case, _sound(self._paths, limit)))

    def pope(self, file: Path, limit: int) -> list[Case]:
        def question(record: Any) -> tuple[str, tuple[str, str]]:
            if (label := fields.text(record, "label").lower()) not in ("yes", "no"):
                raise problems.RecordError(f'"label" is {label!r:.60}. Make it yes or no.')
            return fields.photo(record, "image"), (fields.filled(record, "text"), label)

        found = self._listed(file, ("image", "text", "label"), question, limit)
        return [Case(photo, pope=questions) for photo, questions in found]

    def phrases(self, file: Path, limit: int) -> list[Case]:
        def phrase(record: Any) -> tuple[str, tuple[str, np.ndarray]]:
            corners = _corners(fields.field(record, "box", "boxes"))
            photo = fields.photo(record, "photo", "image_id")
            return photo, (fields.filled(record, "phrase"), corners)

        found = self._listed(file, ("photo", "phrase", "box"), phrase, limit)
        return [Case(photo, phrases=phrases) for photo, phrases in found]

    def _case(self, photo: Photo) -> Case:
        things, (least, most) = self._things.get(photo.name, {}), _LESSER_AREA
        small = [n for n in list(things)[1:] if least <= boxes.area(things[n]).max() <= most]
        lesser = next((n for n in small if n != objects.PERSON), "")
        others = [name for name in self._showing.get(lesser, ()) if name != photo.name]
        earlier = _sound({name: self._paths[name] for name in seeded(others, photo.name)}, 1)
        questions = seeded(self._questions.get(photo.name, ()), photo.name)[:_QUESTIONS]
        return Case(photo, questions, things, lesser, next(iter(earlier), None))

    @functools.cached_property
    def _showing(self) -> dict[str, list[str]]:
        """For each class, a few photos in which it is plain to see."""
        found: dict[str, list[str]] = collections.defaultdict(list)
        for photo in self._paths:
            for name, own in self._things.get(photo, {}).items():
                if len(found[name]) < 20 and boxes.area(own).max() >= _LESSER_AREA[0]:
                    found[name].append(photo)
        return found

    def _listed(
        self, file: Path, columns: Sequence[str], convert: Callable[[Any], Any], limit: int
    ) -> Iterator[tuple[Photo, list]]:
        """Yields a file's photos with their items. They lie with the data's, or beside the file."""
        items = collections.defaultdict(list)
        rows = read_records(file, columns, problems.refuse_or_warn)
        for photo, item in fields.converted(rows, file, problems.refuse_or_warn, convert):
            items[photo].append(item)
        names = seeded(items)
        beside = photo_files.find_photos(names, [file.parent / "images", file.parent], self._split)
        found = zip(names, self._folder.find_photos(names, self._split), beside, strict=True)
        paths = {name: path for name, ours, theirs in found if (path := theirs or ours)}
        if not paths:
            raise UserError(f"No photo that {file} names is beside it or in the data. Add them.")
        self.missing += len(names) - len(paths)
        return ((photo, items[photo.name]) for photo in _sound(paths, limit))


def _things(record: Mapping[str, Any]) -> dict[str, np.ndarray]:
    corners = np.reshape(record["corners"], (-1, 4))
    names = np.array([objects.usual_name(name) for name in record["names"]])
    largest_first = names[np.argsort(-boxes.area(corners), kind="stable")].tolist()
    return {name: corners[names == name] for name in largest_first}


def _corners(value: Any) -> np.ndarray:
    try:
        corners = np.atleast_2d(np.array(value, float))
        if corners.shape[1:] == (4,) and (corners[:, 2:] > corners[:, :2]).all():
            return corners
    except (TypeError, ValueError):
        pass
    raise problems.RecordError(
        f'"box" is {value!r:.60}. Make it [x0, y0, x1, y1] in pixels, or a list of such boxes.'
    )


def _sound(paths: Mapping[str, Path], limit: int) -> list[Photo]:
    """Returns the first photos that can be decoded, reading no more files than it must."""
    names, found = list(paths), list[Photo]()
    while names and (lacking := (limit or len(paths)) - len(found)):
        some, names = names[:lacking], names[lacking:]
        digests = photo_files.sound_digests([paths[name] for name in some])
        found += [Photo(n, paths[n], d) for n, d in zip(some, digests, strict=True) if d]
    return found
