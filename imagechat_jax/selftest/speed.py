"""The self-test's timings. It runs them as `python -m`, so that each frees the devices after it."""

import json
import math
import sys
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from imagechat_jax import registry
from imagechat_jax.core import allocator, configs, devices, sharding
from imagechat_jax.data.examples import BatchSchedule, sharded_batches
from imagechat_jax.errors import UserError
from imagechat_jax.selftest import flops
from imagechat_jax.training import compilation
from imagechat_jax.training import step as steps

_EPOCH_BATCHES, _STEPS = 20, 10**6
_LEAST_STEPS = 3


def machine() -> dict[str, Any]:
    """Returns the devices, and their best FLOP/s in a large bfloat16 product of random numbers."""
    devices.announce()
    mesh, platform = sharding.make_mesh(), jax.default_backend()
    side = 1024 if platform == "cpu" else 8192
    left, right = (
        np.random.default_rng(0).standard_normal((rows, side), np.float32).astype(jnp.bfloat16)
        for rows in (side * mesh.size, side)
    )
    operands = sharding.from_host_rows(left, mesh), sharding.on_all_devices(right)
    product, seconds, calls = jax.jit(jnp.matmul), [], 8
    for _ in range(4):  # The first round compiles. Several calls in a round hide the dispatch.
        start = time.perf_counter()
        jax.block_until_ready([product(*operands) for _ in range(calls)])
        seconds.append((time.perf_counter() - start) / calls)
    return {
        "platform": platform,
        "kind": jax.devices()[0].device_kind,
        "devices": mesh.size,
        "jax": jax.__version__,
        "flops_per_second": 2 * side**3 * mesh.size / min(seconds),
    }


def training(name: str, part: str, words: int, seconds: float) -> dict[str, Any]:
    """Times the trainer's loader and step together, on random weights and made-up examples."""
    config = configs.parts(configs.load(name))[part]
    config.train.dtype = "bfloat16"
    task = registry.lookup("task", config.task).for_compiling(config, words)
    size, mesh = config.train.batch_size, sharding.make_mesh()
    examples = task.typical_examples(_EPOCH_BATCHES * size)
    schedule = BatchSchedule(_EPOCH_BATCHES * size, size, _STEPS, 0, config.train.accumulate)
    variables, frozen = map(_random_weights, compilation.variable_shapes(task))
    optimizer = steps.make_optimizer(task, _STEPS)
    state = jax.jit(lambda variables: steps.new_state(variables, optimizer))(variables)
    step = steps.make_step(task, optimizer, sharding.for_state(state, mesh, False), mesh)

    flops_by_shape: dict[str, int] = {}
    timed: list[int] = []  # Each timed step's FLOPs.
    waiting, since, spent = None, 0.0, 0.0
    for batch in sharded_batches(examples, schedule, 0, mesh):
        shape = str(jax.tree.map(np.shape, batch))
        if is_new := shape not in flops_by_shape:
            flops_by_shape[shape] = flops.in_products(step.trace(state, frozen, batch).jaxpr.jaxpr)
        state, metrics = step(state, frozen, batch)
        # As in the trainer, the queue is one step long. A step that compiles is not timed.
        jax.block_until_ready(metrics if is_new else waiting)
        waiting, before, since = metrics, since, time.perf_counter()
        if not is_new:
            timed.append(flops_by_shape[shape])
            spent += since - before
        if spent >= seconds and len(timed) >= _LEAST_STEPS:
            break
    loss = float(metrics["loss"])  # Waits for the last step.
    spent += time.perf_counter() - since
    if not math.isfinite(loss):
        raise UserError(f"The loss is {loss} after {len(timed)} steps.")
    return {
        "examples_per_second": len(timed) * size / spent,
        "flops_per_second": sum(timed) / spent,
    }


def _random_weights(shapes: Any) -> Any:
    random = np.random.default_rng(0)

    def draw(path: Any, leaf: Any) -> np.ndarray:
        values = 0.02 * random.standard_normal(leaf.shape, np.float32)
        return (values + (path[-1].key in ("scale", "var"))).astype(leaf.dtype)

    return sharding.on_all_devices(jax.tree.map_with_path(draw, shapes))


if __name__ == "__main__":
    allocator.reuse_freed_memory()
    try:
        print(json.dumps(training(**json.loads(sys.argv[1])) if sys.argv[1:] else machine()))
    except UserError as error:
        sys.exit(str(error))
