"""The training state, its optimiser, and the one compiled step that advances it."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.sharding import Mesh
from ml_collections import ConfigDict

from imagechat_jax.core import cpu_kernels, sharding
from imagechat_jax.nn.layers import Batch
from imagechat_jax.training.task import LossOutput, Task, Variables


@struct.dataclass
class TrainState:
    step: jax.Array  # int32 []: the updates made so far.
    variables: Variables  # Without the frozen collection.
    optimizer: Any


def schedule(train: ConfigDict, steps: int) -> optax.Schedule:
    warmup = int(train.warmup * steps)
    rate, rest = train.learning_rate, max(steps - warmup, 1)
    after = {
        "constant": optax.constant_schedule(rate),
        "linear": optax.linear_schedule(rate, 0, rest),
        "exponential": optax.exponential_decay(rate, rest, train.final_rate_share),
    }[train.schedule]
    if not warmup:
        return after
    ramp = optax.linear_schedule(rate / warmup, rate, warmup)
    return optax.join_schedules([ramp, after], [warmup])


def make_optimizer(task: Task, steps: int) -> optax.GradientTransformation:
    train = task.config.train

    def scale_by_name(updates: Any, _: Any) -> Any:
        def scale(path: Any, update: jax.Array) -> jax.Array:
            return update * task.rate_scale(jax.tree_util.keystr(path, simple=True, separator="/"))

        return jax.tree.map_with_path(scale, updates)

    def is_matrix(params: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf.ndim > 1, params)

    decay = optax.add_decayed_weights(train.weight_decay, is_matrix)
    return optax.chain(
        optax.clip_by_global_norm(train.clip_norm) if train.clip_norm else optax.identity(),
        *{
            "adam": [optax.scale_by_adam(), decay],
            "rmsprop": [optax.scale_by_rms(0.99), decay],
            "sgd": [decay, optax.trace(0.9)],
        }[train.optimizer],
        optax.scale_by_learning_rate(schedule(train, steps)),
        optax.stateless(scale_by_name),
    )


def new_state(variables: Variables, optimizer: optax.GradientTransformation) -> TrainState:
    return TrainState(jnp.zeros((), jnp.int32), variables, optimizer.init(variables["params"]))


def make_step(
    task: Task, optimizer: optax.GradientTransformation, shardings: TrainState, mesh: Mesh
) -> jax.stages.Wrapped:
    """Returns the jitted `step(state, frozen, batch)`, which reuses the state's memory.

    `frozen` is used wherever it lies. With `train.accumulate`, `batch` is a `stacked` one.
    """
    seed, is_sliced = task.config.seed, task.config.train.accumulate > 1

    def step(
        state: TrainState, frozen: Any, batch: Batch
    ) -> tuple[TrainState, dict[str, jax.Array]]:
        key = jax.random.fold_in(jax.random.key(seed), state.step)
        params, differentiate = state.variables["params"], _accumulated if is_sliced else _gradients
        gradients, result = differentiate(task, {**state.variables, "frozen": frozen}, batch, key)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, params)
        params = optax.apply_updates(params, updates)
        variables = {**state.variables, **result.updated, "params": params}
        return TrainState(state.step + 1, variables, optimizer_state), {
            "loss": result.loss,
            **result.metrics,
        }

    everywhere, is_float32 = sharding.replicated(mesh), task.config.train.dtype == "float32"
    return jax.jit(
        step,
        in_shardings=(shardings, None, sharding.by_rows(mesh)),
        out_shardings=(shardings, everywhere),
        donate_argnums=0,
        compiler_options=cpu_kernels.for_float32(mesh) if is_float32 else None,
    )


def _gradients(
    task: Task, variables: Variables, batch: Batch, key: jax.Array
) -> tuple[Any, LossOutput]:
    def loss(params: Any) -> tuple[jax.Array, LossOutput]:
        result = task.loss({**variables, "params": params}, batch, key)
        return result.loss, result

    return jax.grad(loss, has_aux=True)(variables["params"])


def _accumulated(
    task: Task, variables: Variables, batch: Batch, key: jax.Array
) -> tuple[Any, LossOutput]:
    """Returns the weighted mean over the batch's slices, with one slice's activations in memory."""

    def add(carried: tuple, number: jax.Array) -> tuple[tuple, tuple]:
        total, collections = carried
        part = jax.tree.map(lambda column: column[:, number], batch)
        part_key = jax.random.fold_in(key, number)
        gradients, result = _gradients(task, {**variables, **collections}, part, part_key)
        weight = part["mask"].sum() if result.weight is None else result.weight

        def weighted(value: jax.Array) -> jax.Array:  # An empty slice's mean may be NaN.
            return jnp.where(weight > 0, weight * value, 0)

        total = jax.tree.map(lambda so_far, new: so_far + weighted(new), total, gradients)
        updated = optax.tree.where(weight > 0, {**collections, **result.updated}, collections)
        return (total, updated), (weight, jax.tree.map(weighted, (result.loss, result.metrics)))

    changing = {name: tree for name, tree in variables.items() if name not in ("params", "frozen")}
    start = (optax.tree.zeros_like(variables["params"]), changing)
    numbers = jnp.arange(task.config.train.accumulate)
    (total, updated), (weights, values) = jax.lax.scan(add, start, numbers)
    weight = jnp.where(weights.any(), weights.sum(), 1)
    loss, metrics = jax.tree.map(lambda each: each.sum() / weight, values)
    return jax.tree.map(lambda leaf: leaf / weight, total), LossOutput(loss, metrics, updated)


@jax.jit
def is_finite(tree: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()
