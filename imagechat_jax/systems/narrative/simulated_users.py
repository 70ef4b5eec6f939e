"""Simulated users with lasting tastes, who stand in for the paper's unpublished choices.

A user likes each theme, such as animals or warm colours, by a normal random amount. Offered up
to three answers, they pick each with odds of exp(`taste` x their liking for its theme). As in
the paper, three users answer each set of ten questions. No trained model takes part.
"""

import zlib
from collections.abc import Sequence

import numpy as np

from imagechat_jax.data.records import Record
from imagechat_jax.systems.narrative import things

OBJECT_QUESTIONS = (
    "What is in the picture?",
    "What stands out in this photo?",
    "What can be seen here?",
)
QUESTIONS_EACH = 10

_USERS_EACH = 3
_OFFERED = 3


def simulate(
    boxes: Sequence[Record], answered: Sequence[Record], split: str, users: int, taste: float
) -> list[Record]:
    """Returns choices about one split's photos, by users who belong to that split alone."""
    random = np.random.RandomState(zlib.crc32(split.encode()))
    offers = _object_offers(boxes, random) + _colour_offers(boxes, answered, random)
    if len(offers) < 2:
        return []
    themes = sorted({things.theme(option) for offer in offers for option in offer["choices"]})
    choices = []
    for user in range(users):
        if user % _USERS_EACH == 0:
            shown = [offers[n] for n in random.permutation(len(offers))[:QUESTIONS_EACH]]
        liking = dict(zip(themes, random.normal(size=len(themes)), strict=True))
        for offer in shown:
            appeal = taste * np.array([liking[things.theme(x)] for x in offer["choices"]])
            answer = offer["choices"][np.argmax(appeal + random.gumbel(size=len(appeal)))]
            choices.append({**offer, "user": f"simulated {split} {user}", "answer": answer})
    return choices


def _object_offers(boxes: Sequence[Record], random: np.random.RandomState) -> list[Record]:
    """Asks what is in each photo, offering its largest kinds of object."""
    offers = []
    for record in boxes:
        x0, y0, x1, y1 = np.reshape(record["corners"], (-1, 4)).T
        largest = np.argsort((x0 - x1) * (y1 - y0), kind="stable")
        present = list(dict.fromkeys(things.usual_name(record["names"][n]) for n in largest))
        if len(present) > 1:
            question = OBJECT_QUESTIONS[random.randint(len(OBJECT_QUESTIONS))]
            offered = present[:_OFFERED]
            offers.append({"photo": record["photo"], "text": question, "choices": offered})
    return offers


def _colour_offers(
    boxes: Sequence[Record], answered: Sequence[Record], random: np.random.RandomState
) -> list[Record]:
    """Takes the real questions whose answer is a colour, offering it and two others."""
    photos = {record["photo"] for record in boxes}
    offers = []
    for record in answered:
        if record["answer"] in things.COLOURS and record["photo"] in photos:
            others = random.permutation([c for c in things.COLOURS if c != record["answer"]])
            offered = [record["answer"], *others[: _OFFERED - 1].tolist()]
            offers.append({"photo": record["photo"], "text": record["text"], "choices": offered})
    return offers
