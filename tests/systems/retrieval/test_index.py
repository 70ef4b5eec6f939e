import dataclasses
import itertools
from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import load_file

from imagechat_jax.core import manifest
from imagechat_jax.data.replies import ANY_TURN, Candidate
from imagechat_jax.errors import UserError
from imagechat_jax.systems.retrieval import index as indexes
from imagechat_jax.systems.retrieval.index import Index
from imagechat_jax.systems.retrieval.quantised import QuantisedVectors


def make(count, width):
    random = np.random.RandomState(0)
    replies = [Candidate(f"reply {n}", [ANY_TURN, 1, 2, 3][n % 4]) for n in range(count)]
    return Index(replies, random.randn(count, width).astype(np.float32), "weights")


@pytest.fixture
def as_large(monkeypatch):
    monkeypatch.setattr(indexes, "_LARGE", 0)
    monkeypatch.setattr(indexes, "_SHORTLIST", 100)


@pytest.mark.parametrize(("turn", "fit"), [(1, {ANY_TURN, 1}), (5, {ANY_TURN, 2, 3})])
def test_search_orders_the_fitting_replies_and_then_the_rest(turn, fit):
    index, in_style = make(3000, 8), np.arange(3000) % 7 == 0
    context = index.vectors[0]
    scores = (index.vectors @ context + 1.5 * in_style).astype(np.float32)
    expected = sorted(range(3000), key=lambda n: (index.replies[n].turn not in fit, -scores[n]))
    assert list(index.search(context, turn, 1.5 * in_style)) == expected


@pytest.mark.parametrize("turn", [1, 2])
@pytest.mark.parametrize("kind", ["plain", "outlier", "constant", "few", "none fit"])
def test_a_large_index_gives_the_same_order(request, kind, turn):
    index = make(30 if kind == "few" else 3000, 8)
    # Whole numbers make exact sums and many ties, and too wide a range for 8 bits.
    vectors, bonus = np.rint(index.vectors * 200), 50.0 * (np.arange(len(index.replies)) % 7 == 0)
    if kind == "outlier":
        vectors[5] *= 300
    if kind == "constant":
        vectors[:] = 3
    replies = [Candidate("", 3 - turn)] * 3000 if kind == "none fit" else index.replies
    index = dataclasses.replace(index, replies=replies, vectors=vectors)
    context = np.array([1, -1, 2, 0, 1, 0, -2, 1], np.float32)
    expected = list(index.search(context, turn, bonus))
    request.getfixturevalue("as_large")
    assert list(index.search(context, turn, bonus)) == expected


def test_no_score_is_above_its_bound_even_if_every_number_was_rounded_down():
    vectors = np.repeat(np.float32([[3.499]] * 32 + [[-127], [127]]), 8, axis=1) + 1000
    query = np.ones(8, np.float32)
    _, bound = QuantisedVectors(vectors).shortlist(query, np.ones(34, bool), 0.0, count=1)
    assert 0 <= bound - vectors[0] @ query < 0.1


def test_the_first_pass_settles_the_top_ten_of_real_vectors(as_large):
    path = manifest.STARTERS / "retrieval" / manifest.INDEX
    real = Index.from_arrays(load_file(path), path).vectors
    queries, vectors = np.split(np.random.RandomState(0).permutation(real), [20])
    index = Index([Candidate("")] * len(vectors), vectors, "weights")
    for query in queries:
        with mock.patch.object(indexes, "best_first", wraps=indexes.best_first) as passes:
            found = list(itertools.islice(index.search(query, 2), 10))
        scores = vectors @ query
        np.testing.assert_allclose(scores[found], np.sort(scores)[:-11:-1], rtol=1e-5)
        assert not passes.called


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
