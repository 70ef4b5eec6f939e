import numpy as np
import pytest

from imagechat_jax.data.examples import ConcatenatedTokens
from imagechat_jax.text.vocabulary import NEWLINE


@pytest.mark.parametrize(("pinned", "spare"), [(0, 0), (1, 1)])
def test_joined_texts_lose_their_oldest_unpinned_tokens(pinned, spare):
    random = np.random.RandomState(0)
    tokens = random.randint(5, 99, (30, 6)) * (np.arange(6) < random.randint(7, size=(30, 1)))
    parts = random.randint(-1, 30, (300, 3))
    column = ConcatenatedTokens(tokens, parts, 10, pinned, spare)
    for row, length, numbers in zip(column[np.arange(300)], column.lengths, parts, strict=True):
        texts = [tokens[n][tokens[n] > 0].tolist() if n >= 0 else [] for n in numbers]
        whole = [token for text in texts if text for token in (NEWLINE, *text)][1:]
        head = len(texts[0]) * pinned
        expected = whole[:head] + whole[head:][-(10 - spare - head) :]
        assert row.tolist() == expected + [0] * (10 - len(expected))
        assert length == len(expected) + spare
