"""The shipped conversations and narratives keep the promises of their README."""

import json
import re
from pathlib import Path

from imagechat_jax.text.offensive import is_offensive
from imagechat_jax.text.styles import STANDARD

FOLDER = Path(__file__).parents[2] / "data/companion"


def records(name):
    return [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_text().splitlines()]


def test_conversations_cover_every_style_with_replies_of_their_own():
    found, replies = records("conversations"), []
    assert len({record["images"][0] for record in found}) == len(found) == 2100
    assert {record["style"] for record in found} == {*STANDARD, None}
    for record in found:
        roles = "".join(message["role"][0] for message in record["messages"])
        assert re.fullmatch("u?a(ua){2,5}", roles) and roles.count("a") == len(record["moves"])
        replies += [m["content"] for m in record["messages"] if m["role"] == "assistant"]
    assert len(set(replies)) == len(replies) == 8132
    assert not any(map(is_offensive, replies))


def test_each_narrative_starts_from_the_whole_photo_and_offers_choices():
    found = records("narratives")
    assert len(found) == 630
    for record in found:
        regions = [sentence["region"] for sentence in record["sentences"]]
        assert regions[0] is None and record["interest"] in regions
        assert 4 <= len(regions) <= 6 and len(record["choices"]) >= 2


def test_exchanges_are_single_replies_about_photos_that_have_a_conversation():
    found = records("exchanges")
    photos = {record["images"][0] for record in found}
    assert len(photos) == 900
    assert photos <= {record["images"][0] for record in records("conversations")}
    replies = {record["messages"][-1]["content"] for record in found}
    assert len(replies) == len(found) == 3598 and not any(map(is_offensive, replies))
    assert {record["style"] for record in found} > set(STANDARD)
