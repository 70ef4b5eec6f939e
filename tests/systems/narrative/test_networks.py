import jax
import numpy as np
import pytest
from flax import linen as nn

from imagechat_jax.metrics import boxes
from imagechat_jax.systems.narrative.networks.encoders import LSTM
from imagechat_jax.systems.narrative.networks.windows import Lattice, WindowSVM

RANDOM = np.random.RandomState(0)


def drawn(module, *inputs):
    shapes = jax.eval_shape(module.init, jax.random.key(0), *inputs)
    return jax.tree.map(lambda leaf: RANDOM.normal(0, 0.5, leaf.shape).astype("f4"), shapes)


def test_the_lstm_matches_flax_and_stands_still_on_padding():
    lstm, x = LSTM(4), RANDOM.normal(size=(1, 5, 3)).astype("f4")
    inputs = ((np.zeros((1, 4), "f4"),) * 2,), x, np.arange(5)[None] < 3
    variables = drawn(lstm, *inputs)
    _, (ours,) = jax.jit(lstm.apply)(variables, *inputs)

    params, theirs = variables["params"], {}
    pieces = params["inputs_0"]["kernel"], params["recurrent_0"], params["inputs_0"]["bias"]
    for gate, w, u, b in zip("ifog", *(np.split(p, 4, axis=-1) for p in pieces), strict=True):
        theirs |= {f"i{gate}": {"kernel": w}, f"h{gate}": {"kernel": u, "bias": b + (gate == "f")}}
    state, step = inputs[0][0], jax.jit(nn.LSTMCell(4).apply)
    for position in range(3):
        state, _ = step({"params": theirs}, state, x[:, position])
    np.testing.assert_allclose(ours, state, atol=1e-5)


def test_window_scores_equal_an_svm_on_explicit_descriptors():
    lattice, cells = Lattice(4, (2, 4)), RANDOM.normal(size=(1, 4, 4, 3)).astype("f4")
    svm = WindowSVM(lattice, quarters=True, borders=False, normalise=True)
    variables = drawn(svm, cells)
    weights, shape = variables["params"]["Dense_0"]["kernel"], variables["params"]["shape"]
    expected = []
    for x0, y0, x1, y1 in np.rint(lattice.boxes * 4).astype(int):
        window = cells[0, y0:y1, x0:x1]
        parts = [window, *(q for half in np.split(window, 2) for q in np.split(half, 2, axis=1))]
        sums = np.array([part.sum(axis=(0, 1)) for part in parts])
        width, height = (x1 - x0) / 4, (y1 - y0) / 4
        score = (sums / np.linalg.norm(sums, axis=1, keepdims=True) * weights.T).sum()
        expected.append(score + shape["bias"] + [width, height, width * height] @ shape["kernel"])
    found = jax.jit(svm.apply)(variables, cells)
    np.testing.assert_allclose(found[0], np.ravel(expected), atol=1e-3)


def test_iou_counts_pixels():
    for _ in range(20):
        corners = np.sort(RANDOM.randint(0, 11, (2, 2, 2)), axis=1).reshape(2, 4)
        masks = np.zeros((2, 10, 10), bool)
        for mask, (x0, y0, x1, y1) in zip(masks, corners, strict=True):
            mask[y0:y1, x0:x1] = True
        counted = masks.all(axis=0).sum() / max(masks.any(axis=0).sum(), 1)
        assert boxes.iou(*corners / 10) == pytest.approx(counted)


def test_suppression_keeps_the_better_of_two_that_overlap():
    found = np.array([[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.6], [0.5, 0.5, 1, 1]])
    assert boxes.suppress(found, np.array([2, 3, 1]), 0.5, 5).tolist() == [1, 2]


def test_a_box_grows_by_a_quarter_of_its_size_and_stays_inside():
    grown = boxes.grow(np.array([0.2, 0.0, 0.6, 0.8]), 0.25)
    np.testing.assert_allclose(grown, [0.1, 0.0, 0.7, 1.0])


def test_the_attended_box_ignores_a_far_second_peak():
    heat = np.zeros((8, 8))
    heat[1:3, 4:7], heat[7, 0] = 1.0, 0.9
    np.testing.assert_allclose(boxes.around_peak(heat, 0.5), np.array([4, 1, 7, 3]) / 8)
