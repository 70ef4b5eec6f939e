"""TPU slices by name, as devices that can be compiled for but not run on."""

import importlib.util
import os
from typing import Any

from jax.experimental import topologies

from imagechat_jax.errors import UserError

# Version 4 and 5p slices are named by their cores, two to a chip, and the others by their chips.
_CUBES = {8: "2x2x1", 16: "2x2x2", 32: "2x2x4", 64: "2x4x4", 128: "4x4x4", 256: "4x4x8"}
_GRIDS = {4: "2x2", 8: "2x4", 16: "4x4", 32: "4x8", 64: "8x8", 128: "8x16", 256: "16x16"}
_GENERATIONS = {
    "v4": ("v4", "megacore", _CUBES),
    "v5p": ("v5", "megacore", _CUBES),
    "v5e": ("v5e", "default", _GRIDS),
    "v6e": ("v6e", "default", _GRIDS),
}
_SLICES = {
    f"{generation}-{size}": (f"{chip}:{shape}", chip_config)
    for generation, (chip, chip_config, shapes) in _GENERATIONS.items()
    for size, shape in shapes.items()
}
# No chip is locked, and libtpu is told of a host, so that it does not complain of finding none.
_QUIET = {
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "true",
    "TPU_LOG_DIR": "disabled",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
}


def devices(topology: str) -> list[Any]:
    name = topology.lower().replace("v5litepod", "v5e")  # The name that gcloud uses.
    if name not in _SLICES:
        raise UserError(f"There is no topology {topology!r}. Choose from {', '.join(_SLICES)}.")
    if importlib.util.find_spec("libtpu") is None:
        raise UserError("The TPU compiler is missing. On x86-64 Linux: pip install 'jax[tpu]'.")
    os.environ["TPU_SKIP_MDS_QUERY"] = "1"  # Or libtpu asks Google Cloud's metadata server.
    for variable, value in _QUIET.items():
        os.environ.setdefault(variable, value)
    layout, chip_config = _SLICES[name]
    described = topologies.get_topology_desc(
        platform="tpu",
        topology_name=layout,
        chip_config_name=chip_config,
        chips_per_host_bounds=(2, 2, 1),
        num_slices=1,
    )
    return list(described.devices)
