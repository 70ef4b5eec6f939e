"""What the trainer asks of a task."""

import abc
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from flax import linen as nn
from flax import traverse_util
from ml_collections import ConfigDict

from imagechat_jax.data.examples import Examples
from imagechat_jax.errors import UserError
from imagechat_jax.nn.layers import Batch
from imagechat_jax.training.inheritance import transplant

# Flax collections. `params` are trained. `frozen` are pretrained parameters that stay fixed
# and are fetched rather than stored. The rest, such as `batch_stats`, are stored as they are.
Variables = dict[str, Any]
Scores = dict[str, Any]


class Step(NamedTuple):
    loss: jax.Array
    metrics: Mapping[str, jax.Array]
    updated: Variables  # Collections that the forward pass changed.


class Trained(NamedTuple):
    """A task with its weights: one part of a model folder."""

    task: "Task"
    variables: Variables
    checksum: str = ""
    photo_digests: np.ndarray | None = None  # Of the photos that it or its parents trained on.


class Pretrained(NamedTuple):
    """A pretrained network that trains along: wholly, or through LoRA terms alone."""

    module: nn.Module
    variables: Variables
    is_lora: bool

    @classmethod
    def of(cls, module: nn.Module, variables: Variables, section: ConfigDict) -> Self:
        if section.tuning != "lora":
            return cls(module, variables, False)
        if not hasattr(module, "lora_rank") or not section.lora_rank:
            raise UserError(f"LoRA needs a Transformer and a rank. Tune {section.name} in full.")
        return cls(module.clone(lora_rank=section.lora_rank), variables, True)


@dataclasses.dataclass(frozen=True)
class Request:
    """What `evaluate` was asked for, beyond the split."""

    shuffle: str = ""  # An input to deal anew among the examples, to see if the model uses it.
    limit: int = 0  # Score a seeded sample of this many examples.
    judge: Trained | None = None
    ranker: Trained | None = None
    decoding: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    predictions: str = ""  # A file to write the outputs to.

    def sample(self, count: int) -> np.ndarray:
        """Returns the rows to score, in order."""
        return np.sort(np.random.RandomState(0).permutation(count)[: self.limit or None])


class Task(abc.ABC):
    """Made from its config and `assets`: the JSON that it drew from its training data."""

    goal: ClassVar[str]  # The validation score that picks the best step.
    higher_is_better: ClassVar[bool] = True
    # Config fields that stored runs may lack, by dotted name, each with the value that keeps
    # those runs' behaviour, or with a `NewDefault`. A subclass lists only its own.
    added_fields: ClassVar[Mapping[str, Any]] = {}

    @classmethod
    def all_added_fields(cls) -> dict[str, Any]:
        declared = (vars(base).get("added_fields", {}) for base in reversed(cls.__mro__))
        return {name: value for fields in declared for name, value in fields.items()}

    def __init__(self, config: ConfigDict, assets: Mapping[str, Any]) -> None:
        self.config = config
        self.assets = assets

    @classmethod
    @abc.abstractmethod
    def prepare(cls, config: ConfigDict, parent: Trained | None) -> Self:
        """Reads the training data and builds the assets, such as a vocabulary.

        `parent` is the model that the run starts from.
        """

    @abc.abstractmethod
    def build_module(self) -> nn.Module:
        """Returns a module whose `__call__(batch)` touches all of its parameters."""

    @abc.abstractmethod
    def blank_batch(self, size: int) -> dict[str, np.ndarray]:
        """Returns a batch of the right shapes, with `mask`, without reading data."""

    @abc.abstractmethod
    def examples(self, split: str, data: ConfigDict) -> Examples | None:
        """Returns a split's examples, or None if the data has no such split."""

    @abc.abstractmethod
    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> Step: ...

    @abc.abstractmethod
    def validate(self, variables: Variables, examples: Examples) -> Scores:
        """Returns quick scores: `goal`, and `at_chance` if guessing would do as well."""

    def evaluate(self, variables: Variables, examples: Examples, request: Request) -> Scores:
        """Returns the full scores, with `examples` and any baselines."""
        return self.validate(variables, examples)

    def pretrained(self) -> dict[str, Pretrained]:
        """Returns the pretrained networks inside the module, by their path, as a/b."""
        return {}

    def initial_variables(self, key: jax.Array) -> Variables:
        """Returns random weights, with the pretrained ones that are trained put in."""
        given = self._pretrained_arrays()

        def draw(key: jax.Array, batch: Batch) -> dict[str, jax.Array]:
            flat = traverse_util.flatten_dict(self.module.init(key, batch), sep="/")
            return {name: array for name, array in flat.items() if name not in given}

        flat = jax.jit(draw)(key, self.blank_batch(2)) | self._pretrained_arrays(lora=False)
        return traverse_util.unflatten_dict(flat, sep="/")

    def frozen_params(self) -> dict[str, Any]:
        """Returns the pretrained parameters that are not trained."""
        frozen = traverse_util.unflatten_dict(self._pretrained_arrays(lora=True), sep="/")
        return dict(frozen.get("params", {}))

    def rate_scale(self, name: str) -> float:
        """Returns a factor on the learning rate of the parameter with this path, as a/b/c."""
        tuned = tuple(f"{path}/" for path, net in self.pretrained().items() if not net.is_lora)
        return self.config.train.pretrained_rate if name.startswith(tuned) else 1.0

    def _pretrained_arrays(self, lora: bool | None = None) -> dict[str, Any]:
        return {
            f"{collection}/{path}/{name}": array
            for path, network in self.pretrained().items()
            if lora in (None, network.is_lora)
            for collection, tree in network.variables.items()
            for name, array in traverse_util.flatten_dict(tree, sep="/").items()
        }

    def inherit(self, variables: Variables, parent: Trained) -> Variables:
        """Returns `variables` with the parent's weights put in."""
        return transplant(variables, parent.variables)

    def finish(self, variables: Variables, valid: Examples | None) -> Variables:
        """Fits whatever is fitted after training, such as a temperature."""
        return variables

    @functools.cached_property
    def module(self) -> nn.Module:
        return self.build_module()

    def apply(self, variables: Variables, *args: Any, method: str | None = None) -> Any:
        return self.module.apply(_thaw(variables), *args, method=method)

    def apply_in_training(
        self, variables: Variables, key: jax.Array, *args: Any
    ) -> tuple[Any, Variables]:
        """Returns the module's output with dropout on, and its new batch statistics."""
        output, updated = self.module.apply(
            _thaw(variables), *args, rngs={"dropout": key}, mutable=["batch_stats"]
        )
        return output, dict(updated)


def _thaw(variables: Variables) -> Variables:
    flat = traverse_util.flatten_dict(variables.get("frozen", {}))
    flat.update(traverse_util.flatten_dict(variables["params"]))
    return {**variables, "params": traverse_util.unflatten_dict(flat)}
