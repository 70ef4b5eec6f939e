"""Counts the messages that the safety policy takes as sad, with and without a model's help.

python benchmarks/companion/sad_news.py [MODEL]
"""

import json
import sys
from pathlib import Path

from imagechat_jax import Chatbot
from imagechat_jax.text import distress

if __name__ == "__main__":
    lines = (Path(__file__).parent / "messages/news_valid.jsonl").read_text().splitlines()
    items, bot = list(map(json.loads, lines)), Chatbot(*sys.argv[1:])
    for name, hears in {"patterns": distress.is_distress, "with the model": bot._is_sad}.items():
        for kind, is_sad in {"sad": True, "other": False}.items():
            heard = [hears(item["message"]) for item in items if item["is_sad"] == is_sad]
            print(f"{name}: {sum(heard)} of {len(heard)} {kind} messages")
