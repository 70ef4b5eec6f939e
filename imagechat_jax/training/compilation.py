"""Compiling a config's programs with the TPU compiler, on a machine that has no TPU."""

import math
from collections.abc import Iterator
from typing import Any

import jax
from flax import traverse_util
from jax.sharding import Mesh
from ml_collections import ConfigDict

from imagechat_jax import registry
from imagechat_jax.core import configs, progress, sharding
from imagechat_jax.data.examples import stacked
from imagechat_jax.errors import UserError
from imagechat_jax.training import step, topologies
from imagechat_jax.training.task import Task, Variables


def report(config: ConfigDict, topology: str, words: int) -> dict[str, Any]:
    """Returns each program's needs, the most memory that any takes, and the steps' FLOPs."""
    configs.check(config)
    mesh = sharding.make_mesh(topologies.devices(topology))
    programs = {}
    for part, part_config in progress.bar("Compiling", configs.parts(config).items(), unit="part"):
        task = registry.lookup("task", part_config.task).for_compiling(part_config, words)
        for kind, lowered in _lowered(task, mesh):
            name = f"{part} {kind}"
            programs[name] = _needs(_compiled(lowered, name, topology), mesh)
    return {
        "topology": topology,
        "devices": mesh.size,
        "bytes_per_device": max(needs["bytes_per_device"] for needs in programs.values()),
        "flops": sum(needs["flops"] for name, needs in programs.items() if name.endswith(" step")),
        "programs": programs,
    }


def _lowered(task: Task, mesh: Mesh) -> Iterator[tuple[str, Any]]:
    variables, frozen = variable_shapes(task)
    train = task.config.train
    optimizer = step.make_optimizer(task, train.steps or 1000)  # The count shapes no array.
    state = jax.eval_shape(lambda variables: step.new_state(variables, optimizer), variables)
    placed = sharding.for_state(state, mesh, train.sharding == "full")
    base = jax.tree.map(
        lambda array, place: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=place),
        frozen,
        sharding.for_state(frozen, mesh, train.sharding == "full"),
    )
    batch = task.typical_batch(math.ceil(train.batch_size / train.accumulate), mesh)
    batch = stacked([batch] * train.accumulate)
    yield "step", step.make_step(task, optimizer, placed, mesh).lower(state, base, batch)

    if program := task.search_program(mesh):
        search, batch = program
        everywhere, by_rows = sharding.replicated(mesh), sharding.by_rows(mesh)
        jitted = jax.jit(search, in_shardings=(everywhere, by_rows), out_shardings=everywhere)
        with jax.default_matmul_precision("highest"):
            lowered = jitted.lower({**variables, "frozen": frozen}, batch)
        yield "search", lowered


def variable_shapes(task: Task) -> tuple[Variables, dict[str, Any]]:
    """Returns the shapes of the variables in the training state, and of the frozen ones."""
    frozen = task.frozen_params()
    left_out = traverse_util.flatten_dict({"params": frozen})
    shapes = jax.eval_shape(task.module.init, jax.random.key(0), task.blank_batch(2))
    kept = {k: v for k, v in traverse_util.flatten_dict(shapes).items() if k not in left_out}
    return traverse_util.unflatten_dict(kept), frozen


def _compiled(lowered: Any, name: str, topology: str) -> Any:
    try:
        return lowered.compile()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise UserError(
            f"The {name} does not fit on a {topology}: {str(error).splitlines()[0]}\nTry a smaller "
            "train.batch_size, train.accumulate=4, train.sharding=full, train.dtype=bfloat16 "
            "or a larger slice."
        ) from None


def _needs(compiled: Any, mesh: Mesh) -> dict[str, int]:
    memory = compiled.memory_analysis()
    parts = (
        memory.argument_size_in_bytes,
        memory.output_size_in_bytes - memory.alias_size_in_bytes,  # The state is updated in place.
        memory.temp_size_in_bytes,
        memory.generated_code_size_in_bytes,
    )
    # The compiler describes one device's share of the work.
    return {
        "bytes_per_device": sum(parts),
        "flops": int(compiled.cost_analysis()["flops"]) * mesh.size,
    }
