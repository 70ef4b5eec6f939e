"""The trained parts of a narrative model, each bound to its weights."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from imagechat_jax import sharding
from imagechat_jax.errors import UserError
from imagechat_jax.presets import checks
from imagechat_jax.storage import PathLike
from imagechat_jax.tasks.base import Trained
from imagechat_jax.training.model_folder import ModelFolder


class Parts:
    """Each part is loaded when it is first used, so `ask` pays for the answers alone."""

    def __init__(self, model: PathLike, narration: Mapping[str, Any]) -> None:
        folder = ModelFolder(model)
        if "parts" not in folder.config:
            raise UserError(
                f"{folder.path} is a {folder.config.task} model, which chats. Give one trained "
                "with --config=narrative."
            )
        self.folder, self.settings = folder, folder.config.narration
        if unknown := narration.keys() - self.settings.keys():
            known = ", ".join(self.settings)
            raise UserError(f"config.narration has no field {min(unknown)}. Use {known}.")
        try:
            self.settings.update(narration)
        except TypeError as error:
            raise UserError(f"{error}. Give a value of that type.") from None
        checks.check(folder.config)
        self._placed = functools.cache(self._place)

    def __contains__(self, name: str) -> bool:
        return name in self.folder.part_names

    def task(self, name: str) -> Any:
        return self._placed(name).task

    def bound(self, name: str, method: str) -> Callable[..., Any]:
        """Returns a method of the part's task, with the weights as its first argument."""
        part = self._placed(name)
        return functools.partial(getattr(part.task, method), part.variables)

    def _place(self, name: str) -> Trained:
        if name not in self:
            raise UserError(
                f"{self.folder.path} has no {name} part. Train one with it in config.parts."
            )
        part, everywhere = self.folder.part(name), sharding.replicated(sharding.make_mesh())
        return part._replace(variables=sharding.to_devices(part.variables, everywhere))
