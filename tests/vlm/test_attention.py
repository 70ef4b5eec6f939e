"""The custom backward pass, against JAX's own attention and its gradients."""

import jax
import numpy as np
import pytest

from imagechat_jax.pretrained import attention


@pytest.mark.parametrize(("new", "past"), [(5, 0), (257, 9)])
def test_values_and_gradients_match_jax(new, past):
    draw = np.random.default_rng(0)
    queries, weights = draw.normal(size=(2, 2, 6, new, 4)).astype(np.float32)
    keys, values = draw.normal(size=(2, 2, 2, past + new, 4)).astype(np.float32)
    mask = np.tril(draw.random((2, new, past + new)) < 0.5, past) | np.eye(
        new, past + new, past, bool
    )

    def theirs(*parts):
        *parts, mask = parts
        read = jax.nn.dot_product_attention(*(x.swapaxes(1, 2) for x in parts), mask=mask[:, None])
        return read.reshape(2, new, -1)

    def outcome(attend, mask, weights, *parts):
        read, pull_back = jax.vjp(lambda *parts: attend(*parts, mask), *parts)
        return read, *pull_back(weights.reshape(read.shape))

    run, inputs = jax.jit(outcome, static_argnums=0), (mask, weights, queries, keys, values)
    for found, wanted in zip(run(attention.attend, *inputs), run(theirs, *inputs), strict=True):
        np.testing.assert_allclose(found, wanted, atol=2e-5)
