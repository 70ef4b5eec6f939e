import jax
import jax.numpy as jnp
import numpy as np
import pytest

from imagechat_jax.systems.generative.model import word_scores


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 1e-2)])
def test_the_gradients_are_those_of_a_plain_product(dtype, tolerance):
    random = np.random.RandomState(0)
    shapes = (3, 4), (5000, 4), (3, 5000)  # Two whole blocks of words, and part of a third.
    x, words, gradient = (random.randn(*shape).astype(jnp.dtype(dtype)) for shape in shapes)
    found = jax.jit(lambda *inputs: jax.vjp(word_scores, *inputs)[1](gradient))(x, words)
    x, words, gradient = (array.astype(float) for array in (x, words, gradient))
    for ours, exact in zip(found, (gradient @ words, gradient.T @ x), strict=True):
        assert ours.dtype == dtype
        assert abs(np.asarray(ours, float) - exact).max() < tolerance * abs(exact).max()
