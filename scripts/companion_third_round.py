"""The companion's last mixture. Among long replies, a lone "Yes" or "No" teaches next to nothing.

So the questions about sad news are a source of their own, and fill whole rows.
"""

import random
from pathlib import Path

from companion_records import read, record, write_splits
from companion_second_round import VALID_PHOTOS, described, drafted

from imagechat_jax.systems.vlm import prompts

NEWS_SHARE = 0.4  # Of the rows. It makes nearly two passes.
_SAD, _OTHER, _TALKS = 160, 380, 80
_STATEMENTS = ("correct", "remark", "memory", "glad", "interest", "chat")


def write(data: Path, folder: Path) -> None:
    """Writes train.jsonl and valid.jsonl, and in news/ the second source."""
    draw, retold, news = random.Random(0), read("retold"), read("news")
    photos = sorted(told["image"] for told in retold)
    records = [r for told in retold for r in described(told, questions=False)]
    talks = [t for t in read("drafted") if t["images"][0] in photos and len(t["moves"]) > 1]
    records += [drafted(talk, draw) for talk in draw.sample(talks, _TALKS)]
    for item in (item for item in news if item["reply"]):
        asked = prompts.reply(None, "Sympathetic", [item["message"]])
        records.append(record("", asked, item["reply"]))
    write_splits(folder, records, draw.sample(photos, VALID_PHOTOS // 3))

    labelled = [(item["message"], item["is_sad"]) for item in news]
    labelled += [(message, True) for message in draw.sample(_messages("sad"), _SAD)]
    labelled += [(message, False) for message in draw.sample(_messages(*_STATEMENTS), _OTHER)]
    asked = [
        record("", prompts.sad_news(text), "Yes" if is_sad else "No") for text, is_sad in labelled
    ]
    write_splits(folder / "news", asked, [])


def _messages(*moves: str) -> list[str]:
    """Returns what people say in the written talks, where the reply makes one of these moves."""
    found = []
    for talk in (*read("conversations"), *read("drafted")):
        said = [message["content"] for message in talk["messages"]][-2::-2]
        found += [
            text for text, move in zip(said, talk["moves"][::-1], strict=False) if move in moves
        ]
    return found
