"""A split's records as conversations in tokens, from one source or a mixture."""

import dataclasses
import logging
import numbers
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.core import progress
from imagechat_jax.data.chats import Chat, Photo
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained.smolvlm_inputs import ChatTokenizer, Encoded, EncodedPhoto, Message
from imagechat_jax.systems.vlm import prompts
from imagechat_jax.systems.vlm.rows import Talk

_log = logging.getLogger(__name__)


class Source(NamedTuple):
    folder: str
    share: float  # Of an epoch's rows.
    images: str = ""
    kinds: Sequence[str] = ()


def mixture(data: ConfigDict) -> list[Source]:
    """Returns `data.source`, with the share that the others leave, and then `data.mixture`."""
    for entry in data.mixture:
        kinds = (str, numbers.Real, str)
        is_whole = isinstance(entry, tuple | list) and len(entry) in (2, 3)
        if not (is_whole and all(map(isinstance, entry, kinds)) and entry[1] > 0):
            raise UserError(
                f"config.data.mixture holds {entry!r}. Give each source a share above 0, and "
                "perhaps its photos' folder: (('more', 0.2), ('vqa', 0.1, 'coco/images'))."
            )
    others = [Source(*entry) for entry in data.mixture]
    if not (rest := 1 - sum(source.share for source in others)) > 1e-6:
        raise UserError("The shares in config.data.mixture leave none for config.data.source.")
    return [Source(data.source, rest, data.images, data.kinds), *others]


def encode(tokenizer: ChatTokenizer, chat: Chat, photos: Sequence[EncodedPhoto | None]) -> Encoded:
    """Words a record as the model will be asked in use. A missing photo is None."""
    photo, texts = photos[0] if photos else None, [turn.text for turn in chat.turns]
    if chat.kind == "dialogue":
        has_opening = any(isinstance(part, str) for part in chat.turns[0].parts)
        asked = prompts.reply(photo, chat.style, texts[0 if has_opening else 1 : -1])
        return prompts.example(tokenizer, asked, texts[-1])
    if chat.kind in ("vqa", "okvqa", "aokvqa"):
        answer = prompts.spell_answer(texts[-1])
        return prompts.example(tokenizer, prompts.answer(photo, texts[0]), answer)
    if chat.kind in ("captions", "vqg"):
        assert photo, "These records are left out when their photo is missing."
        asked = prompts.caption(photo) if chat.kind == "captions" else prompts.question(photo)
        return prompts.example(tokenizer, asked, texts[-1])
    messages = []
    for following, (role, parts) in enumerate(chat.turns, 1):
        content = [part if isinstance(part, str) else photos[part] for part in parts]
        is_answered = [turn.role for turn in chat.turns[following:][:1]] == ["assistant"]
        if role == "user" and is_answered:
            if following == 1 and not texts[0]:
                content.append(prompts.opening(bool(photo)))
            content += filter(None, [prompts.style_line(chat.style)])
        messages.append(Message(role, [part for part in content if part is not None]))
    whole, context = map(tokenizer.encode, (messages, messages[: chat.first_target]))
    is_later = np.arange(len(whole.ids)) >= len(context.ids)
    return dataclasses.replace(whole, is_target=whole.is_target & is_later)


class Reader:
    """Turns records into talks, and numbers their photos by content.

    Attributes:
      photos: Those of the talks so far, by number.
      too_long: How many records were left out.
    """

    def __init__(self, tokenizer: ChatTokenizer, per_photo: int, length: int) -> None:
        self._tokenizer, self._per_photo, self._length = tokenizer, per_photo, length
        self._numbers: dict[str, int] = {}
        self.photos: list[Photo] = []
        self.too_long = 0

    def talks(self, chats: Sequence[Chat], what: str) -> list[Talk]:
        """Leaves out a record that is too long, whole: a cut one would teach stopping half way."""
        talks, left_out = [], []
        for chat in progress.bar("Tokenising", chats, unit="record", delay=2):
            blank = np.zeros((self._per_photo, 0))
            photos = [EncodedPhoto(blank) if photo.path else None for photo in chat.photos]
            encoded = encode(self._tokenizer, chat, photos)
            if len(encoded.ids) > self._length:
                left_out.append((len(encoded.ids), chat.turns[-1].text[:40]))
                continue
            shown = [self._number(chat.photos[photos.index(photo)]) for photo in encoded.photos]
            ids = encoded.ids.copy()
            ids[encoded.is_photo] = -1 - np.repeat(shown, self._per_photo)
            talks.append(Talk(ids, encoded.is_target))
        if left_out:
            self.too_long += len(left_out)
            longest, reply = max(left_out)
            told = (
                f"{len(left_out):,} of the {len(chats):,} {what} are left out, since they take "
                f"over {self._length:,} tokens. The longest, whose last turn starts {reply!r}, "
                f"needs config.train.row_length={longest}."
            )
            if not talks:
                raise UserError(told)
            _log.warning("%s", told)
        return talks

    def _number(self, photo: Photo) -> int:
        if photo.digest not in self._numbers:
            self._numbers[photo.digest] = len(self.photos)
            self.photos.append(photo)
        return self._numbers[photo.digest]
