"""Running a function over many examples, on every device."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from imagechat_jax.core import cancellation, cpu_kernels, progress, sharding
from imagechat_jax.data.examples import Examples


def predict(
    function: Callable[..., Any],
    variables: Any,
    examples: Examples,
    batch_size: int = 256,
    static: tuple[Any, ...] = (),
    description: str = "Running the model",
    *,
    shrink: bool = True,
    is_float32: bool = False,
) -> Any:
    """Returns `function(variables, batch, *static)` for all examples, as a tree of arrays.

    Example:
      logits = imagechat_jax.predict(task.apply, variables, examples)

    `function` is compiled once for each batch shape and value of `static`, so pass the same
    one each time, such as a method. Fewer examples than `batch_size` make a smaller batch,
    unless `shrink` is off. If all its products are `is_float32`, a CPU gets faster kernels.
    """
    mesh = sharding.make_mesh()
    compiled = _jit(function, len(static), mesh, is_float32)
    variables = sharding.on_all_devices(variables)
    size = min(batch_size, 1 << (len(examples) - 1).bit_length()) if shrink else batch_size
    # A fixed shuffle makes every batch about as long as packing expects.
    order = np.random.RandomState(0).permutation(len(examples))
    outputs: list[Any] = []
    for start in progress.bar(description, range(0, len(order), size), delay=5, leave=False):
        cancellation.check()
        rows = order[start : start + size]
        batch = sharding.from_host_rows(examples.host_batch(rows, size, mesh), mesh)
        # Accelerators multiply in 16 bits by default, which would make ties and move scores.
        with jax.default_matmul_precision("highest"):
            outputs.append(compiled(variables, batch, *static))
        # Only the batch before is awaited, so the next is read while the devices work on this one.
        outputs[-2:-1] = jax.device_get(outputs[-2:-1])
    outputs[-1:] = jax.device_get(outputs[-1:])
    # Only the last batch is short, so the real rows come first once whole batches are trimmed.
    back = np.argsort(order)
    return jax.tree.map(lambda *parts: np.concatenate([p[:size] for p in parts])[back], *outputs)


@functools.lru_cache(maxsize=32)
def _jit(
    function: Callable[..., Any], static_count: int, mesh: Mesh, is_float32: bool
) -> Callable[..., Any]:
    static = tuple(range(2, 2 + static_count))
    options = cpu_kernels.for_float32(mesh) if is_float32 else None
    return jax.jit(
        function,
        static_argnums=static,
        out_shardings=sharding.replicated(mesh),
        compiler_options=options,
    )
