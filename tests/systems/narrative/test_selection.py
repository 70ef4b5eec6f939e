"""Sentence selection, on a scene whose questions and answers are given."""

import numpy as np
import pytest
from PIL import Image

from imagechat_jax.core import configs
from imagechat_jax.systems.narrative import caption_questions, selection
from imagechat_jax.systems.narrative.claims import Claim, statement
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.scene import Scene
from imagechat_jax.systems.narrative.topics import presumed_words


class ScriptedParts:
    """They write the given questions, answer them as given, and see all words but `unseen`."""

    def __init__(self, script, unseen=()):
        self.settings = configs.load("narrative:best").narration
        self.settings.thing_from = 0.5
        self._script, self._unseen = script, unseen

    def regions(self, crop):
        return [crop]

    def word_probabilities(self, crop):
        words = (word for row in self._script for word in presumed_words(f"{row[0]} {row[1]}"))
        return {word: 0.0 if word in self._unseen else 0.4 for word in words}

    def write(self, part, crops, openings, beams):
        return [[(question, -3.0) for question, _, _ in self._script] for _ in crops]

    def answer_labels(self):
        return [answer for _, answer, _ in self._script]

    def answer_probabilities(self, questions, crops):
        return np.array([[p * (q == asked) for q, _, p in self._script] for asked in questions])

    def has_precedent(self, question, answer):
        return (question, answer) != ("What is the car doing?", "walking")


def told(script, **options):
    scene = Scene(ScriptedParts(script, **options), PhotoCrop.of(Image.new("RGB", (8, 8))))
    return " ".join(claim.text for claim in selection.select(scene))


def claim(pair):
    question, answer = pair.split("? ")
    return Claim(statement(question, answer), question + "?", answer, None)


@pytest.mark.parametrize(
    ("first", "second", "clash"),
    [
        ("What is the man doing? surfing", "What is he riding? surfboard", True),
        ("What is the man doing? skiing", "What is the person doing? snowboarding", True),
        ("What is the man playing? tennis", "What sport is this? tennis", True),
        ("What color is the man's hat? red", "What color is his hat? blue", True),
        ("What room is this? kitchen", "Is this a bathroom? yes", True),
        ("What is the weather like? sunny", "Is it raining? yes", True),
        ("What is the dog doing? running", "Where is the dog sitting? grass", True),
        ("How many zebras are there? 2", "What does this photo show? zebras", True),
        ("Where is the pizza? plate", "What is on the plate? pizza", True),
        ("What color is the bus? red", "What color is the sign? green", False),
        ("What animal is this? cat", "What color is the cat? black", False),
        ("What is the man holding? kite", "What is the man wearing? hat", False),
        ("What is the cat doing? sleeping", "Where is the cat lying? bed", False),
    ],
)
def test_repeats_and_contradictions_clash(first, second, clash):
    assert claim(first).clashes_with(claim(second)) == clash
    assert claim(second).clashes_with(claim(first)) == clash


def test_a_narrative_goes_from_the_subject_to_the_weather():
    script = [
        ("What is the weather like?", "sunny", 0.9),
        ("What color is the board?", "white", 0.9),
        ("What is the man wearing?", "wetsuit", 0.9),
        ("What is the man doing?", "surfing", 0.9),
        ("What does this photo show?", "man", 0.9),
    ]
    assert told(script) == (
        "This photo shows a man. He is surfing. He is wearing a wetsuit. The board is white. "
        "The weather is sunny."
    )


@pytest.mark.parametrize(
    "row",
    [
        ("What color is the car?", "red", 0.2),
        ("What is the car doing?", "walking", 0.6),
        ("Is the woman pregnant?", "yes", 0.99),
        ("What is the woman?", "asian", 0.99),
        ("What color is the zebra?", "white", 0.99),
        ("What is the woman holding?", "zebra", 0.6),
        ("What is the woman holding?", "yes", 0.99),
        ("What is the man holding?", "cup", 0.8),
    ],
)
def test_what_is_unsure_prying_unseen_or_at_odds_is_passed_over(row):
    script = [("What is the woman doing?", "cooking", 0.99), row]
    assert told(script, unseen=["zebra"]) == "The woman is cooking."


@pytest.mark.parametrize(
    ("caption", "statements"),
    [
        (
            "Two brown cows graze in a grassy field at sunset.",
            "The cows are brown. This photo was taken in the field. The field is grassy. "
            "It is sunset. "
            "This photo shows cows. The cows are grazing. The cows are grazing in the field.",
        ),
        (
            "A woman in a helmet is playing polo next to a fence",
            "This photo shows a woman. The woman is wearing a helmet. The woman is playing polo.",
        ),
        ("A desk with a cat sleeping.", "This photo shows a desk. The desk has a cat."),
        ("An old black man.", "This photo shows a man."),
        ("?", ""),
    ],
)
def test_questions_read_off_a_caption_restate_it(caption, statements):
    found = " ".join(statement(*pair) for pair in caption_questions.pairs(caption))
    assert found.startswith(statements) and bool(found) == bool(statements)
