"""Counts how often talk adds an interest, by the moves of the companion's model-written data.

    python benchmarks/interests.py

The patterns were written from the even conversations, so the odd ones are the test.
"""

import collections
import json
from pathlib import Path

from imagechat_jax.conversation.interests import learn
from imagechat_jax.conversation.profile import Profile

DATA = Path(__file__).parents[1] / "data/companion/conversations.jsonl"


def user_turns(lines):
    """Yields each message of the user's, after the move that its reply is labelled with."""
    for talk in map(json.loads, lines):
        messages = talk["messages"]
        replies = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
        for move, n in zip(talk["moves"], replies, strict=True):
            if n:
                yield move, messages[n - 1]["content"]


def main():
    lines = DATA.read_text("utf-8").splitlines()
    for name, half in (("even", lines[::2]), ("odd", lines[1::2])):
        taught = collections.defaultdict(list)
        for move, text in user_turns(half):
            taught["interest" if move == "interest" else "other"].append(
                bool(learn(Profile(), text))
            )
        print(name, {move: f"{sum(found)} of {len(found)}" for move, found in taught.items()})


if __name__ == "__main__":
    main()
