"""Encoders for the photo and the style."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from flax import linen as nn

from imagechat_jax.models.dropout import Dropout
from imagechat_jax.models.lora import Dense

Batch = Mapping[str, jax.Array]


def unit(x: jax.Array) -> jax.Array:
    """Scales vectors to length 1, leaving zero as it is, with a finite gradient."""
    x = x.astype(jnp.float32)
    return x * jax.lax.rsqrt((x * x).sum(-1, keepdims=True) + 1e-12)


class MaskedBatchNorm(nn.Module):
    """Batch normalisation over the rows that count. A batch may hold none, or just one."""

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

    `photo` holds features [B, C], or pixels [B, H, W, 3] if a backbone trains along.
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
    always_styled: bool = False  # In training.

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
