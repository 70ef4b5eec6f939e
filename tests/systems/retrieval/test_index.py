import numpy as np
import pytest

from imagechat_jax.data.replies import ANY_TURN, Candidate
from imagechat_jax.errors import UserError
from imagechat_jax.systems.retrieval.index import Index


def make(count, width):
    random = np.random.RandomState(0)
    replies = [Candidate(f"reply {n}", [ANY_TURN, 1, 2, 3][n % 4]) for n in range(count)]
    return Index(replies, random.randn(count, width).astype(np.float32), "weights")


@pytest.mark.parametrize(("turn", "fit"), [(1, {ANY_TURN, 1}), (5, {ANY_TURN, 2, 3})])
def test_search_orders_the_fitting_replies_and_then_the_rest(turn, fit):
    index, in_style = make(3000, 8), np.arange(3000) % 7 == 0
    context = index.vectors[0]
    scores = (index.vectors @ context + 1.5 * in_style).astype(np.float32)
    expected = sorted(range(3000), key=lambda n: (index.replies[n].turn not in fit, -scores[n]))
    assert list(index.search(context, turn, 1.5 * in_style)) == expected


@pytest.mark.parametrize("quantised", [False, True])
def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path, quantised):
    make(3, 4).save(tmp_path, quantised)
    whole, clean = (tmp_path / "replies.index").read_bytes(), Index.load(tmp_path, "weights")
    for place, byte in enumerate(whole):
        (tmp_path / "replies.index").write_bytes(
            whole[:place] + bytes([byte ^ 1]) + whole[place + 1 :]
        )
        try:
            loaded = Index.load(tmp_path, "weights")
        except UserError as error:
            assert "replies.index" in str(error)
        else:
            assert loaded.replies == clean.replies
            np.testing.assert_array_equal(loaded.vectors, clean.vectors)
