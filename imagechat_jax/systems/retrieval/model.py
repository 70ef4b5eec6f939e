"""TransResNet-RET: a context vector and a reply vector, whose dot product is the score."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from ml_collections import ConfigDict

from imagechat_jax.data.packing import PackedTokens
from imagechat_jax.errors import UserError
from imagechat_jax.nn import transformer
from imagechat_jax.nn.layers import Batch, Dense, Dropout, PhotoEncoder, StyleEncoder, unit
from imagechat_jax.nn.sentence_heads import Mlp, Sentences


class TextEncoder(nn.Module):
    """Word vectors, Transformer layers and a mean. With no layers it is a bag of words."""

    vocabulary: int
    sizes: transformer.Sizes
    word_dropout: float = 0.0
    word_weights: bool = False  # Whether the mean has a learned weight for each word.
    scale_words: bool = False  # Small vectors times sqrt(width), as in the generator.
    dtype: str = "float32"

    @nn.compact
    def __call__(self, ids: jax.Array, indices: jax.Array | None) -> jax.Array:
        width = self.sizes.width
        scale = width**0.5 if self.scale_words else 1.0
        tokens = PackedTokens.pack(ids, indices)
        words = self.param("words", nn.initializers.normal(1 / scale), (self.vocabulary, width))
        x = words[tokens.ids] * scale
        is_kept = tokens.is_real & Dropout(self.word_dropout).keep(tokens.ids.shape)
        if self.sizes.layers:
            codes = transformer.position_codes(self.sizes.stored_positions or ids.shape[1], width)
            if self.sizes.stored_positions:
                codes = self.param("positions", nn.initializers.constant(codes), codes.shape)
            x += codes[tokens.positions]
            stack = transformer.Stack(self.sizes, name="stack")
            x = stack(x.astype(self.dtype), tokens.segment_mask(tokens, is_kept))
        weights = is_kept
        if self.word_weights:
            logs = self.param("word_log_weights", nn.initializers.zeros, (self.vocabulary,))
            weights *= jnp.exp(logs[tokens.ids])
        return tokens.mean_by_text(x, weights, len(ids)).astype(self.dtype)


class SumCombiner(nn.Module):
    """The paper's MM-Sum."""

    def __call__(self, vectors: jax.Array, present: jax.Array) -> jax.Array:
        return vectors.sum(axis=1)


class AttentionCombiner(transformer.Stack):
    """The paper's MM-Att: Transformer layers over the inputs, then their mean."""

    input_scale: float = 1.0
    dtype: str = "float32"

    @classmethod
    def from_config(cls, config: ConfigDict) -> "AttentionCombiner":
        model = config.model
        if model.width % model.attention.heads:
            raise UserError(f"Make config.model.attention.heads divide the width, {model.width}.")
        # Unit vectors would vanish beside the position codes.
        scale = model.width**0.5 if model.cosine_scale else 1.0
        sizes = transformer.Sizes(width=model.width, **model.attention)
        return cls(sizes, scale, config.train.dtype)

    def __call__(self, vectors: jax.Array, present: jax.Array) -> jax.Array:  # type: ignore[override]
        x = vectors * self.input_scale + transformer.position_codes(*vectors.shape[1:])
        return super().__call__(x.astype(self.dtype), None).mean(axis=1)


class Retriever(nn.Module):
    """Combines the photo, history and style vectors into one context vector.

    An input is left out by giving None for its encoder.
    """

    reply_encoder: TextEncoder
    history_encoder: TextEncoder | None
    photo_encoder: PhotoEncoder | None
    style_encoder: StyleEncoder | None
    width: int
    combiner: nn.Module  # Takes vectors [B, I, D] and which are present [B, I], and gives [B, D].
    dropout: float = 0.0
    project_text: bool = True
    cosine_scale: float = 0.0  # 0 is the paper's raw dot product.

    def setup(self) -> None:
        self.drop = Dropout(self.dropout)
        # ParlAI shares this layer between history and reply even with separate encoders.
        init = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        self.text_projection = Dense(self.width, kernel_init=init)

    def __call__(self, batch: Batch) -> tuple[jax.Array, jax.Array]:
        return self.context(batch), self.reply(batch)

    def reply(self, batch: Batch) -> jax.Array:
        return self._text(self.reply_encoder, batch["reply"], batch.get("reply_indices"))

    def context(self, batch: Batch) -> jax.Array:
        parts, present = [], []
        if self.photo_encoder is not None:
            photo = self.photo_encoder(batch)
            parts.append(unit(photo) if self.cosine_scale else photo)
            present.append(batch["has_photo"])
        if self.history_encoder is not None:
            ids = batch["history"]
            history = self._text(self.history_encoder, ids, batch.get("history_indices"))
            parts.append(jnp.where(ids[:, :1] != 0, history, 0))
            present.append(ids[:, 0] != 0)
        if self.style_encoder is not None:
            parts.append(self.style_encoder(batch))
            present.append(batch["style"] != 0)
        mixed = self.combiner(jnp.stack(parts, 1).astype(jnp.float32), jnp.stack(present, 1))
        return unit(mixed) * self.cosine_scale if self.cosine_scale else mixed.astype(jnp.float32)

    def _text(self, encoder: TextEncoder, ids: jax.Array, indices: jax.Array | None) -> jax.Array:
        x = self.drop(encoder(ids, indices))
        x = self.text_projection(x) if self.project_text else x
        return unit(x) if self.cosine_scale else x.astype(jnp.float32)


class SentenceRetriever(nn.Module):
    """Scores a reply twice: by meaning, from sentence vectors, and by its words.

    Each side is a list of the two vectors, so that each score can have a loss of its own.
    """

    words: Retriever | None  # None when the photo is the only input.
    sentences: Sentences
    context_mlp: Mlp
    reply_mlp: Mlp
    photo_encoder: PhotoEncoder | None
    style_encoder: StyleEncoder | None
    cosine_scale: float

    def setup(self) -> None:
        shape, init = (self.reply_mlp.width,), nn.initializers.constant(0.3)
        self.shares = [self.param(f"{name}_share", init, shape) for name in self.sentences.names]

    def __call__(self, batch: Batch) -> tuple[list[jax.Array], list[jax.Array]]:
        return self.context(batch), self.reply(batch)

    def context(self, batch: Batch) -> list[jax.Array]:
        vectors = self.sentences(batch)
        x = jnp.zeros((len(batch["mask"]), self.reply_mlp.width))
        x += sum(share * vector for share, vector in zip(self.shares, vectors, strict=True))
        if vectors:
            x += self.context_mlp(vectors)
        if self.style_encoder is not None:
            x += 0.1 * self.style_encoder(batch)
        if self.photo_encoder is not None:
            x += 0.05 * self.photo_encoder(batch)
        by_words = self.words.context(batch) if self.words else _nothing(batch)
        return [unit(x) * self.cosine_scale, by_words]

    def reply(self, batch: Batch) -> list[jax.Array]:
        vector = self.sentences.read(batch, "reply_sentence")
        by_words = self.words.reply(batch) if self.words else _nothing(batch)
        return [unit(vector + self.reply_mlp([vector])), by_words]


def _nothing(batch: Batch) -> jax.Array:
    return jnp.zeros((len(batch["mask"]), 1))
