"""Text encoders: the class to subclass, BERT and SigLIP's text tower, and opening one by name."""

import abc
import functools
import string
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from imagechat_jax.core import storage
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import bert, encoders, extraction, hub, siglip
from imagechat_jax.pretrained import published as files
from imagechat_jax.pretrained.encoders import Encoder, HubEncoder, Network, Record
from imagechat_jax.pretrained.published import TextSettings
from imagechat_jax.pretrained.tokenizer import Tokenizer

# So few texts are a conversation's: quick to encode, and not ours to keep on disk.
_UNCACHED = 16
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class SentenceEncoder(Encoder):
    """Gives each text a unit vector. The module maps the ids from `tokens` to vectors [B, D].

    Example:
      @imagechat_jax.register("encoder", "letters")  # For config.sentences.name.
      class Letters(SentenceEncoder):
          def tokens(self, texts):
              return np.array([list(t.encode()[:32].ljust(32, b"\\0")) for t in texts], np.int32)

          def build(self):
              return MyModule(), my_pretrained_variables()
    """

    # Whether the module ignores padding, so that rows may be cut short. Such a module also takes
    # `indices`, as `PackedTokens.pack` does, for texts that share a row.
    can_pack: ClassVar[bool] = False

    @abc.abstractmethod
    def tokens(self, texts: Sequence[str]) -> np.ndarray:
        """Returns int32 ids [N, T], with the same T every time. A row of zeros is no text."""

    @functools.cached_property
    def width(self) -> int:
        return self.shapes()["pooled"][0]

    @property
    def batch_size(self) -> int:
        return 16 if jax.default_backend() == "cpu" and not self.can_pack else 64

    def blank_input(self) -> np.ndarray:
        return self.tokens([""])

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "width": self.width}

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Returns float32 unit vectors [N, D]. Each text is computed once and then cached."""
        if len(texts) <= _UNCACHED:
            rows = [self.features_of_one(self.tokens([text])[0])["pooled"] for text in texts]
            return np.array(rows, np.float32).reshape(len(texts), self.width)
        keys = self._cache_keys(texts)
        items = dict(zip(keys, texts, strict=True))
        stores = extraction.cached(self, items, self._read, "text", lengths=self._lengths)
        return stores["pooled"].gather(keys)

    def encode_unstored(self, texts: Sequence[str]) -> np.ndarray:
        """Like `encode`, without the cache: for texts that a model generates."""
        batches = extraction.computed(self, texts, self._read)
        return np.concatenate([features["pooled"] for features, _ in batches])

    def _cache_keys(self, texts: Sequence[str]) -> list[str]:
        """Keys a text by its ids, so that editing a plug-in's `tokens` invalidates the cache."""
        return [storage.digest(row.tolist()) for row in self.tokens(texts)]

    def _lengths(self, texts: Sequence[str]) -> np.ndarray:
        return np.count_nonzero(self.tokens(texts), axis=1)

    def _read(self, batch: Sequence[str | None], mine: slice) -> tuple[np.ndarray, np.ndarray]:
        ids = self.tokens([text or "" for text in batch])
        if self.can_pack:  # To one of a few lengths, since each is compiled.
            ids = ids[:, : next((n for n in (12, 16, 24, 32) if not ids[:, n:].any()), None)]
        return ids[mine], np.ones(len(ids), bool)[mine]


class _Transformer(HubEncoder, SentenceEncoder):
    """Its `settings` start as the fixed ones, and `open_encoder` or `reopen` replaces them."""

    can_narrow = True
    settings = TextSettings()
    sizes: Any
    pad_id: int  # What `tokens` pads with.

    @abc.abstractmethod
    def published_settings(self) -> TextSettings: ...

    @property
    def identity(self) -> dict[str, Any]:
        return {**super().identity, **files.departures(self.settings)}

    @functools.cached_property
    def cache_key(self) -> str:
        return storage.digest(self.identity, vars(self.sizes))

    def tokens(self, texts: Sequence[str]) -> np.ndarray:
        """Truncates a longer text, keeping its end token."""
        length = min(self.settings.max_tokens, self.sizes.max_position_embeddings)
        ids = np.full((len(texts), length), self.pad_id, np.int32)
        clean = list(map(self._cleaned, texts))
        for row, whole in zip(ids, _tokenizer(self.source).encode_batch(clean), strict=True):
            kept = [*whole[:-1][: length - 1], *whole[-1:]]
            row[: len(kept)] = kept
        return ids

    def _cleaned(self, text: str) -> str:
        # First, since a lone surrogate becomes "?", which is punctuation.
        text = text.encode(errors="replace").decode()
        text = text.lower() if self.settings.lower_case else text
        return text.translate(_NO_PUNCTUATION) if self.settings.strip_punctuation else text

    def _cache_keys(self, texts: Sequence[str]) -> list[str]:
        return [storage.digest(text) for text in texts]

    def _checked(self, module: Any, params: Any) -> Network:
        needed = jax.eval_shape(module.init, jax.random.key(0), self.blank_input())
        if not hub.same_shapes(needed["params"], params):
            raise UserError(
                f"The weights of {self.name} do not fit its config. Name another model."
            )
        return module, {"params": params}


