"""The LSTM, and the encoders of text and of pooled features that the networks share."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import linen as nn

from imagechat_jax.nn.layers import Dropout, MaskedBatchNorm, unit

LayerState = tuple[jax.Array, jax.Array]  # The cell and the hidden state, each [..., D].
LstmState = tuple[LayerState, ...]


class LSTM(nn.Module):
    """Stacked LSTM layers. The inputs of all steps are projected at once, outside the loop."""

    width: int
    layers: int = 1

    def setup(self) -> None:
        init, shape = nn.initializers.lecun_normal(), (self.width, 4 * self.width)
        self.inputs = [nn.Dense(4 * self.width) for _ in range(self.layers)]
        self.recurrent = [self.param(f"recurrent_{n}", init, shape) for n in range(self.layers)]

    def blank(self, rows: int) -> LstmState:
        return ((jnp.zeros((rows, self.width)),) * 2,) * self.layers

    def step(self, state: LstmState, x: jax.Array) -> tuple[jax.Array, LstmState]:
        layers = []
        for project, kernel, before in zip(self.inputs, self.recurrent, state, strict=True):
            layers.append(_advance(before, project(x), kernel))
            x = layers[-1][1]
        return x, tuple(layers)

    def __call__(
        self, state: LstmState, x: jax.Array, mask: jax.Array
    ) -> tuple[jax.Array, LstmState]:
        """Reads x [B, T, D]. The state stands still where `mask` [B, T] is False."""
        x, layers = x.swapaxes(0, 1), []
        for project, kernel, before in zip(self.inputs, self.recurrent, state, strict=True):
            after, x = _scan(before, project(x), mask.T, kernel)
            layers.append(after)
        return x.swapaxes(0, 1), tuple(layers)


def _advance(state: LayerState, projected: jax.Array, kernel: jax.Array) -> LayerState:
    cell, hidden = state
    write, forget, read, new = jnp.split(projected + hidden @ kernel, 4, axis=-1)
    cell = nn.sigmoid(forget + 1) * cell + nn.sigmoid(write) * jnp.tanh(new)
    return cell, nn.sigmoid(read) * jnp.tanh(cell)


def _scan(
    state: LayerState, projected: jax.Array, mask: jax.Array, kernel: jax.Array
) -> tuple[LayerState, jax.Array]:
    def step(before: LayerState, inputs: tuple[jax.Array, ...]) -> tuple[LayerState, jax.Array]:
        (cell, hidden), is_real = _advance(before, inputs[0], kernel), inputs[1][:, None]
        return (jnp.where(is_real, cell, before[0]), jnp.where(is_real, hidden, before[1])), hidden

    return jax.lax.scan(step, state, (projected, mask))


@dataclasses.dataclass(frozen=True)
class TextSizes:
    embedding: int
    width: int
    layers: int
    word_dropout: float
    word_sum: bool  # Adds the summed word vectors to the output, which needs less data.


class QuestionEncoder(nn.Module):
    """Maps padded ids [B, T] to the last cell and hidden states of all layers, joined."""

    words: int
    sizes: TextSizes

    @nn.compact
    def __call__(self, ids: jax.Array, marks: jax.Array | None = None) -> jax.Array:
        """`marks` [B, T, features] are further inputs for each word."""
        sizes, is_real = self.sizes, ids > 0
        x = nn.Embed(self.words, sizes.embedding, embedding_init=nn.initializers.normal(0.1))(ids)
        x = jnp.tanh(x) * (is_real & Dropout(sizes.word_dropout).keep(ids.shape))[..., None]
        lstm = LSTM(sizes.width, sizes.layers)
        inputs = x if marks is None else jnp.concatenate([x, marks], axis=-1)
        _, state = lstm(lstm.blank(len(ids)), inputs, is_real)
        summed = [x.sum(axis=1)] if sizes.word_sum else []
        return jnp.concatenate([*jax.tree.leaves(state), *summed], axis=-1)


@dataclasses.dataclass(frozen=True)
class PhotoSettings:
    power: float  # 0.5 compresses the long tails of a ResNet's features.
    standardise: bool
    dropout: float


class PhotoInput(nn.Module):
    """Normalises pooled features [B, channels]. A missing photo is zero, and stays so."""

    settings: PhotoSettings

    @nn.compact
    def __call__(self, photo: jax.Array, mask: jax.Array) -> jax.Array:
        is_present = (photo != 0).any(axis=-1)
        x = unit(jnp.sign(photo) * jnp.abs(photo) ** self.settings.power)
        if self.settings.standardise:
            x = MaskedBatchNorm()(x * x.shape[-1] ** 0.5, mask & is_present)
        return Dropout(self.settings.dropout)(x) * is_present[:, None]


class ZeroShot(nn.Module):
    """Zero-shot scores [B, A]: photo-label similarities, standardised over photos.

    The labels' vectors come from the backbone's own text tower, and are stored with the model.
    """

    labels: int

    @nn.compact
    def __call__(self, photo: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Also returns the labels' vectors, centred."""
        shape = self.labels, photo.shape[-1]
        vectors = self.variable("labels", "vectors", jnp.zeros, shape).value
        is_present = (photo != 0).any(axis=-1)
        similarity = 50 * unit(photo) @ vectors.T
        # A bright, clear photo is nearer to every text.
        similarity -= similarity.mean(axis=1, keepdims=True)
        scores = MaskedBatchNorm()(similarity, mask & is_present)
        return scores * is_present[:, None], unit(vectors - vectors.mean(axis=0))
