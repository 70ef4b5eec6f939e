"""The linear layer of every Transformer here, with an optional low-rank update."""

import jax
import jax.numpy as jnp
from flax import linen as nn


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
        if kernel.dtype == jnp.bfloat16:  # Only the product is narrow; its sum is not.
            y = jnp.dot(rows.astype(kernel.dtype), kernel, preferred_element_type=x.dtype)
        else:
            y = rows @ kernel.astype(x.dtype)
        y += self.param("bias", zeros, (self.features,)).astype(x.dtype)
        if self.lora_rank:
            down = self.param("lora_down", nn.initializers.lecun_normal(), (width, self.lora_rank))
            up = self.param("lora_up", zeros, (self.lora_rank, self.features))
            y += rows @ down.astype(x.dtype) @ up.astype(x.dtype)
        return y.reshape(*x.shape[:-1], self.features)
