"""The companion's training mixture, as `messages` records in the words that serving uses.

All that is said about a photo shares one reading of it, so everything goes into one source.
"""

import json
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from imagechat_jax.core import progress
from imagechat_jax.data import chats
from imagechat_jax.pretrained.smolvlm_inputs import EncodedPhoto, Message
from imagechat_jax.systems.vlm import inquiry, photo_tokens, presets, prompts
from imagechat_jax.systems.vlm.engine import Engine
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.speaker import Speaker
from imagechat_jax.text import styles
from imagechat_jax.text.offensive import is_offensive

Record = dict[str, Any]

WRITTEN = Path(__file__).parents[1] / "data/companion"
# How much of each source an hour on two cores can take.
STORIES, VQA, REHEARSED_PHOTOS, IMAGE_CHAT, VISDIAL, VALID_PHOTOS = 270, 330, 60, 330, 24, 10

_COCO = "coco/images/"
_YES_OR_NO = re.compile(r"(is|are|do|does|has|have|can|did|was|were|will|would)\b", re.IGNORECASE)


def write(data: Path, folder: Path) -> None:
    """Writes train.jsonl and valid.jsonl, whose photos are named relative to `data`."""
    draw = random.Random(0)
    exchanges, narratives = _written("exchanges"), _written("narratives")
    photos = sorted({record["images"][0] for record in exchanges})
    chosen = set(photos)
    talks = [r for r in (*_written("conversations"), *exchanges) if r["images"][0] in chosen]
    records = [{**r, "images": [_COCO + r["images"][0]]} for r in talks]
    narratives = [r for r in narratives if r["image"] in chosen]
    draw.shuffle(narratives)
    records += [record for told in narratives[:STORIES] for record in _story(told)]
    records += _rehearsal(data, narratives[-REHEARSED_PHOTOS:], draw)
    records += draw.sample(list(_vqa(data, chosen)), VQA)
    records += _aokvqa(data, chosen)
    records += draw.sample(list(_visdial(data)), VISDIAL)
    records += draw.sample(list(_image_chat(data)), IMAGE_CHAT)

    held_out = {_COCO + name for name in draw.sample(photos, VALID_PHOTOS)}
    folder.mkdir(parents=True, exist_ok=True)
    for split in ("valid", "train"):
        own = [r for r in records if held_out.isdisjoint(r["images"]) == (split == "train")]
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in own))


def _written(name: str) -> list[Record]:
    return [json.loads(line) for line in (WRITTEN / f"{name}.jsonl").read_text().splitlines()]


def _record(photo: str, asked: Iterable[Message], reply: str, style: str = "") -> Record:
    turns = [*asked, Message("assistant", reply)]
    messages = [{"role": role, "content": content} for role, content in turns]
    return {"images": [photo] if photo else [], "style": style or None, "messages": messages}


def _brief(photo: str, question: str, answer: str) -> Record:
    return _record(_COCO + photo, prompts.answer(None, question), prompts.spell_answer(answer))


def _story(told: Record) -> Iterator[Record]:
    photo, sentences = _COCO + told["image"], told["sentences"]
    facts = [prompts.Fact(s["region"] or "", s["question"], s["answer"]) for s in sentences]
    *earlier, last = [sentence["text"] for sentence in sentences]
    yield _record(photo, prompts.story(None, told["style"] or "", facts, earlier), last)
    for n, fact in enumerate(facts):
        # A model that asks "Is it ...?" tends to answer itself with a yes.
        if (fact.thing or n == 0) and not _YES_OR_NO.match(fact.question):
            yield _record(photo, prompts.question(None, fact.thing), fact.question)
    if inquiry.ASKS_TASTE.search(told["question"]):
        yield _record(photo, prompts.preference(None, told["choices"]), told["question"])


def _rehearsal(data: Path, narratives: Sequence[Record], draw: random.Random) -> Iterator[Record]:
    """The base model's own answers, which tuning should leave as they are."""
    speaker = Speaker(Engine(presets.SMOLVLM_500M))
    things = sorted({s["region"] for told in narratives for s in told["sentences"]} - {None})
    paths = [data / _COCO / told["image"] for told in narratives]
    tokens = photo_tokens.cached(presets.SMOLVLM_500M, paths)[0]
    for told, seen in zip(progress.bar("Rehearsal", narratives), tokens, strict=True):
        own = [s["region"] for s in told["sentences"] if s["region"]] or things
        questions = [s["question"] for s in draw.sample(told["sentences"], 2)]
        questions += [prompts.presence(own[-1]), prompts.presence(draw.choice(things))]
        answers = speaker.answers(EncodedPhoto(seen.astype(np.float32)), questions, KVCache())
        for question, found in zip(questions, answers, strict=True):
            yield _brief(told["image"], question, found.answer)


def _about(source: Path, kind: str, data: Path, photos: set[str]) -> Iterator[tuple[str, Any]]:
    for chat in chats.load(str(source), "train", str(data / _COCO), [kind]).chats:
        if (path := chat.photos[0].path) and path.name in photos:
            yield path.name, chat


def _vqa(data: Path, photos: set[str]) -> Iterator[Record]:
    for name, chat in _about(data / "coco", "vqa", data, photos):
        yield _brief(name, chat.turns[0].text, chat.turns[1].text)


def _aokvqa(data: Path, photos: set[str]) -> Iterator[Record]:
    for name, chat in _about(data / "aokvqa", "aokvqa", data, photos):
        reply = f"{prompts.spell_answer(chat.turns[1].text)} {min(chat.rationales, key=len)}"
        yield _record(_COCO + name, [Message("user", chat.turns[0].text)], reply)


def _visdial(data: Path) -> Iterator[Record]:
    """The first four rounds of each dialogue."""
    for chat in chats.load(str(data / "visdial"), "train").chats:
        texts = [turn.text for turn in chat.turns]
        if len(texts) == 8 and texts[0] and chat.photos and (path := chat.photos[0].path):
            texts[1::2] = map(prompts.spell_answer, texts[1::2])
            photo = f"visdial/images/{path.name}"
            yield _record(photo, prompts.reply(None, "", texts[:-1]), texts[-1])


def _image_chat(data: Path) -> Iterator[Record]:
    """People's second turns, if they are whole sentences. Their photos are not to be had."""
    for chat in chats.load(str(data / "image_chat"), "train").chats:
        texts = [turn.text for turn in chat.turns]
        is_tidy = all(re.fullmatch(r"[A-Z][ -~]{35,95}\w[.!?]", text) for text in texts)
        is_wanted = len(texts) == 2 and chat.style in styles.STANDARD
        if is_wanted and is_tidy and not any(map(is_offensive, texts)):
            yield _record("", [Message("user", texts[0])], texts[1], chat.style)
