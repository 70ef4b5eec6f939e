"""The companion's first mixture: talk in every style, and not forgetting how to answer."""

import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from companion_records import COCO, Record, about, brief, read, record, vqa, write_splits

from imagechat_jax.core import progress
from imagechat_jax.data import chats
from imagechat_jax.pretrained.smolvlm_inputs import EncodedPhoto, Message
from imagechat_jax.systems.vlm import inquiry, photo_tokens, presets, prompts
from imagechat_jax.systems.vlm.engine import Engine
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.speaker import Speaker
from imagechat_jax.text import styles
from imagechat_jax.text.offensive import is_offensive

# How much of each source an hour on two cores can take.
STORIES, VQA, REHEARSED_PHOTOS, IMAGE_CHAT, VISDIAL, VALID_PHOTOS = 270, 330, 60, 330, 24, 10

_YES_OR_NO = re.compile(r"(is|are|do|does|has|have|can|did|was|were|will|would)\b", re.IGNORECASE)


def write(data: Path, folder: Path) -> None:
    """Writes train.jsonl and valid.jsonl, whose photos are named relative to `data`."""
    draw = random.Random(0)
    exchanges, narratives = read("exchanges"), read("narratives")
    photos = sorted({r["images"][0] for r in exchanges})
    chosen = set(photos)
    talks = [r for r in (*read("conversations"), *exchanges) if r["images"][0] in chosen]
    records = [{**r, "images": [COCO + r["images"][0]]} for r in talks]
    narratives = [r for r in narratives if r["image"] in chosen]
    draw.shuffle(narratives)
    records += [r for told in narratives[:STORIES] for r in _story(told)]
    records += _rehearsal(data, narratives[-REHEARSED_PHOTOS:], draw)
    records += draw.sample(list(vqa(data, chosen)), VQA)
    records += _aokvqa(data, chosen)
    records += draw.sample(list(_visdial(data)), VISDIAL)
    records += draw.sample(list(_image_chat(data)), IMAGE_CHAT)

    write_splits(folder, records, draw.sample(photos, VALID_PHOTOS))


def _story(told: Record) -> Iterator[Record]:
    photo, sentences = COCO + told["image"], told["sentences"]
    facts = [prompts.Fact(s["region"] or "", s["question"], s["answer"]) for s in sentences]
    *earlier, last = [sentence["text"] for sentence in sentences]
    yield record(photo, prompts.story(None, told["style"] or "", facts, earlier), last)
    for n, fact in enumerate(facts):
        # A model that asks "Is it ...?" tends to answer itself with a yes.
        if (fact.thing or n == 0) and not _YES_OR_NO.match(fact.question):
            yield record(photo, prompts.question(None, fact.thing), fact.question)
    if inquiry.ASKS_TASTE.search(told["question"]):
        yield record(photo, prompts.preference(None, told["choices"]), told["question"])


def _rehearsal(data: Path, narratives: Sequence[Record], draw: random.Random) -> Iterator[Record]:
    """The base model's own answers, which tuning should leave as they are."""
    speaker = Speaker(Engine(presets.SMOLVLM_500M))
    things = sorted({s["region"] for told in narratives for s in told["sentences"]} - {None})
    paths = [data / COCO / told["image"] for told in narratives]
    tokens = photo_tokens.cached(presets.SMOLVLM_500M, paths)[0]
    for told, seen in zip(progress.bar("Rehearsal", narratives), tokens, strict=True):
        own = [s["region"] for s in told["sentences"] if s["region"]] or things
        questions = [s["question"] for s in draw.sample(told["sentences"], 2)]
        questions += [prompts.presence(own[-1]), prompts.presence(draw.choice(things))]
        answers = speaker.answers(EncodedPhoto(seen.astype(np.float32)), questions, KVCache())
        for question, found in zip(questions, answers, strict=True):
            yield brief(told["image"], question, found.answer)


def _aokvqa(data: Path, photos: set[str]) -> Iterator[Record]:
    for name, chat in about(data / "aokvqa", "aokvqa", data, photos):
        reply = f"{prompts.spell_answer(chat.turns[1].text)} {min(chat.rationales, key=len)}"
        yield record(COCO + name, [Message("user", chat.turns[0].text)], reply)


def _visdial(data: Path) -> Iterator[Record]:
    """The first four rounds of each dialogue."""
    for chat in chats.load(str(data / "visdial"), "train").chats:
        texts = [turn.text for turn in chat.turns]
        if len(texts) == 8 and texts[0] and chat.photos and (path := chat.photos[0].path):
            texts[1::2] = map(prompts.spell_answer, texts[1::2])
            photo = f"visdial/images/{path.name}"
            yield record(photo, prompts.reply(None, "", texts[:-1]), texts[-1])


def _image_chat(data: Path) -> Iterator[Record]:
    """People's second turns, if they are whole sentences. Their photos are not to be had."""
    for chat in chats.load(str(data / "image_chat"), "train").chats:
        texts = [turn.text for turn in chat.turns]
        is_tidy = all(re.fullmatch(r"[A-Z][ -~]{35,95}\w[.!?]", text) for text in texts)
        is_wanted = len(texts) == 2 and chat.style in styles.STANDARD
        if is_wanted and is_tidy and not any(map(is_offensive, texts)):
            yield record("", [Message("user", texts[0])], texts[1], chat.style)
