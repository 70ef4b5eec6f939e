"""What must hold of every metric, on seeded random input."""

import random

import numpy as np
import pytest

from imagechat_jax.metrics import captions, ranking, replies, vqa

WORDS = ["dog", "dogs", "cat", "runs", "ran", "red", "big", "the", "a", "café", "2", "!", "😀"]
PAIRWISE = [replies.f1, replies.sentence_bleu4, replies.rouge_l_recall]


def sentences(rng, count):
    return [" ".join(rng.choices(WORDS, k=rng.randrange(9))) for _ in range(count)]


@pytest.mark.parametrize("metric", PAIRWISE)
def test_a_score_is_a_percentage_that_ignores_case_and_the_references_order(metric):
    rng = random.Random(0)
    for _ in range(100):
        guess, *references = sentences(rng, 4)
        score = metric(guess, references)
        assert 0 <= score <= 100
        assert metric(f" {guess.upper()}. ", references[::-1]) == pytest.approx(score)


@pytest.mark.parametrize("metric", PAIRWISE)
def test_a_reference_scores_100_and_other_words_nothing(metric):
    for text in sentences(random.Random(1), 50):
        reference = f"one small brown fox {text}"
        assert metric(reference, ["else", reference]) == pytest.approx(100)
        assert metric("quite unlike any other", [reference]) == pytest.approx(0, abs=1e-6)


def test_f1_is_symmetric_and_ignores_word_order():
    rng = random.Random(2)
    for _ in range(200):
        first, second = sentences(rng, 2)
        backwards = " ".join(first.split()[::-1])
        assert replies.f1(first, [second]) == replies.f1(second, [backwards])


def test_saying_more_never_lowers_recall():
    rng = random.Random(3)
    for _ in range(200):
        guess, more, reference = sentences(rng, 3)
        before = replies.rouge_l_recall(guess, [reference])
        assert replies.rouge_l_recall(f"{more} {guess} {more}", [reference]) >= before


@pytest.mark.parametrize("summary", [replies.summary, captions.summary])
def test_corpus_scores_ignore_the_order_of_the_items(summary):
    rng = random.Random(4)
    for _ in range(10):
        items = [(guess, [guess + " red", *sentences(rng, 2)]) for guess in sentences(rng, 8)]
        scores = summary(*zip(*items, strict=True))
        assert summary(*zip(*rng.sample(items, 8), strict=True)) == pytest.approx(scores)
        assert all(0 <= v <= (1000 if name == "cider_d" else 100) for name, v in scores.items())


def test_repeating_the_texts_halves_distinct():
    for seed in range(30):
        texts = sentences(random.Random(seed), 6)
        assert replies.distinct(texts * 2, 2) == pytest.approx(replies.distinct(texts, 2) / 2)


def test_vqa_accuracy_depends_only_on_how_many_agree():
    rng = random.Random(5)
    for _ in range(100):
        people = rng.choices(["red", "blue", "2", "no", "big dog"], k=10)
        expected = [0, 0.3, 0.6, 0.9, 1][min(people.count("red"), 4)]
        assert vqa.accuracy("red", people) == pytest.approx(expected)


def test_ranks_depend_only_on_the_order_of_the_scores():
    rng = np.random.default_rng(0)
    true, others = rng.integers(5, size=200), rng.integers(5, size=(200, 9))
    found = ranking.ranks(true, others)
    assert set(found) <= set(range(1, 11)) and len(set(found)) > 5
    np.testing.assert_array_equal(
        ranking.ranks(np.exp(true), np.exp(rng.permuted(others, axis=1))), found
    )


def test_recall_lies_in_its_interval_which_grouping_never_narrows():
    rng = np.random.default_rng(1)
    for size in rng.integers(1, 40, 100):
        ranks, groups = rng.integers(1, 9, size), rng.integers(6, size=size)
        grouped, apart = ranking.recall_summary(ranks, groups), ranking.recall_summary(ranks, None)
        assert grouped["r@1"] == apart["r@1"] <= grouped["r@5"]
        for name in ("r@1", "r@5"):
            low, high = grouped[f"{name}_interval"]
            assert 0 <= low <= grouped[name] <= high <= 100
            plain = apart[f"{name}_interval"]
            assert high - low >= plain[1] - plain[0] - 1e-9
