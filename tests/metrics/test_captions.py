import pytest

from imagechat_jax.errors import UserError
from imagechat_jax.metrics import captions

GUESSES = ["A dog runs on the grass.", "Two men can't ride a horse", "pizza pizza", ""]
REFERENCES = [
    ["A dog runs on the wet grass, happily.", "The dog's running."],
    ["Two men ride a brown horse.", "Men can't ride a horse well!", "A horse."],
    ["A pizza on a well-lit table."],
    ["A cat."],
]


def test_summary_matches_pycocoevalcap_and_its_tokeniser():
    expected = {
        "bleu1": 71.486645,
        "bleu2": 67.54853,
        "bleu3": 64.777645,
        "bleu4": 62.098898,
        "cider_d": 207.492506,
    }
    assert captions.summary(GUESSES, REFERENCES) == pytest.approx(expected)


def test_tokens_match_stanfords():
    text = "The man's T-shirt isn't 3.5 or 1,000 years old, St. Louis... We cannot wait!"
    expected = "the man 's t-shirt is n't 3.5 or 1,000 years old st. louis we can not wait"
    assert " ".join(captions.tokenise(text)) == expected


def test_empty_guesses_score_zero():
    assert set(captions.summary([""] * 4, REFERENCES).values()) == {0}


def test_one_item_is_refused():
    with pytest.raises(UserError, match="two or more"):
        captions.summary(GUESSES[:1], REFERENCES[:1])
