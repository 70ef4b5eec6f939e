"""Keeping a CPU's working memory from one compiled call to the next."""

import ctypes
import platform

import jax

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.


def reuse_freed_memory() -> None:
    """Stops glibc from returning freed memory, process-wide. Call it before JAX starts.

    XLA allocates one block for each call's temporaries. glibc hands so large a block back to the
    kernel after the call, and faulting it in again takes a fifth of a training step.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    # A call whose inputs are ready then runs on the main thread, and only that thread's heap
    # can hold a block of over 64 MB. The flag does not reach accelerators.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.default_backend() == "cpu":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
