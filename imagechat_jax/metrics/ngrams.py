"""N-gram counts, and the corpus statistics that every variant of BLEU is made from."""

import math
from collections import Counter
from collections.abc import Sequence

from imagechat_jax.errors import UserError

Words = Sequence[str]
ORDERS = (1, 2, 3, 4)


def count(words: Words, n: int) -> Counter[tuple[str, ...]]:
    return Counter(zip(*(words[start:] for start in range(n)), strict=False))


def check_references(references: Sequence) -> None:
    """Refuses an empty list, and a bare string, which would be a reference for each letter."""
    if isinstance(references, str) or not len(references):
        raise UserError(f"Each guess needs a list of one or more references, not {references!r}.")


def check_corpus(guesses: Sequence, references: Sequence[Sequence]) -> None:
    if len(guesses) != len(references):
        raise UserError(f"There are {len(guesses)} guesses but {len(references)} reference lists.")
    if not len(guesses):
        raise UserError("There are no examples to score. Choose a split that has some.")
    for group in references:
        check_references(group)


def bleu_statistics(
    guesses: Sequence[Words], references: Sequence[Sequence[Words]]
) -> tuple[list[int], list[int], float]:
    """Clipped matches and guessed n-grams for each order, and the brevity factor."""
    check_corpus(guesses, references)
    matches, totals, expected = [0] * len(ORDERS), [0] * len(ORDERS), 0
    for guess, group in zip(guesses, references, strict=True):
        # The closest reference sets the length, and the shorter of two that are as close.
        expected += min((abs(len(words) - len(guess)), len(words)) for words in group)[1]
        for n in ORDERS:
            found, allowed = count(guess, n), count(group[0], n)
            for words in group[1:]:
                allowed |= count(words, n)
            matches[n - 1] += (found & allowed).total()
            totals[n - 1] += found.total()
    brevity = math.exp(min(0, 1 - expected / totals[0])) if totals[0] else 0.0
    return matches, totals, brevity
