"""Which devices a run got, and keeping the programs compiled for them."""

import functools
import logging
import os

import jax

from imagechat_jax.core import sharding, storage
from imagechat_jax.errors import UserError

ACCELERATOR_VARIABLE = "IMAGECHAT_ACCELERATOR"
_EXTRAS = {"gpu": "cuda", "tpu": "tpu"}

_log = logging.getLogger(__name__)


def announce() -> None:
    """Logs the devices, and stops a job that asked for an accelerator which JAX did not find."""
    asked = os.environ.get(ACCELERATOR_VARIABLE, "")
    if asked and asked not in _EXTRAS:
        raise UserError(f"${ACCELERATOR_VARIABLE} is {asked!r}. Make it gpu, tpu or empty.")
    if asked and (found := jax.default_backend()) != asked:
        raise UserError(
            f"This job asked for a {asked.upper()}, and JAX found a {found.upper()}. Install "
            f"'imagechat_jax[{_EXTRAS[asked]}]', unset JAX_PLATFORMS, and check that the machine "
            f"has one free. To run here all the same, set ${ACCELERATOR_VARIABLE} empty."
        )
    _log_once()


@functools.cache
def _log_once() -> None:
    found = f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    if not sharding.is_alone():
        found += f", {jax.local_device_count()} of them on process {jax.process_index()}"
    _log.info("Devices: %s (JAX %s).", found, jax.__version__)


def keep_compiled_programs() -> None:
    """Points JAX's compilation cache into ours, process-wide, unless the user has set it."""
    # Only process 0 writes entries, so hosts with a cache each would still wait for a compiler.
    if sharding.is_alone() and jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(storage.cache_dir("compiled")))
