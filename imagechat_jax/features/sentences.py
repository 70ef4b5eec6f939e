"""Pretrained text encoders by name, and their vectors: sharded, cached and resumable."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import tokenizers
from flax import linen as nn

from imagechat_jax import progress, sharding, storage
from imagechat_jax.errors import UserError
from imagechat_jax.features import precision
from imagechat_jax.features.store import RowStore
from imagechat_jax.models import bert, hub, siglip
from imagechat_jax.models.inputs import unit

MAX_TOKENS = 64
_SIGLIP_PAD = 1
_CHUNK = 512  # An interruption loses at most this many texts' work.
# So few texts are a conversation's: quick to encode, and not ours to keep on disk.
_UNCACHED = 16


@dataclasses.dataclass(frozen=True)
class SentenceEncoder:
    """A BERT-style encoder or SigLIP's text tower. Its weights are read when first needed."""

    name: str
    weights_digest: str
    sizes: bert.Sizes | siglip.Sizes

    @property
    def width(self) -> int:
        return self.sizes.hidden_size

    @property
    def is_bert(self) -> bool:
        return isinstance(self.sizes, bert.Sizes)

    @property
    def network(self) -> tuple[nn.Module, Any]:
        """The module and its variables."""
        return _network(self)

    def describe(self) -> dict[str, Any]:
        """Returns what a model stores of this encoder, for `reopen`."""
        return {
            "name": self.name,
            "identity": {"weights": self.weights_digest},
            "width": self.width,
        }

    def tokens(self, texts: Sequence[str]) -> np.ndarray:
        """Returns int32 ids [N, 64]. A longer text is cut, and keeps its closing token."""
        length = min(MAX_TOKENS, self.sizes.max_position_embeddings)
        ids = np.full((len(texts), length), 0 if self.is_bert else _SIGLIP_PAD, np.int32)
        # The tokeniser refuses lone surrogates, which a mistyped command line can hold.
        clean = [text.encode(errors="replace").decode() for text in texts]
        encodings = _tokenizer(self.name).encode_batch(clean, padding=None, truncation=None)
        for row, encoding in zip(ids, encodings, strict=True):
            *body, closing = encoding.ids
            kept = [*body[: length - 1], closing]
            row[: len(kept)] = kept
        return ids

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Returns float32 unit vectors [N, D]. Each text is computed once and then cached."""
        if len(texts) <= _UNCACHED:
            vectors = [self._encode_one(text) for text in texts]
            return np.array(vectors, np.float32).reshape(len(texts), self.width)
        kind = storage.digest(self.weights_digest, MAX_TOKENS) + precision.cache_suffix()
        folder = storage.cache_dir("text_features") / kind
        store, keys = RowStore(folder), [storage.digest(text) for text in texts]
        unique = dict(zip(keys, texts, strict=True))
        lacking = sharding.any_host(np.array([key not in store for key in unique]))
        todo = [key for key, due in zip(unique, lacking, strict=True) if due]
        if todo:
            ids = self.tokens([unique[key] for key in todo])
            # Neighbours of like length waste little on padding.
            order = np.argsort(np.count_nonzero(ids, axis=1), kind="stable")
            with progress.bar(
                f"Text vectors from {self.name}", total=len(todo), unit="text"
            ) as bar:
                for rows in np.split(order, range(_CHUNK, len(order), _CHUNK)):
                    vectors = []
                    for batch in self._compute(ids[rows], narrowed=True):
                        vectors.append(batch)
                        bar.update(len(batch))
                    store.add([todo[row] for row in rows], np.concatenate(vectors))
        return store.gather(keys)

    def encode_unstored(self, texts: Sequence[str]) -> np.ndarray:
        """Like `encode`, for the many passing texts that a model writes itself."""
        return np.concatenate(list(self._compute(self.tokens(texts))))

    def _encode_one(self, text: str) -> np.ndarray:
        module, variables = self.network
        return np.asarray(_run(module, variables, self.tokens([text])))[0]

    def _compute(self, ids: np.ndarray, narrowed: bool = False) -> Iterator[np.ndarray]:
        mesh = sharding.make_mesh()
        size = mesh.size * ((64 if self.is_bert else 16) if jax.default_backend() == "cpu" else 64)
        module, variables = self.network
        if narrowed:
            variables = precision.of_weights(variables)
        if mesh.size > 1:
            variables = sharding.to_devices(variables, sharding.replicated(mesh))
        if self.is_bert:
            longest = np.count_nonzero(ids, axis=1).max()
            ids = ids[:, : next(n for n in (12, 16, 24, 32, MAX_TOKENS) if n >= longest)]
        for start in range(0, len(ids), size):
            batch = ids[start : start + size]
            padded = np.resize(batch, (size, ids.shape[1]))[sharding.host_rows(size)]
            vectors = _run(module, variables, sharding.from_host_rows(padded, mesh))
            yield sharding.to_host(vectors)[: len(batch)]


@functools.partial(jax.jit, static_argnums=0)
def _run(module: nn.Module, variables: Any, ids: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        vectors: Any = module.apply(variables, ids)
    return unit(vectors)


def open_encoder(name: str) -> SentenceEncoder:
    """Opens an encoder by hub name or folder."""
    config = storage.read_json(hub.locate(name, "config.json"))
    kind = config.get("model_type")
    if kind == "siglip":
        sizes = hub.sizes(siglip.Sizes, config.get("text_config", {}))
        return SentenceEncoder(name, hub.weights_digest(name), sizes)
    if kind == "bert" and config.get("hidden_act", "gelu") == "gelu":
        return SentenceEncoder(name, hub.weights_digest(name), hub.sizes(bert.Sizes, config))
    raise UserError(f"{name} is a {kind} model. Name SigLIP, or a BERT with GELU such as MiniLM.")


def reopen(described: Mapping[str, Any]) -> SentenceEncoder:
    """Opens the encoder that a model was trained on, refusing any other."""
    hub.check_weights(described["name"], described["identity"]["weights"])
    return open_encoder(described["name"])


@functools.cache
def _tokenizer(name: str) -> tokenizers.CompiledTokenizer:
    return tokenizers.Tokenizer.from_file(str(hub.locate(name, "tokenizer.json"))).compile()


@functools.lru_cache(maxsize=2)
def _network(encoder: SentenceEncoder) -> tuple[nn.Module, Any]:
    sizes = encoder.sizes
    module: nn.Module
    try:
        if isinstance(sizes, bert.Sizes):
            module, params = bert.Bert(sizes), bert.params(hub.read_weights(encoder.name), sizes)
        else:
            weights = hub.read_weights(encoder.name, "text_model.")
            module, params = siglip.TextTower(sizes), siglip.text_params(weights, sizes)
    except KeyError as error:
        raise UserError(f"{encoder.name} lacks the weights {error}. Name another model.") from None
    return module, jax.device_put({"params": params})
