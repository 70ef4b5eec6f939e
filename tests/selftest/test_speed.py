import jax
import jax.numpy as jnp
import numpy as np
import pytest

from imagechat_jax import registry
from imagechat_jax.core import configs
from imagechat_jax.pretrained import linear
from imagechat_jax.selftest import flops, runner, speed

X, W = np.ones((3, 5), np.float32), np.ones((5, 5), np.float32)
PRODUCT = 2 * 3 * 5 * 5


def layer(x, w):
    return jnp.tanh(x @ w)


def narrow_layer(x, w):
    return jnp.tanh(linear.project(x, w, None, jnp.bfloat16))


def stacked(body):
    return lambda x, w: jax.lax.scan(lambda x, _: (body(x, w), None), x, length=7)[0]


def gradient(function, argnums=(0, 1)):
    return jax.grad(lambda x, w: function(x, w).sum(), argnums)


@pytest.mark.parametrize(
    ("function", "products"),
    [
        (jax.jit(layer), 1),
        (lambda x, w: jax.vmap(layer, (0, None))(jnp.stack([x, x]), w), 2),
        (lambda x, w: jax.lax.cond(x.any(), layer, lambda x, w: layer(layer(x, w), w), x, w), 2),
        (stacked(layer), 7),
        (gradient(stacked(layer)), 21),
        (gradient(stacked(jax.checkpoint(layer))), 21),
        (gradient(stacked(jax.checkpoint(narrow_layer)), argnums=0), 14),
    ],
)
def test_products_are_counted_through_loops_and_without_recomputation(function, products):
    assert flops.in_products(jax.make_jaxpr(function)(X, W).jaxpr) == products * PRODUCT


def test_timing_credits_a_step_with_its_products():
    found = speed.training("narrative:smoke", "answers", 1000, seconds=0)
    # Each weight of the last layer takes a multiplication and an addition, in each of three passes.
    model = configs.load("narrative:smoke").answers.model
    last_layer = 6 * model.width * model.answers
    assert last_layer < found["flops_per_second"] / found["examples_per_second"] < 10 * last_layer


@pytest.mark.parametrize("system", runner.SYSTEMS)
def test_made_up_examples_are_varied(system):
    """Zeros would flatter a device, and one word would make its gradients queue."""
    config = configs.parts(configs.load(f"{system}:smoke"))[runner.SYSTEMS[system].part]
    examples = registry.lookup("task", config.task).for_compiling(config, 1000).typical_examples(60)
    columns = {name: column[np.arange(60)] for name, column in examples.columns.items()}
    words = next(
        columns[name] for name in ("reply", "target", "question", "ids") if name in columns
    )
    photos = next(columns[name] for name in ("photo", "photo_tokens") if name in columns)
    assert len(np.unique(words)) > 100 and len(np.unique(photos)) > 100
