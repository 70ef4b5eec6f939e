"""The companion's training data, as `messages` records in the words that serving uses.

All that is said about a photo shares one reading of it, so a round has only one source.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from imagechat_jax.data import chats
from imagechat_jax.pretrained.smolvlm_inputs import Message
from imagechat_jax.systems.vlm import prompts

Record = dict[str, Any]

WRITTEN = Path(__file__).parents[1] / "data/companion"
COCO = "coco/images/"


def read(name: str) -> list[Record]:
    return [json.loads(line) for line in (WRITTEN / f"{name}.jsonl").read_text().splitlines()]


def record(photo: str, asked: Iterable[Message], reply: str, style: str = "") -> Record:
    turns = [*asked, Message("assistant", reply)]
    messages = [{"role": role, "content": content} for role, content in turns]
    return {"images": [photo] if photo else [], "style": style or None, "messages": messages}


def brief(photo: str, question: str, answer: str) -> Record:
    return record(COCO + photo, prompts.answer(None, question), prompts.spell_answer(answer))


def about(source: Path, kind: str, data: Path, photos: set[str]) -> Iterator[tuple[str, Any]]:
    for chat in chats.load(str(source), "train", str(data / COCO), [kind]).chats:
        if (path := chat.photos[0].path) and path.name in photos:
            yield path.name, chat


def vqa(data: Path, photos: set[str]) -> Iterator[Record]:
    for name, chat in about(data / "coco", "vqa", data, photos):
        yield brief(name, chat.turns[0].text, chat.turns[1].text)


def write_splits(folder: Path, records: Sequence[Record], valid_photos: Iterable[str]) -> None:
    held_out = {COCO + name for name in valid_photos}
    folder.mkdir(parents=True, exist_ok=True)
    for split in ("valid", "train"):
        own = [r for r in records if held_out.isdisjoint(r["images"]) == (split == "train")]
        if own:
            (folder / f"{split}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in own))
