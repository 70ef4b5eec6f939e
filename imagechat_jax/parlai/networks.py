"""A torchvision, timm or torch.hub ResNet's state dict as a backbone folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import numpy as safetensors

from imagechat_jax.core import storage
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import hub, resnet
from imagechat_jax.pretrained.image_modes import ImageMode


def is_network(arrays: Mapping[str, Any]) -> bool:
    return "conv1.weight" in arrays


def convert(
    source: Path, arrays: Mapping[str, np.ndarray], output: Path, mode: ImageMode | None
) -> dict[str, Any]:
    """With a mode, the folder gives ParlAI's features rather than the network's usual ones."""
    try:
        network, _ = resnet.from_torch(arrays)
    except UserError as error:
        raise UserError(f"Cannot convert {source}: {error}.") from None
    if mode:
        mode.check_layout(network, source)
        mode.add()
    with storage.atomic(output / hub.WEIGHTS) as scratch:
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        scratch.write_bytes(safetensors.save(contiguous))
    return {"kind": "backbone", "image_mode": mode and mode.name}
