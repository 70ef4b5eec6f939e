import numpy as np
import pytest

from imagechat_jax.data.examples import ConcatenatedTokens, Lookup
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


def test_a_pinned_text_that_is_too_long_loses_its_end():
    tokens, parts = np.array([[5, 6, 7, 8], [9, 0, 0, 0]]), np.array([[0, 1], [1, 0], [-1, -1]])
    column = ConcatenatedTokens(tokens, parts, 4, pinned=1, spare=1, last=np.array([20, 21, 22]))
    assert column[np.arange(3)].tolist() == [[5, 6, 7, 20], [9, 7, 8, 21], [22, 0, 0, 0]]


@pytest.mark.parametrize("order", "CF")
def test_a_lookup_gives_zeros_for_no_row_and_refuses_one_past_the_end(order):
    table = np.array([[1, 2], [3, 4]], np.float16, order=order)
    column = Lookup(table, np.array([[1, -1], [0, 1], [2, 0]]))
    found = column[np.array([1, 0])]
    assert found.tolist() == [[[1, 2], [3, 4]], [[3, 4], [0, 0]]] and found.dtype == table.dtype
    with pytest.raises(IndexError):
        column[np.array([2])]
