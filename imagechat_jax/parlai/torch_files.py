"""The one place that opens a PyTorch file. It reads weights, and never runs the file's code."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from imagechat_jax.errors import UserError

_INSTALL = "Install it with: pip install 'imagechat_jax[convert]'"


class UnreadableError(UserError):
    """One file is at fault, and others may still load."""


def load(path: Path) -> Any:
    """Returns the file's content, with each tensor as a float32 array."""
    try:
        import torch
    except ImportError:
        raise UserError(f"convert needs PyTorch, which is not installed. {_INSTALL}") from None
    # Before 2.6, a crafted file could run code in spite of weights_only (CVE-2025-32434).
    if torch.__version__ < "2.6":  # This compares as a version.
        raise UserError(f"convert needs PyTorch 2.6 or later, not {torch.__version__}. {_INSTALL}")

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: plain(item) for key, item in value.items()}
        return value.detach().float().numpy() if isinstance(value, torch.Tensor) else value

    try:
        with warnings.catch_warnings(action="ignore"):
            return plain(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # A damaged file raises errors of many kinds.
        raise UnreadableError(f"{path} {_fault(error)}") from None


def _fault(error: Exception) -> str:
    if "legacy .tar format" in str(error):
        return "is in PyTorch's tar format, which cannot be read safely. Fetch a newer copy."
    if "GLOBAL" in str(error):
        return (
            "holds Python objects, and loading them would run their code. "
            "If you trust it, load it yourself and save its state_dict() alone."
        )
    if isinstance(error, PermissionError):
        return f"cannot be read: {error.strerror}. Check its permissions."
    return "is cut short, damaged or not a file of torch.save. Restore it."
