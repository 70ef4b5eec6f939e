"""Models that talk with people about photos.

The names in `__all__` are the public interface; the modules behind them may change.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that importing the package is quick and starts no JAX backend.
_HOMES = {
    "Chatbot": "chat.chatbot",
    "Narrator": "narrative.narrator",
    "Profile": "narrative.profile",
    "Reply": "chat.chatbot",
    "StatementError": "errors",
    "SweepRow": "sweeps.rows",
    "UserError": "errors",
    "download": "data.download",
    "evaluate": "api",
    "index": "api",
    "load_config": "api",
    "lookup": "registry",
    "register": "registry",
    "to_statement": "text.statements",
    "train": "api",
    "validate": "data.validation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