class BertEncoder(_Transformer):
    """A BERT. Padding is id 0 throughout the package, so another pad id is swapped with 0."""

    can_pack = True

    @functools.cached_property
    def sizes(self) -> bert.Sizes:
        return hub.sizes(bert.Sizes, hub.read_json(self.source, hub.CONFIG))

    @property
    def pad_id(self) -> int:  # type: ignore[override]
        return self.settings.pad_id or 0

    @functools.cached_property
    def width(self) -> int:
        return super().width if self.settings.heads else self.sizes.hidden_size

    def published_settings(self) -> TextSettings:
        return files.bert_text(self.source)

    def tokens(self, texts: Sequence[str]) -> np.ndarray:
        return self._swap_padding(super().tokens(texts))

    def _swap_padding(self, ids: np.ndarray) -> np.ndarray:
        return np.where(ids == self.pad_id, 0, np.where(ids == 0, self.pad_id, ids))

    def build(self) -> Network:
        with files.reading(self.name):
            params = bert.params(hub.read_weights(self.source), self.sizes)
            if self.pad_id:
                table = params["tokens"]["embedding"]
                params["tokens"]["embedding"] = table[self._swap_padding(np.arange(len(table)))]
            heads = []
            for n, (folder, activation, digest) in enumerate(self.settings.heads):
                head = str(hub.locate(self.source, f"{folder}/{hub.WEIGHTS}").parent)
                hub.check_weights(head, digest)
                weights = hub.read_weights(head)
                width = len(weights["linear.weight"])
                weights.setdefault("linear.bias", np.zeros(width, np.float32))
                params[f"head{n}"] = hub.dense(weights, "linear")
                heads.append((width, activation))
        module = bert.Bert(self.sizes, pooling=self.settings.pooling, heads=tuple(heads))
        return self._checked(module, params)


class SiglipText(_Transformer):
    @functools.cached_property
    def sizes(self) -> siglip.Sizes:
        config = hub.read_json(self.source, hub.CONFIG)
        return hub.sizes(siglip.Sizes, config.get("text_config", {}))

    @property
    def pad_id(self) -> int:  # type: ignore[override]
        return 1 if self.settings.pad_id is None else self.settings.pad_id

    @functools.cached_property
    def width(self) -> int:
        return self.sizes.hidden_size

    def published_settings(self) -> TextSettings:
        return files.siglip_text(self.source)

    def build(self) -> Network:
        with files.reading(self.name):
            params = siglip.text_params(hub.read_weights(self.source, "text_model."), self.sizes)
        return self._checked(siglip.TextTower(self.sizes), params)


def open_encoder(name: str, revision: str | None = None, published: bool = True) -> SentenceEncoder:
    """Opens an encoder by registered name, hub name or folder.

    It follows the model's own files or, if not `published`, `TextSettings`' defaults.
    """
    if encoders.is_plug_in(name):
        return encoders.plug_in(name, SentenceEncoder)
    with files.reading(name):
        kind = hub.read_json(hub.at(name, revision), hub.CONFIG).get("model_type")
        if kind not in ("bert", "siglip"):
            raise UserError(f"{name} is a {kind} model. Name SigLIP, or a BERT such as MiniLM.")
        encoder = (BertEncoder if kind == "bert" else SiglipText)(name, revision)
        if published:
            encoder.settings = encoder.published_settings()
    return encoder


def reopen(record: Record) -> SentenceEncoder:
    """Opens the encoder that a model was trained on, as it was then, refusing any other."""
    encoder = open_encoder(record["name"], record.get(encoders.REVISION), published=False)
    encoders.check_weights(encoder, record)
    if isinstance(encoder, _Transformer):
        encoder.settings = files.restored(TextSettings, record["identity"])
    return encoder


@functools.cache
def _tokenizer(source: str) -> Tokenizer:
    return Tokenizer(hub.locate(source, "tokenizer.json").read_text(encoding="utf-8"))
