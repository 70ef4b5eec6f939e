"""Small networks on top of a pretrained sentence encoder."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from imagechat_jax.nn.layers import Batch, Dense, Dropout, unit


class Sentences(nn.Module):
    """Gives a batch's texts as unit vectors: cached ones, or ids run through a tuned network."""

    names: tuple[str, ...]  # The columns of the context: the style's name and earlier turns.
    network: nn.Module | None = None

    def __call__(self, batch: Batch) -> list[jax.Array]:
        return [self.read(batch, name) for name in self.names]

    def read(self, batch: Batch, name: str) -> jax.Array:
        if self.network is None:
            return batch[name]
        ids, indices = batch[name], batch.get(f"{name}_indices")
        vectors = self.network(ids) if indices is None else self.network(ids, indices)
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
