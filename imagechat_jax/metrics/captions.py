"""Corpus BLEU and CIDEr-D as coco-caption computes them, times 100."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from imagechat_jax.errors import UserError
from imagechat_jax.metrics import ngrams
from imagechat_jax.metrics.ngrams import ORDERS, Words

_LENGTH_SIGMA = 6
_CLITICS = re.compile(r"(?<=\w)(n't|'s|'m|'d|'re|'ve|'ll)\b|(?<=\bcan)(not)\b")
_TOKEN = re.compile(
    r"""
    (?<=\s)(?:n't|'(?:s|m|d|re|ve|ll))\b
    | (?:[a-z]\.){2,} | \b(?:mrs?|ms|dr|st|mt|etc)\.
    | \w+(?:(?:[-/&'.]|(?<=\d)[,:](?=\d))\w+)*
    | [][(){}$%&#@*+=/<>]
    """,
    re.VERBOSE,
)


def tokenise(text: str) -> list[str]:
    """Lower-case Penn Treebank tokens without punctuation, approximating Stanford's tokeniser."""
    return _TOKEN.findall(_CLITICS.sub(r" \g<0>", text.lower().replace("’", "'")))


def summary(guesses: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """BLEU-1 to BLEU-4 and CIDEr-D of raw texts."""
    ngrams.check_corpus(guesses, references)
    found = [tokenise(text) for text in guesses]
    wanted = [[tokenise(text) for text in group] for group in references]
    scores = {f"bleu{n}": score for n, score in zip(ORDERS, bleu(found, wanted), strict=True)}
    return {**scores, "cider_d": cider_d(found, wanted)}


def bleu(guesses: Sequence[Words], references: Sequence[Sequence[Words]]) -> list[float]:
    """Corpus BLEU-1 to BLEU-4 of token lists."""
    matches, totals, brevity = ngrams.bleu_statistics(guesses, references)
    precisions = [(hit + 1e-15) / (seen + 1e-9) for hit, seen in zip(matches, totals, strict=True)]
    return [100 * brevity * math.prod(precisions[:n]) ** (1 / n) for n in ORDERS]


def cider_d(guesses: Sequence[Words], references: Sequence[Sequence[Words]]) -> float:
    """Mean CIDEr-D of token lists. It runs from 0 to 1,000, as papers print it."""
    return fmean(cider_d_by_item(guesses, references))


def cider_d_by_item(guesses: Sequence[Words], references: Sequence[Sequence[Words]]) -> list[float]:
    """Each item's CIDEr-D. An n-gram's weight is its rarity among these items' references."""
    ngrams.check_corpus(guesses, references)
    if len(guesses) < 2:
        raise UserError(
            "CIDEr-D weighs words by their rarity across items, so one item always scores 0. "
            "Score two or more together."
        )
    frequency: Counter[tuple[str, ...]] = Counter()
    for group in references:
        frequency.update({gram for text in group for n in ORDERS for gram in ngrams.count(text, n)})

    def weigh(words: Words, n: int) -> dict[tuple[str, ...], float]:
        return {
            gram: uses * math.log(len(guesses) / max(1, frequency[gram]))
            for gram, uses in ngrams.count(words, n).items()
        }

    def score(guess: Words, group: Sequence[Words]) -> float:
        found = {n: weigh(guess, n) for n in ORDERS}
        return 1000 * fmean(
            _clipped_cosine(found[n], weigh(words, n)) * _length_factor(guess, words)
            for words in group
            for n in ORDERS
        )

    return list(map(score, guesses, references))


def _clipped_cosine(found: dict, wanted: dict) -> float:
    shared = sum(min(found.get(gram, 0), weight) * weight for gram, weight in wanted.items())
    return shared / (math.hypot(*found.values()) * math.hypot(*wanted.values()) or 1)


def _length_factor(guess: Words, reference: Words) -> float:
    # coco-caption measures length in bigrams.
    gap = max(0, len(guess) - 1) - max(0, len(reference) - 1)
    return math.exp(-(gap**2) / (2 * _LENGTH_SIGMA**2))
