"""Dense with LoRA, dropout, batch normalisation, and the photo and style encoders."""

import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

Batch = Mapping[str, jax.Array]


def unit(x: jax.Array) -> jax.Array:
    """Scales vectors to length 1, leaving zero as it is, with a finite gradient."""
    x = x.astype(jnp.float32)
    return x * jax.lax.rsqrt((x * x).sum(-1, keepdims=True) + 1e-12)


class Dense(nn.Module):
    """Computes in the dtype of its input. With a rank, it adds a LoRA term that starts at 0."""

    features: int
    lora_rank: int = 0
    kernel_init: nn.initializers.Initializer = nn.initializers.xavier_uniform()

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width, zeros = x.shape[-1], nn.initializers.zeros
        # One two-dimensional product gets the best CPU kernel, forwards and backwards.
        rows = x.reshape(-1, width)
        kernel = self.param("kernel", self.kernel_init, (width, self.features))
        if kernel.dtype == jnp.bfloat16:  # Multiplies in bfloat16, and sums in x's dtype.
            y = jnp.dot(rows.astype(kernel.dtype), kernel, preferred_element_type=x.dtype)
        else:
            y = rows @ kernel.astype(x.dtype)
        y += self.param("bias", zeros, (self.features,)).astype(x.dtype)
        if self.lora_rank:
            down = self.param("lora_down", nn.initializers.lecun_normal(), (width, self.lora_rank))
            up = self.param("lora_up", zeros, (self.lora_rank, self.features))
            y += rows @ down.astype(x.dtype) @ up.astype(x.dtype)
        return y.reshape(*x.shape[:-1], self.features)


def keep_mask(key: jax.Array, rate: float, shape: tuple[int, ...]) -> jax.Array:
    """Returns independent bits that are False with probability `rate`.

    Each is an integer hash (MurmurHash3's finaliser) of its position and the key. That fuses
    into the surrounding loop, where Threefry takes longer on a CPU than the layer itself. It
    also gives a row the same mask however the batch is sharded or padded.
    """
    first, second = jax.random.key_data(key)[-2:]
    bits = jax.lax.iota(jnp.uint32, math.prod(shape)).reshape(shape)
    bits = bits * np.uint32(0x9E3779B1) + first
    bits = (bits ^ (bits >> 16) ^ second) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits >= np.uint32(rate * 2**32)


class Dropout(nn.Module):
    """Active only when `apply` is given a `dropout` key, which is what training means here."""

    rate: float

    def __call__(self, x: jax.Array) -> jax.Array:
        if not self.rate or not self.has_rng("dropout"):
            return x
        return jnp.where(self.keep(x.shape), x / (1 - self.rate), 0)

    def keep(self, shape: tuple[int, ...]) -> jax.Array:
        """Returns the mask alone, for dropping whole words or inputs."""
        if not self.rate or not self.has_rng("dropout"):
            return jnp.ones(shape, bool)
        return keep_mask(self.make_rng("dropout"), self.rate, shape)


class MaskedBatchNorm(nn.Module):
    """Batch normalisation over the rows in `mask`. A batch may hold none, or just one."""

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        shape = x.shape[-1:]
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)
        mean, var = running_mean.value, running_var.value
        if self.has_rng("dropout"):
            count = mask.sum()
            weights = mask[:, None] / jnp.maximum(count, 1)
            batch_mean = (x * weights).sum(0)
            batch_var = ((x - batch_mean) ** 2 * weights).sum(0)
            unbiased = batch_var * count / jnp.maximum(count - 1, 1)
            rate = jnp.where(count > 1, 0.1, 0.0)
            running_mean.value += rate * (batch_mean - mean)
            running_var.value += rate * (unbiased - var)
            mean, var = jnp.where(count > 1, batch_mean, mean), jnp.where(count > 1, batch_var, var)
        scale = self.param("scale", nn.initializers.ones, shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        return (x - mean) * jax.lax.rsqrt(var + 1e-5) * scale + bias


class PhotoEncoder(nn.Module):
    """An MLP on the batch's `photo`, giving zeros where there is none.

    `photo` holds features [B, channels], or pixels [B, height, width, 3] for a tuned backbone.
    """

    width: int
    layers: int = 1
    dropout: float = 0.0
    batch_norm: bool = True
    backbone: nn.Module | None = None
    dtype: str = "float32"
    backbone_statistics: bool = False  # Whether a ResNet's batch statistics follow the data.

    @nn.compact
    def __call__(self, batch: Batch) -> jax.Array:
        x, counted = batch["photo"], batch["has_photo"] & batch["mask"]
        if self.backbone is not None:
            inputs = (x, counted) if self.backbone_statistics else (x,)
            x = self.backbone(*inputs)["pooled"]
        if self.batch_norm:
            x = MaskedBatchNorm(name="norm")(x, counted)
        x = x.astype(self.dtype)
        init = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # PyTorch's default.
        for n in range(self.layers):
            x = Dropout(self.dropout)(nn.relu(x) if n else x)
            x = Dense(self.width, kernel_init=init, name=f"layer{n}")(x)
        return jnp.where(batch["has_photo"][:, None], x, 0)


class StyleEncoder(nn.Module):
    """A vector for each style, where id 0 is no style.

    With `batch_norm` it is ParlAI's: a normalised one-hot vector, dropout and a linear layer.
    """

    styles: int
    width: int
    dropout: float = 0.0
    batch_norm: bool = False
    always_styled: bool = False  # Whether every training example had a style.

    @nn.compact
    def __call__(self, batch: Batch) -> jax.Array:
        rows = self.styles + 1
        table = self.param("table", nn.initializers.normal(0.03), (rows, self.width))
        if not self.batch_norm:
            return Dropout(self.dropout)(table[batch["style"]])
        x = MaskedBatchNorm(name="norm")(nn.one_hot(batch["style"], rows), batch["mask"])
        if self.always_styled:  # That column never varied, so the norm would blow it up.
            x = x.at[:, 0].set(0)
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return Dropout(self.dropout)(x) @ table + bias
