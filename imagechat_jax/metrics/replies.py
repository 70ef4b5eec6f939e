"""Word-overlap scores for generated replies, as percentages. They follow ParlAI's."""

import itertools
import math
import re
import string
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from imagechat_jax.errors import UserError
from imagechat_jax.metrics import ngrams
from imagechat_jax.metrics.stems import stem
from imagechat_jax.metrics.word_overlap import tokenise

_PUNCTUATION = str.maketrans(string.punctuation, " " * len(string.punctuation))
_ARTICLES = re.compile(r"\b(?:an?|the)\b")
_FUSED_WORDS = re.compile(r"\b(gon(?=na\b)|wan(?=na\b)|got(?=ta\b)|gim(?=me\b)|lem(?=me\b))")
_ROUGE_CHARACTERS = 665
_CONSTANT_REPLY_SAMPLE = 100_000


def normalise(text: str) -> str:
    """Lower case, without ASCII punctuation, articles or extra spaces."""
    return " ".join(_words(text))


def f1(guess: str, references: Sequence[str]) -> float:
    """Unigram F1 of normalised words, against the reference that suits the guess best."""
    ngrams.check_references(references)
    found = Counter(_words(guess))
    return max(
        200 * (found & wanted).total() / max(1, found.total() + wanted.total())
        for wanted in map(Counter, map(_words, references))
    )


def sentence_bleu4(guess: str, references: Sequence[str]) -> float:
    """BLEU-4 of one normalised reply. An order with no match counts 1e-12 matches."""
    from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

    ngrams.check_references(references)
    # Splitting on " " makes an empty text one empty word, as in ParlAI.
    found, *wanted = (normalise(text).split(" ") for text in (guess, *references))
    smoothing = SmoothingFunction(epsilon=1e-12).method1
    return 100.0 * sentence_bleu(wanted, found, smoothing_function=smoothing)


def corpus_bleu4(guesses: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """Unsmoothed corpus BLEU-4 on lower-case word tokens, with punctuation and articles kept."""
    ngrams.check_corpus(guesses, references)
    matches, totals, brevity = ngrams.bleu_statistics(
        [tokenise(text) for text in guesses],
        [[tokenise(text) for text in group] for group in references],
    )
    return 100 * brevity * (math.prod(matches) / max(1, math.prod(totals))) ** 0.25


def rouge_l_recall(guess: str, references: Sequence[str]) -> float:
    """The longest common subsequence of stems over the reference's length, at its best.

    py-rouge looks irregular words up in all of WordNet's exceptions; `stems` has the common ones.
    """
    ngrams.check_references(references)
    found = _stems(guess)
    return max(
        100 * _common_length(found, wanted) / max(1, len(wanted))
        for wanted in map(_stems, references)
    )


def distinct(texts: Sequence[str], n: int) -> float:
    """Different n-grams as a share of all those in the normalised texts. More text scores lower."""
    counts: Counter[tuple[str, ...]] = Counter()
    for text in texts:
        counts.update(ngrams.count(_words(text), n))
    return 100 * len(counts) / max(1, counts.total())


def summary(guesses: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Every score, and the mean number of space-separated words in a guess."""
    ngrams.check_corpus(guesses, references)
    return {
        "f1": fmean(map(f1, guesses, references)),
        "bleu4_sentence": fmean(map(sentence_bleu4, guesses, references)),
        "bleu4_corpus": corpus_bleu4(guesses, references),
        "rouge_l_recall": fmean(map(rouge_l_recall, guesses, references)),
        "distinct1": distinct(guesses, 1),
        "distinct2": distinct(guesses, 2),
        "words": fmean(len(text.split()) for text in guesses),
    }


def best_constant_reply(replies: Sequence[str]) -> str:
    """The reply with the best mean F1 against all of them, whatever their order.

    It is exact up to 100,000 replies. Beyond that it is the best within a fixed sample so large.
    """
    if not len(replies):
        raise UserError("There are no replies to choose from. Choose a split that has some.")
    pool = sorted(replies)
    if len(pool) > _CONSTANT_REPLY_SAMPLE:
        chosen = np.random.default_rng(0).choice(len(pool), _CONSTANT_REPLY_SAMPLE, replace=False)
        pool = [pool[index] for index in chosen]
    return pool[int(_summed_f1([_words(text) for text in pool]).argmax())]


def _summed_f1(texts: list[list[str]]) -> np.ndarray:
    """Each text's F1 summed over all the texts, without comparing pairs.

    Count a word's second use in a text as another item than its first. Overlap is then a dot
    product of items, and F1 = 2 overlap / (sum of lengths), so texts of one length can be pooled.
    """
    from scipy import sparse

    ids: defaultdict[tuple[str, int], int] = defaultdict(itertools.count().__next__)
    items = []
    for words in texts:
        uses: dict[str, int] = {}
        for word in words:
            uses[word] = use = uses.get(word, 0) + 1
            items.append(ids[word, use])
    sizes = np.array([len(words) for words in texts])
    lengths, kinds = np.unique(sizes, return_inverse=True)
    rows, columns = np.repeat(np.arange(len(texts)), sizes), np.array(items, int)
    ones = np.ones(len(items))
    holds = sparse.csr_array((ones, (rows, columns)), shape=(len(texts), len(ids)))
    pooled = sparse.csr_array((ones, (columns, kinds[rows])), shape=(len(ids), len(lengths)))
    totals = np.zeros(len(texts))
    for length in lengths[lengths > 0]:
        alike = np.flatnonzero(sizes == length)
        totals[alike] = holds[alike] @ (pooled @ (2 / (length + lengths)))
    return totals


def _words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split()


def _stems(text: str) -> list[str]:
    plain = re.sub("[^a-z0-9]", " ", normalise(text)[:_ROUGE_CHARACTERS])
    return [stem(word) for word in _FUSED_WORDS.sub(r"\1 ", plain).split()]


def _common_length(first: list[str], second: list[str]) -> int:
    row = [0] * (len(second) + 1)
    for word in first:
        above, row = row, [0]
        for index, other in enumerate(second):
            row.append(above[index] + 1 if word == other else max(row[-1], above[index + 1]))
    return row[-1]
