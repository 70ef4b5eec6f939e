"""Models that talk with people about photos.

The names in `__all__` are the public interface; the modules behind them may change.

Docstrings give shapes by these letters:
  B rows of a batch        N examples or turns     R packed rows       U distinct texts
  T tokens                 S source tokens         V vocabulary        W beams or samples
  D width                  H attention heads       K size of a head    L layers
  C candidates             A answers               Q questions         I a combiner's inputs
Any other axis is spelled out, such as height, width, cells and channels.
"""

import importlib
from typing import Any

__version__ = "0.2.0"

# Imported on first use, so that importing the package is quick and starts no JAX backend.
_HOMES = {
    # Using a model.
    "Chatbot": "conversation.chatbot",
    "Conversation": "conversation.conversation",
    "Narrator": "conversation.narrator",
    "Profile": "conversation.profile",
    "Reply": "conversation.chatbot",
    "StatementError": "errors",
    "UserError": "errors",
    "to_statement": "systems.narrative.statements",
    # The commands.
    "SweepRow": "sweeps.rows",
    "compare": "api",
    "download": "data.download",
    "evaluate": "api",
    "index": "api",
    "load_config": "api",
    "run_batch": "batch.runner",
    "share": "sharing.folder",
    "train": "api",
    "validate": "data.validation",
    # Plug-ins.
    "Backbone": "pretrained.photo_encoders",
    "EvalOptions": "training.task",
    "Examples": "data.examples",
    "LossOutput": "training.task",
    "NewDefault": "core.migration",
    "SentenceEncoder": "pretrained.sentences",
    "Task": "training.task",
    "View": "data.photos",
    "base_config": "core.sections",
    "lookup": "registry",
    "register": "registry",
    # Parts for a loop of your own.
    "batches": "data.examples",
    "load_model": "training.model_folder",
    "predict": "training.prediction",
}
_MODULES = {
    "abilities": "conversation.abilities",
    "decoding": "decoding",
    "metrics": "metrics",
    "nn": "nn",
}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{_MODULES[name]}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
