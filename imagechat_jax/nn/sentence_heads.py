"""Small networks on top of a pretrained sentence encoder."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from imagechat_jax.nn.layers import Batch, Dense, Dropout, PhotoEncoder, StyleEncoder, unit
from imagechat_jax.systems.retrieval.model import Retriever


class Sentences(nn.Module):
    """Gives a batch's texts as unit vectors: cached ones, or ids run through a tuned network."""

    names: tuple[str, ...]  # The columns of the context: the style's name and earlier turns.
    network: nn.Module | None = None

    def __call__(self, batch: Batch) -> list[jax.Array]:
        return [self.read(batch, name) for name in self.names]

    def read(self, batch: Batch, name: str) -> jax.Array:
        if self.network is None:
            return batch[name]
        ids, slots = batch[name], batch.get(f"{name}_slots")
        vectors = self.network(ids) if slots is None else self.network(ids, slots)
        return unit(vectors) * ids.any(axis=1, keepdims=True)


class Mlp(nn.Module):
    """One hidden layer on unit vectors. It starts at zero, so the pretrained space is kept."""

    hidden: int
    width: int
    dropout: float
    dtype: str = "float32"

    @nn.compact
    def __call__(self, vectors: list[jax.Array]) -> jax.Array:
        x = jnp.concatenate([v * v.shape[1] ** 0.5 for v in vectors], axis=1).astype(self.dtype)
        x = nn.gelu(Dense(self.hidden, name="up")(Dropout(self.dropout / 2)(x)))
        down = Dense(self.width, kernel_init=nn.initializers.zeros, name="down")
        return down(Dropout(self.dropout)(x)) * self.hidden**-0.5


class SentenceSummary(nn.Module):
    """The context's sentence vectors as one vector for the generator."""

    sentences: Sentences
    mlp: Mlp

    def __call__(self, batch: Batch) -> jax.Array:
        return self.mlp(self.sentences(batch)) * self.mlp.hidden**0.5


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
