"""Trains a tiny model on synthetic scenes, then tries the companion on a real photo.

python scripts/demo.py WORKDIR
"""

import logging
import sys
from pathlib import Path

import imagechat_jax
from imagechat_jax.core.manifest import STARTERS
from imagechat_jax.data import synthetic

MESSAGES = [("Witty", "What is next to the cup?"), ("Gloomy", "I start every day with one.")]


def talk(bot: imagechat_jax.Chatbot, photo: Path, styles: list[str]) -> None:
    print(f"\n{photo}")
    for style in styles:
        print(f"  {style}: {bot.reply(photo, style).text}")


def synthetic_scenes(workdir: str) -> None:
    print("1. A small model, trained here on synthetic scenes with no network.", flush=True)
    imagechat_jax.train("retrieval:smoke", workdir)
    scores = imagechat_jax.evaluate(workdir)
    print(f"Test R@1 is {scores['r@1']:.1f}, where guessing gets {scores['chance']:.1f}.")
    bot = imagechat_jax.Chatbot(workdir)
    for photo in sorted(synthetic.folder().glob("images/test_*"))[:2]:
        talk(bot, photo, list(bot.styles[:3]))


def real_photo() -> None:
    print("\n2. The companion on a real photo. The first run fetches 1.6 GB.", flush=True)
    photo = STARTERS / "photo.jpg"
    conversation = imagechat_jax.Conversation(photo, "Witty")
    print(f"  {conversation.say().text}")
    for style, said in MESSAGES:
        conversation.style = style
        print(f"> {said}\n  {style}: {conversation.say(said).text}", flush=True)
    conversation.style = ""
    print(f"  Its story: {conversation.narrate().text}")
    print("\nTry your own: .venv/bin/imagechat chat PHOTO --style=Witty")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    synthetic_scenes(sys.argv[1])
    try:
        real_photo()
    except imagechat_jax.UserError as error:  # The first part stands without a network.
        print(f"The real photo was left out. {error}")
