"""A ParlAI `.opt` file."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from imagechat_jax.core import storage
from imagechat_jax.errors import UserError

Value = TypeVar("Value", bool, int, float, str)

_log = logging.getLogger(__name__)


class OptFile:
    """The options that a checkpoint was trained with. Old files lack many and hold stale ones."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise UserError(f"{path} is missing. Keep the .opt and .dict beside the checkpoint.")
        if path.read_bytes().startswith(b"\x80"):
            raise UserError(
                f"{path} is a pickle, and loading it could run code. If you trust it, rewrite it "
                "as JSON in ParlAI: Opt.load(path).save(path)."
            )
        self._values = storage.read_json(path)
        if not isinstance(self._values, dict) or "n_heads" not in self._values:
            raise UserError(f"{path} is not the options of a ParlAI Transformer. Restore it.")

    def get(self, name: str, default: Value) -> Value:
        """Returns an option, or ParlAI's default for it where it is absent or null."""
        value, kind = self._values.get(name), type(default)
        if value is None:
            return default
        if not isinstance(value, str if kind is str else int | float):
            raise UserError(f"{self.path}: {name} is {value!r}. Make it a {kind.__name__}.")
        return kind(value)

    def require(self, allowed: Mapping[str, tuple[Any, ...]]) -> None:
        """Refuses, all at once, the options that no model here can express."""
        faults = [
            f"{name} is {json.dumps(self._values[name])}, not {' or '.join(map(json.dumps, fine))}"
            for name, fine in allowed.items()
            if self._values.get(name) not in (None, *fine)
        ]
        if faults:
            raise UserError(
                f"{self.path.name} has options that no model here expresses: {'; '.join(faults)}. "
                "Train it here instead."
            )

    def warn(self, message: str) -> None:
        _log.warning("%s: %s", self.path, message)
