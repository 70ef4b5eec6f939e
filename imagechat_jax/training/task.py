"""What the trainer asks of a task."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from flax import linen as nn
from flax import traverse_util
from jax.sharding import Mesh
from ml_collections import ConfigDict

from imagechat_jax.core import sharding
from imagechat_jax.core.migration import NewDefault
from imagechat_jax.core.storage import PathLike
from imagechat_jax.data.examples import Examples
from imagechat_jax.errors import UserError
from imagechat_jax.metrics.records import Record
from imagechat_jax.nn.layers import Batch
from imagechat_jax.training import evaluation
from imagechat_jax.training.inheritance import transplant

if TYPE_CHECKING:
    from imagechat_jax.training.model_folder import ModelFolder

# Flax collections. `params` are trained. `frozen` are pretrained parameters that stay fixed
# and are fetched rather than stored. The rest, such as `batch_stats`, are stored as they are.
Variables = dict[str, Any]
Scores = dict[str, Any]


class LossOutput(NamedTuple):
    """What `Task.loss` returns."""

    loss: jax.Array
    metrics: Mapping[str, jax.Array] = {}  # Scalars for the training curves.
    updated: Mapping[str, Any] = {}  # Collections that the forward pass changed.
    # What `loss` is a mean over, such as a count of tokens, by which `train.accumulate` weighs
    # a batch's slices. The default is the count of rows.
    weight: jax.Array | None = None


class TrainedPart(NamedTuple):
    """A task with its weights: one part of a model folder."""

    task: "Task"
    variables: Variables
    checksum: str = ""
    photo_digests: np.ndarray | None = None  # Of the photos that it or its parents trained on.

    @property
    def module(self) -> nn.Module:
        return self.task.module

    @property
    def params(self) -> dict[str, Any]:
        """All of the module's parameters, the frozen ones included."""
        return _thaw(self.variables)["params"]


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


def _ignore(records: Iterable[Record]) -> None:
    pass


@dataclasses.dataclass(frozen=True)
class EvalOptions:
    """What `evaluate` was asked for, beyond the split.

    A task passes `keep` a `metrics.Record` for each example, for the report and for `compare`.
    """

    shuffle: str = ""  # An input to permute among the examples, to see if the model uses it.
    limit: int = 0  # Score a seeded sample of this many examples.
    judge: TrainedPart | None = None
    ranker: "ModelFolder | None" = None
    decoding: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    predictions: str = ""  # A file to write the outputs to.
    parts: Sequence[str] = ()  # Which of a model's parts to score. Empty is all.
    narration: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    narratives: str = ""  # A file of another system's narratives.
    # The default does not run a generator, so records cost nothing unless they are wanted.
    keep: Callable[[Iterable[Record]], None] = dataclasses.field(default_factory=lambda: _ignore)

    def sample(self, count: int) -> np.ndarray:
        """Returns the rows to score, in order."""
        return np.sort(np.random.RandomState(0).permutation(count)[: self.limit or None])


