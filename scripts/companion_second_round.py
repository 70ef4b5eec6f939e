"""The companion's second mixture: editing drafts, answers in sentences, and hearing sad news."""

import collections
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from companion_records import COCO, Record, brief, read, record, vqa, write_splits

from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.metrics import objects
from imagechat_jax.pretrained.smolvlm_inputs import Message
from imagechat_jax.systems.vlm import inquiry, prompts

VQA, VALID_PHOTOS = 250, 6
_UNDRAFTED = 0.3  # In use, only the last turn has its draft.


def write(data: Path, folder: Path) -> None:
    """Writes train.jsonl and valid.jsonl, whose photos are named relative to `data`."""
    draw, talks = random.Random(0), read("drafted")
    subjects = {talk["images"][0]: talk["subject"] for talk in talks}
    records = [drafted(talk, draw) for talk in talks]
    records += [record(COCO + p, prompts.subject(None), name) for p, name in subjects.items()]
    for told in read("descriptions"):
        records += described(told)
    for item in read("news"):
        records += _news(item)
    # The rest keeps what the first round taught.
    records += draw.sample(list(vqa(data, set(subjects))), VQA)
    records += _presence(data, sorted(subjects), draw)
    for talk in read("exchanges"):
        if talk["images"][0] in subjects and talk["style"][0].islower():
            records.append({**talk, "images": [COCO + talk["images"][0]]})
    for told in read("narratives"):
        if told["image"] in subjects and inquiry.ASKS_TASTE.search(told["question"]):
            asked = prompts.preference(None, told["choices"])
            records.append(record(COCO + told["image"], asked, told["question"]))
    write_splits(folder, records, draw.sample(sorted(subjects), VALID_PHOTOS))


def drafted(talk: Record, draw: random.Random) -> Record:
    *history, last = (message["content"] for message in talk["messages"])
    if talk["moves"][0] == "open":
        history.insert(0, prompts.opening(has_photo=True))
    asked = prompts.reply(None, talk["style"], history, talk["drafts"][-1])
    for turn, draft in enumerate(talk["drafts"][:-1]):
        if draw.random() > _UNDRAFTED:
            asked[2 * turn] = Message("user", asked[2 * turn].content + prompts.draft_line(draft))
    return record(COCO + talk["images"][0], asked, last)


def described(told: Record, questions: bool = True) -> Iterator[Record]:
    photo, sentences = COCO + told["image"], told["sentences"]
    facts = [prompts.Fact(s["region"] or "", s["question"], s["answer"]) for s in sentences]
    for fact in facts:
        yield record(photo, prompts.long_answer(None, fact.question), fact.answer)
        if fact.thing and questions:
            yield record(photo, prompts.question(None, fact.thing), fact.question)
    *earlier, last = (sentence["text"] for sentence in sentences)
    if last:
        yield record(photo, prompts.story(None, told["style"] or "", facts, earlier), last)


def _news(item: Record) -> Iterator[Record]:
    yield record("", prompts.sad_news(item["message"]), "Yes" if item["is_sad"] else "No")
    if item["reply"]:
        yield record("", prompts.reply(None, "Sympathetic", [item["message"]]), item["reply"])


def _presence(data: Path, photos: Sequence[str], draw: random.Random) -> Iterator[Record]:
    """Asks of each photo's lesser things, and of absent ones that often go with them."""
    boxed = AnnotatedFolder(str(data / "coco")).read(["boxes"], "train")
    things = {str(r["photo"]): set(map(objects.usual_name, r["names"])) for r in boxed}
    for photo in photos:
        shown = things.get(str(int(Path(photo).stem)), set())
        own = shown - {"person"}
        with_them = collections.Counter(
            name for other in things.values() if other & own for name in sorted(other)
        )
        absent = [name for name, _ in with_them.most_common(12) if name not in shown]
        for names, answer in ((sorted(own), "yes"), (absent, "no")):
            if names and draw.random() < 0.7:
                yield brief(photo, prompts.presence(draw.choice(names)), answer)
