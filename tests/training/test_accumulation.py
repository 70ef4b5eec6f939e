import jax
import numpy as np
import optax
import pytest

from imagechat_jax import registry
from imagechat_jax.core import migration, sharding
from imagechat_jax.data.examples import BatchSchedule, sharded_batches
from imagechat_jax.training import step as steps

NO_NOISE = {
    "model.encoder.dropout": 0.0,
    "model.photo_dropout": 0.0,
    "model.context_dropout": 0.0,
    "model.photo_batch_norm": False,
}


def test_slices_of_unequal_tokens_give_the_whole_batchs_loss_and_gradients(smoke):
    def results(slices):
        config = smoke("generative", {**NO_NOISE, "train.accumulate": slices})
        task = registry.lookup("task", "generative").prepare(config)
        examples, mesh = task.examples("train", config.data), sharding.make_mesh()
        optimizer, random = optax.sgd(1.0), np.random.RandomState(0)
        shapes = jax.eval_shape(task.module.init, jax.random.key(0), task.blank_batch(2))
        variables = jax.tree.map(lambda x: random.normal(0, 0.3, x.shape).astype(x.dtype), shapes)
        start = steps.new_state(variables, optimizer)
        placed = sharding.for_state(start, mesh, False)
        step = steps.make_step(task, optimizer, placed, mesh)
        # The second batch has two rows, which leaves a slice empty.
        for batch in sharded_batches(examples, BatchSchedule(18, 16, 2, 0, slices), 0, mesh):
            state, metrics = step(sharding.to_devices(start, placed), {}, batch)
            moved = jax.tree.map(np.subtract, variables, sharding.to_host(state.variables))
            yield from (metrics["loss"], np.concatenate(jax.tree.leaves(moved), axis=None))

    for sliced, whole in zip(results(3), results(1), strict=True):
        np.testing.assert_allclose(sliced, whole, rtol=0, atol=1e-5 * np.abs(whole).max())


def test_batch_statistics_follow_the_slices(train):
    assert np.isfinite(train({"train.accumulate": 2, "model.style_batch_norm": True})["loss"])


def test_a_stored_config_without_the_field_is_not_sliced(smoke):
    config = smoke("retrieval").unlock()
    del config.train["accumulate"]
    assert migration.completed(config).train.accumulate == 1


@pytest.mark.parametrize("seed", [0, 1])
def test_a_mixture_keeps_its_quotas_and_reaches_all_rows_alike(smoke, seed):
    config = smoke("retrieval", {"train.batch_size": 5, "seed": seed})
    plan = BatchSchedule.of(config, 20, mixture=((6, 6), (12, 3), (2, 3)))
    epochs = np.concatenate([plan.rows(step) for step in range(12)]).reshape(4, 12)
    assert all(np.histogram(rows, [0, 6, 18, 20])[0].tolist() == [6, 3, 3] for rows in epochs)
    assert np.bincount(epochs.ravel()).tolist() == [4] * 6 + [1] * 12 + [6] * 2
