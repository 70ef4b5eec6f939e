"""What a reply is for: a kind of photo, or a kind of remark to answer.

A photo matches "a zebra" far more surely than it matches a joke about one.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from imagechat_jax.core import storage
from imagechat_jax.errors import UserError
from imagechat_jax.systems.retrieval import photo_text
from imagechat_jax.training.dialogue_task import DialogueTask, Turns

# Factors on the cosines, set by reading the starter's replies about COCO's valid photos.
_WEIGHTS = {"photo_weight": 450.0, "remark_weight": 25.0}
_KINDS = ("photos", "remarks")
_MOST_EXAMPLES = 100


class Subjects(NamedTuple):
    """Subjects, each with examples of a kind as weighted unit vectors, or zeros."""

    names: tuple[str, ...]
    photo_examples: np.ndarray  # float32 [subjects, examples, D], from SigLIP's text tower.
    remark_examples: np.ndarray  # The same, from the sentence encoder.

    @classmethod
    def read(cls, path: Path, task: DialogueTask) -> Self:
        """Encodes a JSON file of `photos` and `remarks`, each a list of examples by subject."""
        described: dict[str, Any] = {**_WEIGHTS, "photos": {}, "remarks": {}, **_checked(path)}
        photos, remarks = (described[kind] for kind in _KINDS)
        if (photos and not _has_frozen_siglip(task)) or (
            remarks and "sentences" not in task.config
        ):
            raise UserError(
                f"This model cannot match the subjects in {path}: photos need a frozen SigLIP, and "
                "remarks a sentence encoder. Use a starter, or a model from retrieval:best."
            )
        seen, heard = {}, {}
        if photos:
            assert task.backbone and task.backbone.text_tower
            tower = task.backbone.text_tower
            for name, texts in photos.items():
                vectors = tower.encode([f"a photo of {text}." for text in texts])
                seen[name] = described["photo_weight"] * vectors
        for name, texts in remarks.items():
            heard[name] = described["remark_weight"] * task.sentences.encoder.encode(texts)
        names = tuple(photos | remarks)
        return cls(names, _stacked(names, seen), _stacked(names, heard))

    def updated(self, other: "Subjects") -> "Subjects":
        """Returns these subjects and the other's, which win where both have a name."""
        names = tuple(dict.fromkeys(self.names + other.names))
        kinds = (
            dict(zip(self.names + other.names, [*mine, *theirs], strict=True))
            for mine, theirs in zip(self[1:], other[1:], strict=True)
        )
        return Subjects(names, *(_stacked(names, examples) for examples in kinds))

    def matches(self, task: DialogueTask, turns: Turns) -> np.ndarray:
        """Returns [N, subjects]: how well the nearest examples match photo and last remark."""
        corpus = turns.corpus
        matches = np.zeros((len(corpus), len(self.names)), np.float32)
        if self.photo_examples.size and _has_frozen_siglip(task):
            matches += _nearest(self.photo_examples, photo_text.unit_photos(task, turns))
        rows = np.flatnonzero(corpus.history[:, -1] >= 0)
        if self.remark_examples.size and len(rows):
            said = [corpus.texts[n] for n in corpus.history[rows, -1]]
            matches[rows] += _nearest(self.remark_examples, task.sentences.encoder.encode(said))
        return matches


def _has_frozen_siglip(task: DialogueTask) -> bool:
    is_siglip = task.backbone is not None and task.backbone.text_tower is not None
    return is_siglip and task.config.backbone.tuning == "frozen"


def _nearest(examples: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.array([(examples @ vector).max(axis=1) for vector in vectors])


def _stacked(names: tuple[str, ...], examples: Mapping[str, np.ndarray]) -> np.ndarray:
    """Repeats each subject's examples up to the most that any has. One with none gets zeros."""
    shape = np.max([(0, 0), *(vectors.shape for vectors in examples.values())], axis=0)
    return np.array([np.resize(examples.get(name, []), shape) for name in names], np.float32)


def _checked(path: Path) -> dict[str, Any]:
    described = storage.read_json(path)
    if not isinstance(described, dict) or not any(described.get(kind) for kind in _KINDS):
        raise UserError(f'{path} has no subjects. Write {{"photos": {{"dog": ["a puppy"]}}}}.')
    for key, value in described.items():
        if key in _WEIGHTS:
            if type(value) not in (int, float) or not 0 <= value <= 1e9:
                raise UserError(f'{path}: "{key}" is {value!r}. Make it a number, 0 or more.')
        elif key not in _KINDS:
            known = ", ".join([*_KINDS, *_WEIGHTS])
            raise UserError(f'{path}: there is no field "{key}". The fields are {known}.')
        elif not isinstance(value, dict):
            raise UserError(f'{path}: make "{key}" an object, with a list for each subject.')
        else:
            for name, texts in value.items():
                is_list = isinstance(texts, list) and 0 < len(texts) <= _MOST_EXAMPLES
                if not (name and is_list and all(isinstance(x, str) and x for x in texts)):
                    raise UserError(
                        f'{path}: give the subject "{name}" a name and a list of 1 to '
                        f"{_MOST_EXAMPLES} texts."
                    )
    return described
