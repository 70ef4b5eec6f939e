"""The index: encoded replies, stored in the model folder as one file."""

import dataclasses
import functools
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from safetensors import numpy as safetensors_numpy

from imagechat_jax.core import manifest, storage
from imagechat_jax.data.replies import ANY_TURN, Candidate
from imagechat_jax.errors import UserError
from imagechat_jax.systems.retrieval.bonuses import Bonuses
from imagechat_jax.systems.retrieval.quantised import QuantisedVectors
from imagechat_jax.systems.retrieval.subjects import Subjects
from imagechat_jax.training.dialogue_task import DialogueTask

_FORMAT, _VERSION = "imagechat index", 2
_EXAMPLES = ("photo_examples", "remark_examples")
_LARGE = 2**25  # Numbers in an index. Below this, one exact pass takes a few milliseconds.
_SHORTLIST, _MOST_LISTED = 1024, 16_384  # Ties can make a list longer than is worth copying.


@dataclasses.dataclass(frozen=True, eq=False)
class Index:
    replies: Sequence[Candidate]
    vectors: np.ndarray  # float32 [len(replies), D]
    model_checksum: str
    style_bonus: float = 0.0  # Added to the score of a reply written in the style asked for.
    subjects: Subjects | None = None

    def bonuses(self, task: DialogueTask) -> Bonuses | None:
        if not (self.style_bonus or self.subjects):
            return None
        return Bonuses(self.replies, task.styles, self.style_bonus, self.subjects)

    def search(self, context: np.ndarray, turn: int, bonus: Any = 0.0) -> Iterator[int]:
        """Yields all replies' places, best first: those fit for this turn, then the rest."""
        fits = self._fit_to_open if turn == 1 else self._fit_to_follow
        leaders = self._leaders(context, fits, bonus) if self.vectors.size >= _LARGE else []
        yield from leaders
        scores = self.vectors @ context
        scores += bonus
        scores[leaders] = -np.inf
        for pool in (fits, ~fits):
            yield from best_first(np.where(pool, scores, -np.inf))

    def _leaders(self, context: np.ndarray, fits: np.ndarray, bonus: Any) -> list[int]:
        """Returns as many of the best places, in order, as a pass over 8-bit vectors can prove."""
        places, bound = self._quantised.shortlist(context, fits, bonus, _SHORTLIST)
        if len(places) > _MOST_LISTED:
            return []
        scores = self.vectors[places] @ context
        scores += np.broadcast_to(bonus, fits.shape)[places]
        is_sure = scores > bound
        return places[is_sure][np.argsort(-scores[is_sure], kind="stable")].tolist()

    @functools.cached_property
    def _quantised(self) -> QuantisedVectors:
        return QuantisedVectors(self.vectors)

    @functools.cached_property
    def _fit_to_open(self) -> np.ndarray:
        return np.array([reply.turn in (ANY_TURN, 1) for reply in self.replies], bool)

    @functools.cached_property
    def _fit_to_follow(self) -> np.ndarray:
        """Any later turn can follow any other."""
        return np.array([reply.turn != 1 for reply in self.replies], bool)

    def save(self, folder: Path, quantised: bool = False) -> None:
        storage.write_bytes(folder / manifest.INDEX, self.to_bytes(quantised))

    def to_bytes(self, quantised: bool = False) -> bytes:
        """`quantised` stores a byte for each number, with a scale for each column."""
        vectors = np.ascontiguousarray(self.vectors)
        arrays = {"vectors": vectors}
        if quantised:
            scales = np.abs(vectors).max(axis=0) / 127 + np.float32(1e-12)
            arrays = {"vectors": np.round(vectors / scales).astype(np.int8), "scales": scales}
        if self.subjects:
            arrays |= {name: getattr(self.subjects, name) for name in _EXAMPLES}
        header = {
            "format": _FORMAT,
            "format_version": _VERSION,
            "model_checksum": self.model_checksum,
            "style_bonus": self.style_bonus,
            "subjects": self.subjects.names if self.subjects else (),
            "replies": self.replies,
        }
        # As a tensor, since safetensors limits its own metadata to 100 MB.
        arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        arrays["crc"] = _crc(arrays)
        return safetensors_numpy.save(arrays)

    @classmethod
    def load(cls, folder: Path, model_checksum: str, name: str = manifest.INDEX) -> "Index":
        path = folder / name
        remedy = f"Run `imagechat index --model={folder} --replies=FILE_OR_DATASET`."
        if not path.exists():
            raise UserError(f"{folder} has no replies to choose from. {remedy}")
        try:
            index = cls.from_arrays(safetensors_numpy.load_file(path), path)
        except UserError:
            raise
        except (safetensors.SafetensorError, LookupError, TypeError, ValueError):
            raise UserError(f"{path} is damaged. {remedy}") from None
        if index.model_checksum != model_checksum:
            raise UserError(f"{path} was made with other weights. {remedy}")
        return index

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], path: Path) -> "Index":
        header = json.loads(arrays["header"].tobytes())
        storage.check_format(header, _FORMAT, _VERSION, path)
        if "crc" in arrays and not np.array_equal(arrays.pop("crc"), _crc(arrays)):
            raise ValueError("The checksums differ.")
        vectors = arrays["vectors"] * arrays["scales"] if "scales" in arrays else arrays["vectors"]
        if "of_reply" in arrays:
            header |= _named_subjects(header["replies"], arrays["of_reply"])
        replies = [Candidate(*reply) for reply in header["replies"]]
        if vectors.shape[:-1] != (len(replies),):
            raise ValueError("The vectors are not the replies'.")
        names = tuple(header.get("subjects", ()))
        subjects = Subjects(names, *(arrays[name] for name in _EXAMPLES)) if names else None
        return cls(replies, vectors, header["model_checksum"], header["style_bonus"], subjects)


def _named_subjects(replies: list[list[Any]], numbers: np.ndarray) -> dict[str, Any]:
    """Version 1 numbered its subjects, which could only be the starter's."""
    described = storage.read_json(manifest.STARTERS / "subjects.json")
    names = [*described["photos"], *described["remarks"]]
    named = [[*reply, names[n]] for reply, n in zip(replies, numbers, strict=True)]
    return {"subjects": names, "replies": named}


def _crc(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    sums = [zlib.crc32(arrays[name].data, zlib.crc32(name.encode())) for name in sorted(arrays)]
    return np.array(sums, np.uint32)


def best_first(scores: np.ndarray, first: int = 64) -> Iterator[int]:
    """Yields the places of the finite scores in falling order, sorting no more than it must."""
    done, count = 0, first
    while done < len(scores):
        floor = np.partition(scores, -count)[-count] if count < len(scores) else -np.inf
        top = np.flatnonzero((scores >= floor) & np.isfinite(scores))
        yield from top[np.argsort(-scores[top], kind="stable")][done:].tolist()
        if floor == -np.inf:
            return
        done, count = len(top), count * 16
