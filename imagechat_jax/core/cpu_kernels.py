"""Which of XLA's CPU kernels a program of float32 products gets."""

import functools
import platform

import jax
from jax.sharding import Mesh

# XLA gives products to YNNPACK, which is a quarter slower than its Eigen kernels at widths such
# as 300. Only YNNPACK is fast in bfloat16, and at sums.
_EIGEN_PRODUCTS: dict[str, str | int] = {
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_REDUCE",
    "xla_cpu_prefer_vector_width": 512,
}


def for_float32(mesh: Mesh) -> dict[str, str | int]:
    """Returns `compiler_options` for `jax.jit`, which are none except on an x86 CPU."""
    is_x86 = mesh.devices.flat[0].platform == "cpu" and platform.machine() == "x86_64"
    return dict(_EIGEN_PRODUCTS) if is_x86 and _are_known() else {}


@functools.cache
def _are_known() -> bool:
    """A later XLA may drop an experimental option, and then refuses it."""
    try:
        jax.jit(abs, compiler_options=_EIGEN_PRODUCTS).lower(1.0).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
