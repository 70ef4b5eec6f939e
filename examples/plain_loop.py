"""The generative model in a loop of your own: its module, batches, loss, search and metrics.

python examples/plain_loop.py
"""

import jax
import jax.numpy as jnp
import optax

import imagechat_jax
from imagechat_jax import decoding, metrics, nn


def train(task, examples, steps):
    model, optimizer = task.module, optax.adam(5e-3)

    def loss(params, state, batch, key):
        (logits, target), state = model.apply(
            {**state, "params": params}, batch, rngs={"dropout": key}, mutable=["batch_stats"]
        )
        is_target = target.is_real & batch["mask"][:, None]
        return nn.masked_mean(nn.token_losses(logits, target.ids), is_target), state

    @jax.jit
    def update(params, state, moments, batch, key):
        (value, state), gradients = jax.value_and_grad(loss, has_aux=True)(
            params, state, batch, key
        )
        updates, moments = optimizer.update(gradients, moments)
        return optax.apply_updates(params, updates), state, moments, value

    state = jax.jit(model.init)(jax.random.key(0), task.blank_batch(2))
    params = state.pop("params")
    moments = optimizer.init(params)
    for step, batch in enumerate(imagechat_jax.batches(examples, 64, steps)):
        params, state, moments, value = update(params, state, moments, batch, jax.random.key(step))
        if step % 20 == 0:
            print(f"step {step}: loss {value:.3f}")
    return {**state, "params": params}


def score(task, variables, examples):
    model, options = task.module, decoding.Options(method="beam", width=2, max_length=16)

    def search(variables, batch):
        rows = len(batch["mask"])
        context = model.apply(variables, batch, jnp.ones(rows, bool), method="encode")

        def step(caches, last, position):
            return model.apply(variables, context, caches, last, position, method="step")

        caches = model.empty_caches(rows, options.max_length)
        found = decoding.decode(step, caches, rows, options, task.special_tokens)
        return found.tokens[:, 0], batch["target"]

    guesses, targets = imagechat_jax.predict(search, variables, examples)  # Jitted and sharded.
    text = task.vocabulary.decode
    return metrics.reply_scores([text(ids) for ids in guesses], [[text(ids)] for ids in targets])


def main(steps=100):
    config = imagechat_jax.load_config("generative:smoke")
    config.train.pack = False  # One reply in each row.
    task = imagechat_jax.lookup("task", config.task).prepare(config)
    variables = train(task, task.examples("train", config.data), steps)
    return score(task, variables, task.examples("valid", config.data))


if __name__ == "__main__":
    print(main())
