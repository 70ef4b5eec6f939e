"""TransResNet-RET: a context vector and a reply vector, whose dot product is the score."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import linen as nn

from imagechat_jax.data.packing import Tokens
from imagechat_jax.nn import transformer
from imagechat_jax.nn.layers import Batch, Dense, Dropout, PhotoEncoder, StyleEncoder, unit


class TextEncoder(nn.Module):
    """Word vectors, Transformer layers and a mean. With no layers it is a bag of words."""

    vocabulary: int
    sizes: transformer.Sizes
    word_dropout: float = 0.0
    word_weights: bool = False  # Whether the mean has a learned weight for each word.
    scale_words: bool = False  # Small vectors times sqrt(width), as in the generator.
    dtype: str = "float32"

    @nn.compact
    def __call__(self, ids: jax.Array, slots: jax.Array | None) -> jax.Array:
        width = self.sizes.width
        scale = width**0.5 if self.scale_words else 1.0
        tokens = Tokens.lay_out(ids, slots)
        words = self.param("words", nn.initializers.normal(1 / scale), (self.vocabulary, width))
        x = words[tokens.ids] * scale
        is_kept = tokens.is_real & Dropout(self.word_dropout).keep(tokens.ids.shape)
        if self.sizes.layers:
            codes = transformer.position_codes(self.sizes.stored_positions or ids.shape[1], width)
            if self.sizes.stored_positions:
                codes = self.param("positions", nn.initializers.constant(codes), codes.shape)
            x += codes[tokens.positions]
            stack = transformer.Stack(self.sizes, name="stack")
            x = stack(x.astype(self.dtype), tokens.may_read(tokens, is_kept))
        weights = is_kept
        if self.word_weights:
            logs = self.param("word_log_weights", nn.initializers.zeros, (self.vocabulary,))
            weights *= jnp.exp(logs[tokens.ids])
        return tokens.mean_by_text(x, weights, len(ids)).astype(self.dtype)


class Retriever(nn.Module):
    """Sums the photo, history and style vectors, or mixes them by attention.

    An input is left out by giving None for its encoder.
    """

    reply_encoder: TextEncoder
    history_encoder: TextEncoder | None
    photo_encoder: PhotoEncoder | None
    style_encoder: StyleEncoder | None
    width: int
    dropout: float = 0.0
    project_text: bool = True
    attention: transformer.Sizes | None = None  # Set for MM-Att; MM-Sum has none.
    cosine_scale: float = 0.0  # 0 is the paper's raw dot product.

    def setup(self) -> None:
        self.drop = Dropout(self.dropout)
        # ParlAI shares this layer between history and reply even with separate encoders.
        init = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        self.text_projection = Dense(self.width, kernel_init=init)
        if self.attention:
            self.combiner = transformer.Stack(dataclasses.replace(self.attention, dropout=0.0))

    def __call__(self, batch: Batch) -> tuple[jax.Array, jax.Array]:
        return self.context(batch), self.reply(batch)

    def reply(self, batch: Batch) -> jax.Array:
        return self._text(self.reply_encoder, batch["reply"], batch.get("reply_slots"))

    def context(self, batch: Batch) -> jax.Array:
        parts = []
        if self.photo_encoder is not None:
            photo = self.photo_encoder(batch)
            parts.append(unit(photo) if self.cosine_scale else photo)
        if self.history_encoder is not None:
            ids = batch["history"]
            history = self._text(self.history_encoder, ids, batch.get("history_slots"))
            parts.append(jnp.where(ids[:, :1] != 0, history, 0))
        if self.style_encoder is not None:
            parts.append(self.style_encoder(batch))
        x = jnp.stack(parts, axis=1).astype(jnp.float32)
        if self.attention:
            # Unit vectors would vanish beside the position codes.
            x *= self.width**0.5 if self.cosine_scale else 1
            x += transformer.position_codes(len(parts), self.width)
            mixed = self.combiner(x.astype(self.reply_encoder.dtype), None).mean(axis=1)
        else:
            mixed = x.sum(axis=1)
        return unit(mixed) * self.cosine_scale if self.cosine_scale else mixed.astype(jnp.float32)

    def _text(self, encoder: TextEncoder, ids: jax.Array, slots: jax.Array | None) -> jax.Array:
        x = self.drop(encoder(ids, slots))
        x = self.text_projection(x) if self.project_text else x
        return unit(x) if self.cosine_scale else x.astype(jnp.float32)
