"""Show and Tell: an LSTM that reads a photo, then writes a question or a caption."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from imagechat_jax.nn.layers import Batch, Dropout
from imagechat_jax.systems.narrative.networks.encoders import (
    LSTM,
    LstmState,
    PhotoInput,
    PhotoSettings,
)

Cache = tuple[LstmState, jax.Array]  # The LSTM's state, and the photo's vector.


class ShowAndTell(nn.Module):
    words: int
    width: int
    dropout: float
    photo: PhotoSettings
    # The photo joins every input and output, and the word vectors serve as the output layer.
    shortcuts: bool

    def setup(self) -> None:
        self.photo_input = PhotoInput(self.photo)
        self.project = nn.Dense(self.width)
        self.embed = nn.Embed(self.words, self.width, embedding_init=nn.initializers.normal(0.1))
        self.lstm = LSTM(self.width)
        self.drop = Dropout(self.dropout)
        self.output = nn.Dense(self.width if self.shortcuts else self.words)
        if self.shortcuts:
            self.bias = self.param("bias", nn.initializers.zeros, (self.words,))

    def start(self, batch: Batch) -> Cache:
        """Feeds the photo as the input before the first word, as in Equation 1."""
        vector = self.project(self.photo_input(batch["photo"], batch["mask"]))
        vector *= 0.25 if self.shortcuts else 1.0  # About the size of a word's vector.
        return self.lstm.step(self.lstm.blank(len(vector)), vector)[1], vector

    def step(self, cache: Cache, ids: jax.Array) -> tuple[jax.Array, Cache]:
        state, vector = cache
        hidden, state = self.lstm.step(state, self._inputs(ids, vector))
        return self._logits(hidden, vector), (state, vector)

    def __call__(self, batch: Batch) -> jax.Array:
        """Returns the logits [B, T, V] that follow each of `inputs` [B, T]."""
        state, vector = self.start(batch)
        ids, vector = batch["inputs"], vector[:, None]
        hidden, _ = self.lstm(state, self._inputs(ids, vector), jnp.ones(ids.shape, bool))
        return self._logits(hidden, vector)

    def _inputs(self, ids: jax.Array, vector: jax.Array) -> jax.Array:
        return self.drop(self.embed(ids) + vector if self.shortcuts else self.embed(ids))

    def _logits(self, hidden: jax.Array, vector: jax.Array) -> jax.Array:
        x = self.output(self.drop(hidden))
        return self.embed.attend(2 * x + vector) + self.bias if self.shortcuts else x
