"""A folder of made-up dialogues, in the proportions and the layout of the official Image-Chat."""

import json

import numpy as np

from imagechat_jax.text.styles import STANDARD

_SHARES = {"train": 0.925, "valid": 0.025, "test": 0.05}
_ONE_TURN = 0.547  # Of the training dialogues. All others have three turns.
_WORDS, _MEAN_WORDS = 46_000, 12
_LISTS = (100, 1000)  # The sizes of each test turn's candidate lists.


def write_dialogues(folder, count, splits=tuple(_SHARES)):
    random = np.random.default_rng(0)
    for split in splits:
        share = _SHARES[split]
        is_short = random.random(round(count * share)) < (_ONE_TURN if split == "train" else 0)
        turns = np.where(is_short, 1, 3)
        texts = _json_texts(random, turns.sum())
        styles = random.choice([json.dumps(name) for name in STANDARD], len(texts)).tolist()
        with open(folder / f"{split}.json", "w") as file:
            for number, end in enumerate(turns.cumsum()):
                said = range(end - turns[number], end)
                pairs = ", ".join(f"[{styles[n]}, {texts[n]}]" for n in said)
                file.write(",\n" if number else "[")
                file.write(f'{{"image_hash": "{split}{number:027x}", "dialog": [{pairs}]')
                if split == "test":
                    lists = ", ".join(_candidates(random, texts, n) for n in said)
                    file.write(f', "candidates": [{lists}]')
                file.write("}")
            file.write("]\n")


def write_features(path, photos, width):
    """Writes float32 rows a block at a time, to stand in for cached photo features."""
    block = np.random.default_rng(0).random((1000, width), np.float32)
    with open(path, "wb") as file:
        for start in range(0, photos, len(block)):
            block[: photos - start].tofile(file)


def _json_texts(random, count):
    """Word frequencies follow Zipf's law, and lengths have a long tail."""
    words = np.array([f"w{n:x}" for n in range(_WORDS)], object)
    weights = 1 / np.arange(1, _WORDS + 1)
    lengths = np.ceil(random.gamma(3, _MEAN_WORDS / 3, count)).astype(int)
    drawn = words[random.choice(_WORDS, lengths.sum(), p=weights / weights.sum())]
    parts = np.split(drawn, lengths.cumsum()[:-1])
    return np.array([f'"{" ".join(part)}"' for part in parts], object)


def _candidates(random, texts, true):
    def listed(size):
        return ", ".join([texts[true], *texts[random.integers(len(texts), size=size - 1)]])

    return "{" + ", ".join(f'"{size}": [{listed(size)}]' for size in _LISTS) + "}"
