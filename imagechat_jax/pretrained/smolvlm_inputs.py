"""SmolVLM's inputs: photos as tiles, and conversations as token ids."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import einops
import numpy as np
from PIL import Image

from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import hub, smolvlm
from imagechat_jax.pretrained.tokenizer import Tokenizer

Grid = tuple[int, int]  # Rows and columns of tiles, beside the tile of the whole photo.
WHOLE: Grid = (0, 0)

START, END, PAD = "<|im_start|>", "<end_of_utterance>", "<|im_end|>"
BORDER, GLOBAL, IMAGE = "<fake_token_around_image>", "<global-img>", "<image>"


def cut(image: Image.Image, config: smolvlm.Config, tiled: bool = False) -> tuple[np.ndarray, Grid]:
    """Returns an RGB photo's uint8 tiles [N, side, side, 3], the whole photo last, and their grid.

    The repeated resizing is that of transformers' processor, pixel for pixel.
    """
    side, is_wide = config.tower.image_size, image.width >= image.height

    def shorter(longer: int) -> int:
        ratio = image.width / image.height
        return int(longer / ratio if is_wide else longer * ratio)

    def resized(long: int, short: int) -> Image.Image:
        return image.resize((long, short) if is_wide else (short, long), Image.Resampling.LANCZOS)

    short = shorter(config.longest_edge)
    image = resized(config.longest_edge, max(short + short % 2, 1))
    tiles, grid = [], WHOLE
    if tiled and config.longest_edge > side:
        long = math.ceil(config.longest_edge / side) * side
        image = resized(long, math.ceil(max(shorter(long), 1) / side) * side)
        grid = (image.height // side, image.width // side)
        pattern = "(r y) (c x) rgb -> (r c) y x rgb"
        tiles = list(einops.rearrange(np.asarray(image), pattern, y=side, x=side))
    return np.stack([*tiles, np.asarray(resized(side, side))]), grid


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedPhoto:
    """The tower's tokens [tiles * tokens_per_tile, D] of one photo."""

    tokens: np.ndarray
    grid: Grid = WHOLE


class Message(NamedTuple):
    """One turn. The model does best with a photo before the text that is about it."""

    role: Literal["system", "user", "assistant"]
    content: str | Sequence[str | EncodedPhoto]


@dataclasses.dataclass(frozen=True, eq=False)
class Encoded:
    """A conversation as the decoder reads it.

    Attributes:
      ids: int32 [T].
      is_photo: [T], the places of the photos' tokens.
      is_target: [T], the assistant's words and the token that ends each of its turns.
      photos: The photos, in order.
      is_context: [T], the tokens that `block_context_ngram` keeps from being copied, or all.
    """

    ids: np.ndarray
    is_photo: np.ndarray
    is_target: np.ndarray
    photos: tuple[EncodedPhoto, ...]
    is_context: np.ndarray | bool = True


class ChatTokenizer:
    """SmolVLM's chat template. Whatever a text holds, it never becomes a special token."""

    def __init__(self, source: str, config: smolvlm.Config):
        path = hub.locate(source, "tokenizer.json")
        try:
            self._tokenizer = Tokenizer(path.read_text(encoding="utf-8"), plain=True)
        except Exception as error:  # The library has no error class of its own.
            raise UserError(f"{path} is damaged ({error}). Fetch it again.") from None
        self._source, self._per_tile = source, config.tokens_per_tile
        self._special = self._tokenizer.special
        self.start, self.end, self.pad, self.image = map(self._id, (START, END, PAD, IMAGE))
        if self.image != config.image_token_id:
            raise UserError(
                f"{path} and config.json differ on the id of {IMAGE}. Fetch both again."
            )
        unused = range(self._tokenizer.size, config.decoder.vocab_size)
        self.unspoken = tuple(sorted({*self._special.values(), *unused} - {self.end}))

    def encode(self, messages: Sequence[Message], reply_start: str | None = None) -> Encoded:
        """Lays out a conversation. With `reply_start`, even "", the assistant's turn is opened."""
        # Text is tokenised in whole runs between special tokens, as the model saw it in training.
        pieces: list[tuple[str | int, bool]] = [(self.start, False)]
        photos = []
        for role, content in messages:
            if role not in ("system", "user", "assistant"):
                raise UserError(f"A message's role is {role!r}. Use system, user or assistant.")
            parts = [content] if isinstance(content, str) else list(content)
            is_reply = role == "assistant"
            pieces.append((f"{role.capitalize()}:", False))
            if not parts or isinstance(parts[0], str):
                pieces.append((" ", is_reply))
            for part in parts:
                if isinstance(part, str):
                    pieces.append((part, is_reply))
                else:
                    pieces += [(piece, False) for piece in self._photo(part)]
                    photos.append(part)
            pieces += [(self.end, is_reply), ("\n", False)]
        if reply_start is not None:
            pieces.append((f"Assistant: {reply_start}".rstrip(), False))

        ids: list[int] = []
        is_target = []
        runs = itertools.groupby(pieces, lambda piece: (isinstance(piece[0], str), piece[1]))
        for (is_text, wanted), run in runs:
            values: list = [value for value, _ in run]
            new = self.text_ids("".join(values)) if is_text else values
            ids += new
            is_target += [wanted] * len(new)
        array = np.array(ids, np.int32)
        return Encoded(array, array == self.image, np.array(is_target), tuple(photos))

    def prompt(self, messages: Sequence[Message], reply_start: str = "") -> Encoded:
        """Lays out a conversation for the assistant to answer, or to go on from `reply_start`."""
        return self.encode(messages, reply_start)

    def reply_ids(self, text: str) -> list[int]:
        """Returns what follows a prompt if the assistant says `text` and stops."""
        return [*self.text_ids(f" {text}"), self.end]

    def text_ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(text)

    def decode(self, ids: Sequence[int]) -> str:
        return self._tokenizer.decode(ids)

    def _photo(self, photo: EncodedPhoto) -> list[str | int]:
        (rows, columns), border = photo.grid, self._id(BORDER)
        if len(photo.tokens) != (rows * columns + 1) * self._per_tile:
            raise ValueError(
                f"{len(photo.tokens)} photo tokens do not fill a grid of {photo.grid}."
            )
        tile = [self.image] * self._per_tile
        pieces: list[str | int] = []
        for row in range(1, rows + 1):
            for column in range(1, columns + 1):
                pieces += [border, self._id(f"<row_{row}_col_{column}>"), *tile]
            pieces.append("\n\n" if row == rows else "\n")
        return [*pieces, border, self._id(GLOBAL), *tile, border]

    def _id(self, token: str) -> int:
        if token not in self._special:
            raise UserError(f"The tokenizer of {self._source} lacks {token}. Name a SmolVLM.")
        return self._special[token]
