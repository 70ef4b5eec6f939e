import math
import random

import pytest
from nltk.translate.bleu_score import corpus_bleu

from imagechat_jax.errors import UserError
from imagechat_jax.metrics import replies
from imagechat_jax.metrics.word_overlap import overlap_scores

HAPPY = "I'm so happy, the dog is cute!", "i am happy that a dog is so cute"
HOUSE = "what a lovely old house that is", "what a lovely old house that was"


def random_texts(seed, count, shortest=0):
    rng = random.Random(seed)
    words = ["the", "dog", "is", "so", "cute", "!"]
    return [" ".join(rng.choices(words, k=rng.randint(shortest, 12))) for _ in range(count)]


@pytest.mark.parametrize(
    ("metric", "texts", "expected"),
    [
        (replies.f1, HAPPY, 0.8),
        (replies.f1, HOUSE, 0.833333),
        (replies.f1, ("nice", "nice"), 1),
        (replies.f1, ("the", "a"), 0),
        (replies.sentence_bleu4, HAPPY, 2.520147280566e-07),
        (replies.sentence_bleu4, HOUSE, 0.759835685652),
        (replies.sentence_bleu4, ("nice", "nice"), 1e-9),
        (replies.sentence_bleu4, ("the", "a"), 1e-9),
        (replies.rouge_l_recall, HAPPY, 0.625),
        (replies.rouge_l_recall, HOUSE, 0.833333),
        (replies.rouge_l_recall, ("the children were running", "child runs fast"), 0.666667),
    ],
)
def test_scores_match_parlais(metric, texts, expected):
    assert metric(texts[0], texts[1:]) == pytest.approx(100 * expected)


def test_normalisation():
    assert replies.normalise(" The dog's\nan A-lister, then!") == "dog s lister then"


def test_corpus_bleu_matches_nltk():
    guesses = random_texts(0, 60, shortest=4)
    references = [random_texts(seed, 1 + seed % 3, shortest=7) for seed in range(1, 61)]
    expected = corpus_bleu([[t.split() for t in g] for g in references], [*map(str.split, guesses)])
    assert 0 < replies.corpus_bleu4(guesses, references) == pytest.approx(100 * expected)


def test_summary_takes_the_best_reference_and_allows_empty_replies():
    found = replies.summary(["so so very good", ""], [["bad", "so so very good"], ["bad"]])
    assert found == pytest.approx(
        {
            "f1": 50,
            "bleu4_sentence": 50,
            "bleu4_corpus": 100 * math.exp(1 - 5 / 4),
            "rouge_l_recall": 50,
            "distinct1": 75,
            "distinct2": 100,
            "words": 2,
        }
    )


@pytest.mark.parametrize("seed", range(3))
def test_best_constant_reply_equals_trying_every_pair(seed):
    texts = random_texts(seed, 40)
    totals = {text: sum(replies.f1(text, [other]) for other in texts) for text in texts}
    best = replies.best_constant_reply(texts)
    assert totals[best] == pytest.approx(max(totals.values()))
    assert replies.best_constant_reply(texts[::-1]) == best


def test_best_constant_reply_of_too_many_and_of_no_words(monkeypatch):
    monkeypatch.setattr(replies, "_CONSTANT_REPLY_SAMPLE", 50)
    assert replies.best_constant_reply([f"a{n}" for n in range(100)] + ["yes"] * 50) == "yes"
    assert replies.best_constant_reply(["!", "!"]) == "!"


@pytest.mark.parametrize(
    ("guesses", "references", "message"),
    [
        ([], [], "no examples"),
        (["a"], [], "1 guesses but 0"),
        (["a"], ["a"], "a list of one or more"),
        (["a"], [[]], "a list of one or more"),
    ],
)
def test_misshapen_references_are_refused(guesses, references, message):
    with pytest.raises(UserError, match=message):
        replies.summary(guesses, references)


def test_word_overlap_counts_a_shared_token_once_and_discounts_common_ones():
    candidates = ["DOG dog!", "the cat", "", "fish"]
    norm = (4 * 2) ** 0.25  # Four query tokens, and two distinct ones in each candidate.
    plain = overlap_scores("The dog, dog", candidates)
    weighted = overlap_scores("The dog, dog", candidates, {"the": 99})
    assert plain == pytest.approx([1 / norm, 1 / norm, 0, 0])
    assert weighted == pytest.approx([1 / norm, 1 / (1 + math.log(100)) / norm, 0, 0])
