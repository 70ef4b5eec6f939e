"""Dropout whose bits cost a few multiplications each."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn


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
