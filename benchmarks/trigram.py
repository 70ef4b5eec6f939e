"""The perplexity of a modified Kneser-Ney trigram model with a generator's own vocabulary.

    python benchmarks/trigram.py MODEL [--split=test]

It reads the very token ids that the generator predicts, so unknown words, the end token and
the cut of long replies all count alike.
"""

import argparse
import collections
import math

import numpy as np

from imagechat_jax.text.vocabulary import PAD, START
from imagechat_jax.training.model_folder import ModelFolder

ORDER = 3


def ngrams(rows):
    for row in rows:
        ids = [START] * (ORDER - 1) + [token for token in row if token != PAD]
        yield from zip(*(ids[n:] for n in range(ORDER)), strict=False)


class KneserNey:
    """Interpolated, with Chen and Goodman's three discounts for each order."""

    def __init__(self, rows, vocabulary_size):
        self.size, self.levels = vocabulary_size, []
        counts = collections.Counter(ngrams(rows))
        for _ in range(ORDER):
            self.levels.insert(0, self._level(counts))
            # A lower order counts the distinct words before an n-gram, unless it opens a reply.
            lower = collections.Counter()
            for gram, count in counts.items():
                lower[gram[1:]] += count if gram[1:2] == (START,) else 1
            counts = lower

    @staticmethod
    def _level(counts):
        n = collections.Counter(counts.values())
        y = n[1] / (n[1] + 2 * n[2])
        discounts = [0] + [k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3)]
        kept, totals, freed = {}, collections.Counter(), collections.Counter()
        for gram, count in counts.items():
            kept[gram] = count - discounts[min(count, 3)]
            totals[gram[:-1]] += count
            freed[gram[:-1]] += count - kept[gram]
        return kept, totals, freed

    def probability(self, gram):
        odds = 1 / self.size
        for length, (kept, totals, freed) in enumerate(self.levels, 1):
            ending = gram[-length:]
            if total := totals[ending[:-1]]:
                odds = (kept.get(ending, 0) + freed[ending[:-1]] * odds) / total
        return odds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a generative model's folder")
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    task = ModelFolder(arguments.model).only_part().task

    def targets(split):
        examples = task.examples(split, task.config.data)
        return examples.columns["target"][np.arange(len(examples))].tolist()

    model = KneserNey(targets("train"), len(task.vocabulary))
    grams = list(ngrams(targets(arguments.split)))
    for gram in grams[:5]:
        total = sum(model.probability((*gram[:-1], word)) for word in range(model.size))
        assert math.isclose(total, 1), f"The probabilities after {gram[:-1]} sum to {total}."
    mean = np.mean([math.log(model.probability(gram)) for gram in grams])
    print(f"Perplexity {math.exp(-mean):.1f} on {len(grams):,} tokens of {arguments.split}.")


if __name__ == "__main__":
    main()
