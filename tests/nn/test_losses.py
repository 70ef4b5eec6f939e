import jax
import numpy as np
import pytest
from scipy.special import logsumexp

from imagechat_jax.nn import losses

in_batch = jax.jit(jax.value_and_grad(losses.in_batch_loss, argnums=(0, 1), has_aux=True))
CONTEXTS, REPLIES = np.random.RandomState(0).randn(2, 9, 4).astype(np.float32)
IDS = np.array([0, 1, 2, 1, 3, 4, 0, 5, 6])


def test_in_batch_loss_leaves_out_padding_and_copies_of_the_true_reply():
    expected, hits = [], []
    for row in range(7):
        columns = [row, *(n for n in range(7) if IDS[n] != IDS[row])]
        scores = REPLIES[columns] @ CONTEXTS[row]
        expected.append(logsumexp(scores) - scores[0])
        hits.append(scores.argmax() == 0)
    (loss, accuracy), gradients = in_batch(CONTEXTS, REPLIES, IDS, np.arange(9) < 7)
    assert loss == pytest.approx(np.mean(expected), rel=1e-5)
    assert accuracy == pytest.approx(np.mean(hits))
    for gradient in np.array(gradients):
        assert gradient[:7].all() and not gradient[7:].any()


@pytest.mark.parametrize("real_rows", [0, 1])
def test_a_batch_with_no_negatives_has_no_loss_and_no_gradient(real_rows):
    (loss, _), gradients = in_batch(CONTEXTS, REPLIES, IDS, np.arange(9) < real_rows)
    assert loss == 0 and not np.array(gradients).any()


def test_a_collapsed_model_has_no_accuracy():
    (_, accuracy), _ = in_batch(0 * CONTEXTS, REPLIES, IDS, np.ones(9, bool))
    assert accuracy == 0
