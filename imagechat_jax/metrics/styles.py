"""Whether a reply sounds like the style that was asked for."""

import re
from collections.abc import Sequence

import numpy as np

_SMOOTHING = 0.1


class StyleClassifier:
    """Multinomial naive Bayes over words and marks, with all styles equally likely.

    Args:
      texts: People's replies.
      styles: The style of each, as a number below `count`.
      count: The number of styles.
    """

    def __init__(self, texts: Sequence[str], styles: Sequence[int], count: int) -> None:
        self._ids: dict[str, int] = {}
        cells = [
            self._ids.setdefault(word, len(self._ids)) * count + int(style)
            for text, style in zip(texts, styles, strict=True)
            for word in _words(text)
        ]
        counts = np.bincount(np.array(cells, int), minlength=len(self._ids) * count)
        smoothed = counts.reshape(-1, count) + _SMOOTHING
        self._log_probs = np.log(smoothed / smoothed.sum(axis=0))

    def percentile(self, text: str, style: int) -> float:
        """The percentage of the other styles that fit the text worse. Chance is 50."""
        known = [self._ids[word] for word in _words(text) if word in self._ids]
        scores = self._log_probs[known].sum(axis=0)
        others = np.delete(scores, style)
        return 100 * float(np.mean((others < scores[style]) + (others == scores[style]) / 2))


def _words(text: str) -> list[str]:
    return re.findall(r"[\w']+|[!?]", text.lower())