class Task(abc.ABC):
    """A model with its examples, loss and scores. The one trainer runs any task.

    A subclass sets `goal`, and defines `build_module`, `examples`, `loss` and `validate`.
    The rest is optional. `examples/colour_task.py` is a whole task.

    Attributes:
      config: The run's config or, in a model of several parts, this part's.
      metadata: JSON that `prepare` drew from the training data, such as a vocabulary.
      goal: The validation score that picks the best step.
      higher_is_better: Whether `goal` should rise.
      kind: What the page calls such a model. The default is the task's name.
      eval_options: The fields of `EvalOptions` that the task obeys. `evaluate` refuses others.
      inference_options: Those that `load_model` takes, and keeps as `model.inference`.
      added_fields: Config fields that stored runs may lack, by dotted name. Each has the value
        that keeps those runs' behaviour, or a `NewDefault`. A subclass lists only its own.
      added_metadata: The same for `metadata`.
    """

    goal: ClassVar[str]
    higher_is_better: ClassVar[bool] = True
    kind: ClassVar[str] = ""
    eval_options: ClassVar[tuple[str, ...]] = ("limit",)
    inference_options: ClassVar[tuple[str, ...]] = ()
    added_fields: ClassVar[Mapping[str, Any]] = {
        "train.accumulate": 1,
        "train.pace_checkpoints": NewDefault(was=False, now=True),
    }
    added_metadata: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, config: ConfigDict, metadata: Mapping[str, Any]) -> None:
        self.config = config
        self.metadata = {**self.added_metadata, **metadata}

    @abc.abstractmethod
    def build_module(self) -> nn.Module:
        """Returns a module whose `__call__(batch)` touches all of its parameters."""

    @abc.abstractmethod
    def examples(self, split: str, data: ConfigDict) -> Examples | None:
        """Returns the examples of train, valid or test, or None if the data has no such split.

        `data` is `config.data`, with any changes that `evaluate` was given.
        """

    @abc.abstractmethod
    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> LossOutput:
        """Returns the mean loss over the rows where `batch["mask"]` is true.

        It is traced under `jax.jit`, on global arrays. `key` is this step's, for dropout.
        """

    @abc.abstractmethod
    def validate(self, variables: Variables, examples: Examples) -> Scores:
        """Returns quick scores as floats: `goal`, and `at_chance` if guessing would do as well."""

    def evaluate(self, variables: Variables, examples: Examples, options: EvalOptions) -> Scores:
        """Returns the full scores, with the count of `examples` and any `baselines`."""
        if options.limit:
            if examples.info is not None:
                raise UserError(f"The {self.config.task} task cannot score a sample. Drop --limit.")
            examples = examples.select_rows(options.sample(len(examples)))
        return {"examples": len(examples), **self.validate(variables, examples)}

    @classmethod
    def splits(cls, data: ConfigDict) -> Sequence[str]:
        """Returns the splits that the data has, if that is quick to tell, for messages."""
        return ()

    # Before and after training.

    @classmethod
    def check(cls, config: ConfigDict) -> None:
        """Raises `UserError` for a bad value in the run's whole config. It reads no data."""

    @classmethod
    def prepare(cls, config: ConfigDict, parent: TrainedPart | None = None) -> Self:
        """Returns the task for a new run, with any metadata that it draws from the training data.

        `parent` is the model of `config.init.model`, which the run starts from.
        """
        return cls(config, {})

    def calibrate(self, variables: Variables, valid: Examples | None) -> Variables:
        """Fits whatever is fitted after training, such as a temperature."""
        return variables

    @classmethod
    def after_training(cls, config: ConfigDict, workdir: PathLike) -> None:
        """Adds any further files to the finished model folder."""

    @classmethod
    def adjust_for_fine_tuning(cls, config: ConfigDict) -> None:
        """Changes the config that `finetune:MODEL` gives, in place."""

    @classmethod
    def all_added_fields(cls) -> dict[str, Any]:
        declared = (vars(base).get("added_fields", {}) for base in reversed(cls.__mro__))
        return {name: value for fields in declared for name, value in fields.items()}

    # Using a trained model.

    @classmethod
    def from_pretrained(cls, source: str) -> Self | None:
        """Returns a task that uses someone else's model as it is, or None if it cannot.

        `source` is a folder or an hf:// name without a model.json. The task's config and metadata
        make a model folder whose `params` are empty. A subclass does not inherit the offer.
        """
        return None

    @classmethod
    def serve(cls, model: "ModelFolder", *args: Any, **kwargs: Any) -> Any:
        """Returns an object with the model's abilities: see `imagechat_jax.abilities`.

        An override may name `decoding`, `ranker`, `baseline` or `narration` among its
        arguments, to be given those of `Chatbot` and `Narrator`.
        """
        return None

    @classmethod
    def forget_conversations(cls, model: "ModelFolder") -> None:
        """Drops any cache that could change the next result, if only in its rounding.

        A batch calls it before each line, so that no line depends on those before it.
        """

    @classmethod
    def evaluate_model(
        cls, model: "ModelFolder", split: str, data: ConfigDict, options: EvalOptions
    ) -> Scores:
        """Scores a whole model folder, by calling each part's `evaluate`."""
        return evaluation.score_parts(model, split, data, options)

    # Compiling ahead of time.

    @classmethod
    def for_compiling(cls, config: ConfigDict, words: int) -> Self:
        """Returns a task of the right shapes, if it can with no data, for `words` tokens."""
        return cls.prepare(config, None)

    def blank_batch(self, size: int) -> dict[str, np.ndarray]:
        """Returns a batch of the right shapes, with `mask`. The default reads the training data."""
        if not (examples := self.examples("train", self.config.data)):
            raise UserError(f"{self.config.data.source} has no training data. Add some.")
        columns = {name: c[np.zeros(size, int)] for name, c in examples.columns.items()}
        return {**columns, "mask": np.ones(size, bool)}

    def typical_batch(self, size: int, mesh: Mesh) -> dict[str, np.ndarray]:
        """Returns a training batch as the loader would shape it, packing included."""
        return self.blank_batch(sharding.round_up(size, mesh.size))

    def typical_examples(self, count: int) -> Examples:
        """Returns made-up examples that cost what real ones do, for timing a step.

        The default is a blank batch with random floats, since a device multiplies zeros faster.
        """
        random = np.random.default_rng(0)
        return Examples(
            {
                name: random.random(c.shape, np.float32).astype(c.dtype)
                if c.dtype.kind == "f"
                else c
                for name, c in self.blank_batch(count).items()
                if name != "mask"
            }
        )

    def search_program(self, mesh: Mesh) -> tuple[Callable[..., Any], Any] | None:
        """Returns a generator's `search(variables, batch)` and a batch for it."""
        return None

    # Weights.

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

    def inherit(self, variables: Variables, parent: TrainedPart) -> Variables:
        """Returns `variables` with the parent's weights put in."""
        return transplant(variables, parent.variables)

    @functools.cached_property
    def module(self) -> nn.Module:
        return self.build_module()

    def apply(self, variables: Variables, *args: Any, method: str | None = None) -> Any:
        """Runs the module, or one of its methods, with dropout off."""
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
