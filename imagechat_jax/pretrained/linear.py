"""The linear layer of the vision-language model: float or 8-bit kernels, and LoRA.

Kernels are [out, in], as in the published files. A CPU then reads each output's weights in order.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from imagechat_jax.pretrained import precision

PRODUCT = "product"  # Names a layer's output for rematerialisation policies.
_SINGLE_ROWS = 4  # Up to here, an 8-bit kernel is fastest one row at a time.
_FEW_ROWS = 32  # Up to here, widening an 8-bit kernel costs more than multiplying by it.

kernel_init = nn.initializers.lecun_normal(in_axis=-1, out_axis=-2)


class Linear(nn.Module):
    """Multiplies in `dtype` and returns float32.

    An 8-bit `kernel` has a `scale` beside it. If the collection `lora` holds `a` [rank, in] and
    `b` [out, rank] for this layer, their product is added to the kernel's.
    """

    features: int
    dtype: Any = jnp.float32
    use_bias: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        # One two-dimensional product gets the best CPU kernel, forwards and backwards.
        rows = x.reshape(-1, x.shape[-1])
        kernel = self.param("kernel", kernel_init, (self.features, x.shape[-1]))
        y = project(rows, kernel, self.get_variable("params", "scale"), self.dtype)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,))
        if self.has_variable("lora", "a"):
            low = checkpoint_name(_dot(rows, self.get_variable("lora", "a")), PRODUCT)
            y += _dot(low, self.get_variable("lora", "b"))
        return checkpoint_name(y, PRODUCT).reshape(*x.shape[:-1], self.features)


def project(rows: jax.Array, kernel: jax.Array, scale: jax.Array | None, dtype: Any) -> jax.Array:
    """Maps float32 [N, in] to float32 [N, out]."""
    if scale is not None and 1 < len(rows) <= _SINGLE_ROWS:
        return jnp.concatenate([project(row[None], kernel, scale, dtype) for row in rows])
    if scale is not None and len(rows) > _FEW_ROWS // 2 and precision.has_fast_bfloat16():
        # It holds an 8-bit kernel exactly, and rounds a row less than the kernel was rounded.
        y = _narrow_dot(rows, kernel.astype(jnp.bfloat16))
    elif scale is not None and 1 < len(rows) <= _FEW_ROWS:
        y = _integer_dot(rows, kernel)
    elif jnp.dtype(dtype) == jnp.bfloat16:
        y = _narrow_dot(rows, kernel.astype(dtype))
    elif len(rows) == 1:
        # Only with the transpose spelled out does XLA's CPU backend slice the stack and widen
        # the kernel inside the product. That is three to thirty times faster than a copy.
        # It would also remake the row inside the loop, but never fuses a division, even by 1.
        y = (rows / (1 + 0 * rows)) @ kernel.astype(dtype).T
    else:
        y = _dot(rows, kernel.astype(dtype))
    return y if scale is None else y * scale


def quantise(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns int8 [..., out, in] and the float32 scale [..., out] of each output."""
    largest = np.maximum(kernel.max(axis=-1), -kernel.min(axis=-1))
    scale = np.where(largest > 0, largest / 127, 1).astype(np.float32)
    steps = kernel / scale[..., None]
    return np.rint(steps, out=steps).astype(np.int8), scale


def _dot(left: jax.Array, right: jax.Array, result: Any = jnp.float32) -> jax.Array:
    return lax.dot_general(left, right, (((1,), (1,)), ((), ())), preferred_element_type=result)


def _integer_dot(rows: jax.Array, kernel: jax.Array) -> jax.Array:
    """Multiplies by an 8-bit kernel without widening it.

    A few of Llama's activations are thousands of times larger than the rest, so 8 bits cannot
    hold a row. Each goes as two, its rounding and the remainder, for one reading of the kernel.
    """
    unit = jnp.maximum(jnp.abs(rows).max(axis=1, keepdims=True), 1e-30) / 127
    steps = rows / unit
    coarse = jnp.round(steps)
    parts = jnp.concatenate([coarse, jnp.round((steps - coarse) * 254)]).astype(jnp.int8)
    # With the kernel on the left, XLA's CPU backend does not repack it.
    high, low = jnp.split(_dot(kernel, parts, jnp.int32).astype(jnp.float32).T, 2)
    return (high + low / 254) * unit


@jax.custom_vjp
def _narrow_dot(rows: jax.Array, kernel: jax.Array) -> jax.Array:
    """A bfloat16 product with a float32 sum. JAX's own gradient would multiply in float32."""
    return _dot(rows.astype(kernel.dtype), kernel)


def _narrow_forward(rows: jax.Array, kernel: jax.Array) -> tuple[jax.Array, tuple]:
    rows = rows.astype(kernel.dtype)
    return _dot(rows, kernel), (rows, kernel)


def _narrow_backward(saved: tuple, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    rows, kernel = saved
    gradient = gradient.astype(kernel.dtype)
    product = functools.partial(jnp.einsum, preferred_element_type=jnp.float32)
    of_kernel = product("no,ni->oi", gradient, rows).astype(kernel.dtype)
    return product("no,oi->ni", gradient, kernel), of_kernel


_narrow_dot.defvjp(_narrow_forward, _narrow_backward)
