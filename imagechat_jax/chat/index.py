"""The index: encoded replies, stored in the model folder as one file."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import safetensors
from safetensors import numpy as safetensors_numpy

from imagechat_jax import storage
from imagechat_jax.data.replies import Candidate
from imagechat_jax.errors import UserError

FILE = "replies.index"

_FORMAT, _VERSION = "imagechat index", 1


@dataclasses.dataclass(frozen=True, eq=False)
class Index:
    replies: Sequence[Candidate]
    vectors: np.ndarray  # float32 [len(replies), D]
    model_checksum: str
    style_bonus: float = 0.0  # Added to the score of a reply written in the style asked for.

    def save(self, folder: Path, quantised: bool = False) -> None:
        """`quantised` stores a byte for each number, with a scale for each column."""
        arrays = {"vectors": np.ascontiguousarray(self.vectors)}
        if quantised:
            scales = np.abs(self.vectors).max(axis=0) / 127 + np.float32(1e-12)
            arrays = {"vectors": np.round(self.vectors / scales).astype(np.int8), "scales": scales}
        header = {
            "format": _FORMAT,
            "format_version": _VERSION,
            "model_checksum": self.model_checksum,
            "style_bonus": self.style_bonus,
            "replies": self.replies,
        }
        # As a tensor, since safetensors limits its own metadata to 100 MB.
        arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        with storage.atomic(folder / FILE) as scratch:
            scratch.write_bytes(safetensors_numpy.save(arrays))

    @classmethod
    def load(cls, folder: Path, model_checksum: str) -> "Index":
        path = folder / FILE
        remedy = f"Run `imagechat index --model={folder} --replies=FILE_OR_DATASET`."
        if not path.exists():
            raise UserError(f"{folder} has no replies to choose from. {remedy}")
        try:
            arrays = safetensors_numpy.load_file(path)
            header = json.loads(arrays["header"].tobytes())
        except (safetensors.SafetensorError, KeyError, ValueError):
            raise UserError(f"{path} is damaged. {remedy}") from None
        storage.check_format(header, _FORMAT, _VERSION, path)
        if header["model_checksum"] != model_checksum:
            raise UserError(f"{path} was made with other weights. {remedy}")
        vectors = arrays["vectors"] * arrays["scales"] if "scales" in arrays else arrays["vectors"]
        replies = [Candidate(*reply) for reply in header["replies"]]
        return cls(replies, vectors, model_checksum, header["style_bonus"])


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
