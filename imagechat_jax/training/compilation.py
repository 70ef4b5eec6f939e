"""Compiling a config's programs with the TPU compiler, on a machine that has no TPU."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from jax.sharding import Mesh
from ml_collections import ConfigDict

from imagechat_jax.core import checks, configs, progress, sharding
from imagechat_jax.errors import UserError
from imagechat_jax.systems.generative.task import BEAMS_AT_ONCE, Generative
from imagechat_jax.systems.narrative.tasks.captions import Describing
from imagechat_jax.training import stand_ins, step, topologies
from imagechat_jax.training.dialogue_task import DialogueTask
from imagechat_jax.training.task import Task, Variables


def report(config: ConfigDict, topology: str, words: int) -> dict[str, Any]:
    """Returns each program's needs, the most memory that any takes, and the steps' FLOPs."""
    checks.check(config)
    mesh = sharding.make_mesh(topologies.devices(topology))
    programs = {}
    for part, part_config in progress.bar("Compiling", configs.parts(config).items(), unit="part"):
        for kind, lowered in _lowered(stand_ins.task(part_config, words), mesh):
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
    variables, frozen = _variables(task)
    train = task.config.train
    optimizer = step.make_optimizer(task, train.steps or 1000)  # The count shapes no array.
    state = jax.eval_shape(lambda variables: step.new_state(variables, optimizer), variables)
    placed = sharding.for_state(state, mesh, train.sharding == "full")
    batch = _batch(task, train.batch_size, mesh)
    yield "step", step.make_step(task, optimizer, placed, mesh).lower(state, frozen, batch)

    if isinstance(task, Generative):
        search = task.search()
        batch = _batch(task, max(1, BEAMS_AT_ONCE // search.options.width), mesh, replies=False)
        yield "search", _search(task._decode, {**variables, "frozen": frozen}, batch, search, mesh)
    elif isinstance(task, Describing):
        beams = task.config.narration.search_beams
        batch = _batch(task, max(1, BEAMS_AT_ONCE // beams), mesh)
        yield "search", _search(task._decode, variables, batch, beams, mesh)


def _variables(task: Task) -> tuple[Variables, dict[str, Any]]:
    """Returns the shapes of the variables in the training state, and of the frozen ones."""
    frozen = task.frozen_params()
    left_out = traverse_util.flatten_dict({"params": frozen})
    shapes = jax.eval_shape(task.module.init, jax.random.key(0), task.blank_batch(2))
    kept = {k: v for k, v in traverse_util.flatten_dict(shapes).items() if k not in left_out}
    return traverse_util.unflatten_dict(kept), frozen


def _batch(task: Task, size: int, mesh: Mesh, replies: bool = True) -> Any:
    if isinstance(task, DialogueTask):
        examples = task.examples_for(stand_ins.turns(task, size), replies)
        rows = np.random.RandomState(0).permutation(len(examples))[:size]
        batch = examples.host_batch(rows, size, mesh)
    else:
        batch = task.blank_batch(sharding.round_up(size, mesh.size))
    return jax.eval_shape(lambda arrays: arrays, batch)


def _search(decode: Any, variables: Variables, batch: Any, settings: Any, mesh: Mesh) -> Any:
    everywhere = sharding.replicated(mesh)
    search = jax.jit(
        lambda variables, batch: decode(variables, batch, settings),
        in_shardings=(everywhere, sharding.by_rows(mesh)),
        out_shardings=everywhere,
    )
    with jax.default_matmul_precision("highest"):
        return search.lower(variables, batch)


def _compiled(lowered: Any, name: str, topology: str) -> Any:
    try:
        return lowered.compile()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise UserError(
            f"The {name} does not fit on a {topology}: {str(error).splitlines()[0]}\nTry a smaller "
            "train.batch_size, train.sharding=full, train.dtype=bfloat16 or a larger slice."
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
