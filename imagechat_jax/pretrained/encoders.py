"""What all photo and text encoders share: their network, their identity and a model's record."""

import abc
import collections
import functools
import hashlib
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import jax
import numpy as np
from flax import linen as nn
from ml_collections import ConfigDict

from imagechat_jax import registry
from imagechat_jax.core import storage
from imagechat_jax.core.migration import NewDefault
from imagechat_jax.errors import UserError
from imagechat_jax.nn.layers import unit
from imagechat_jax.pretrained import hub

Network = tuple[nn.Module, Any]  # A module and its variables.
Record = Mapping[str, Any]  # What `Encoder.describe` returns.

REVISION = "hub_revision"
# For the `added_fields` of a task whose stored runs may date from before the files were followed.
ADDED_FIELDS = {
    f"{section}.preprocessing": NewDefault(was="fixed", now="published")
    for section in ("backbone", "sentences")
}

# The latest single inputs' features, so that all that is said of a photo costs one pass.
_recent: collections.OrderedDict[tuple[str, bytes], dict[str, np.ndarray]]
_recent, _recent_lock = collections.OrderedDict(), threading.Lock()
_RECENT_COUNT, _RECENT_BYTES = 64, 64 * 2**20


class Encoder(abc.ABC):
    """A pretrained network, whose weights are read only when something needs them.

    Subclass `Backbone` for photos or `SentenceEncoder` for texts.
    """

    revision: str | None = None  # The hub commit that its files come from.
    can_narrow: ClassVar[bool] = False  # Whether its layers accept bfloat16 kernels.
    is_built_in: ClassVar[bool] = False  # If so, `identity` alone decides its features.
    leaves_cores_idle: ClassVar[bool] = False  # If so, a CPU runs two of its batches at once.

    def __init__(self, name: str) -> None:
        self.name = name

    @abc.abstractmethod
    def build(self) -> Network:
        """Returns the Flax module and its variables, which must be the same every time."""

    @abc.abstractmethod
    def blank_input(self) -> np.ndarray:
        """Returns a batch of one, of the shape that the module takes."""

    @property
    @abc.abstractmethod
    def batch_size(self) -> int:
        """How many inputs a device takes at once."""

    @functools.cached_property
    def network(self) -> Network:
        module, variables = self.build()
        return module, jax.device_put(variables)

    @functools.cached_property
    def weights_digest(self) -> str:
        digest = hashlib.sha256(self.name.encode())
        for leaf in jax.tree.leaves(self.network[1]):
            digest.update(np.asarray(leaf).tobytes())
        return digest.hexdigest()

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides its features. A hub name is left out: a folder may hold a copy."""
        return {"weights": self.weights_digest}

    @functools.cached_property
    def cache_key(self) -> str:
        """A plug-in's covers its compiled program, so that an edit invalidates its features."""
        if self.is_built_in:
            return storage.digest(self.identity)
        program = run.lower(*self.network, self.blank_input()).as_text()
        return storage.digest(self.identity, program)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Returns each output's shape for one input."""
        outputs = run.eval_shape(*self.network, self.blank_input())
        if "pooled" not in outputs or outputs["pooled"].ndim != 2:
            raise UserError(f"The module of {self.name} must return `pooled` [batch, width].")
        return {name: output.shape[1:] for name, output in outputs.items()}

    def features_of_one(self, row: np.ndarray) -> dict[str, np.ndarray]:
        """Returns every output, as a batch of one. No other batch size has to be compiled."""
        key = self.cache_key, hashlib.sha256(row.tobytes()).digest()
        with _recent_lock:
            features = _recent.get(key)
        features = features or jax.device_get(run(*self.network, row[None]))
        with _recent_lock:
            _recent[key] = features
            _recent.move_to_end(key)
            while len(_recent) > _RECENT_COUNT or _size(_recent) > _RECENT_BYTES:
                _recent.popitem(last=False)
        return features

    def describe(self) -> dict[str, Any]:
        """Returns what a model stores of the encoder, from which `reopen` makes the same one."""
        return {**self.origin, "identity": self.identity}

    @property
    def origin(self) -> dict[str, str]:
        return {"name": self.name, **({REVISION: self.revision} if self.revision else {})}


class HubEncoder(Encoder):
    """An encoder whose files are on the hub or in a folder."""

    is_built_in = True

    def __init__(self, name: str, revision: str | None) -> None:
        super().__init__(name)
        self.revision = hub.revision(hub.at(name, revision))
        self.source = hub.at(name, self.revision)
        self.weights_digest = hub.weights_digest(self.source)


@functools.partial(jax.jit, static_argnums=0)
def run(module: nn.Module, variables: Any, inputs: jax.Array) -> dict[str, jax.Array]:
    """Returns named features. A module that gives a bare vector has it scaled to length 1."""
    # Accelerators would otherwise round to 16 bits, and features would differ by machine.
    with jax.default_matmul_precision("highest"):
        features: Any = module.apply(variables, inputs)
    return dict(features) if isinstance(features, Mapping) else {"pooled": unit(features)}


def _size(features: Mapping[Any, dict[str, np.ndarray]]) -> int:
    return sum(array.nbytes for outputs in features.values() for array in outputs.values())


def is_plug_in(name: str) -> bool:
    """Whether a name is a registered one's: hub names and stored folders have a slash."""
    if not re.fullmatch(r"[\w-]+", name):
        return False
    return registry.has("encoder", name) or not storage.user_path(name).is_dir()


def plug_in(name: str, kind: Any) -> Any:
    if not registry.has("encoder", name):
        raise UserError(
            f"{name!r} is neither a folder, a hub name such as owner/model, nor a registered "
            "encoder. If a plug-in registers it, install or import that, or give --plugin=FILE."
        )
    found = registry.lookup("encoder", name)
    if not (isinstance(found, type) and issubclass(found, kind)):
        raise UserError(f"The encoder {name!r} is no subclass of {kind.__name__}. Name another.")
    return found(name)


def require_plug_ins(metadata: Mapping[str, Any]) -> None:
    """Names a missing encoder when a model is opened, and not at the first photo."""
    for record in metadata.values():
        if isinstance(record, Mapping) and "identity" in record and is_plug_in(record["name"]):
            plug_in(record["name"], Encoder)


def check_weights(encoder: Encoder, record: Record) -> None:
    """Refuses weights other than those that a model was trained on."""
    hub.check_weights(encoder.name, record["identity"]["weights"], encoder.weights_digest)


def record_for(section: ConfigDict, load: Callable[..., Encoder], inherited: Record | None) -> Any:
    """Returns a new run's record of the encoder that a config section names.

    A run that goes on from a model with the same weights keeps that model's preprocessing,
    and under the same name its revision too.
    """
    if section.preprocessing not in ("published", "fixed"):
        raise UserError(f"`preprocessing` is {section.preprocessing!r}. Use published or fixed.")
    if inherited:
        revision = inherited.get(REVISION) if inherited["name"] == section.name else None
        ours = load(section.name, revision=revision, published=False)
        if ours.weights_digest == inherited["identity"]["weights"]:
            return {**without_revisions(inherited), **ours.origin}
    return load(section.name, published=section.preprocessing == "published").describe()


def without_revisions(metadata: Any) -> Any:
    """For comparing runs: a later commit with the same weights and settings changes nothing."""
    if isinstance(metadata, Mapping):
        return {k: without_revisions(v) for k, v in metadata.items() if k != REVISION}
    return list(map(without_revisions, metadata)) if isinstance(metadata, list) else metadata
