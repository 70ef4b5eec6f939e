"""A narrative model's networks, each bound to its weights."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.core import checks
from imagechat_jax.errors import UserError
from imagechat_jax.systems.narrative import presets
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.tasks.answers import VqaTask
from imagechat_jax.systems.narrative.tasks.captions import CaptionTask
from imagechat_jax.systems.narrative.tasks.grounding import Grounding
from imagechat_jax.systems.narrative.tasks.regions import Regions
from imagechat_jax.systems.narrative.tasks.word_presence import WordPresence
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.task import Task, Variables

_Task = TypeVar("_Task", bound=Task)


class Parts:
    """Each part is loaded when it is first used, so `ask` pays for the answers alone."""

    def __init__(self, model: ModelFolder, narration: Mapping[str, Any]) -> None:
        self.model, self.settings = model, ConfigDict(model.config.narration.to_dict())
        if unknown := narration.keys() - self.settings.keys():
            known = ", ".join(self.settings)
            raise UserError(f"config.narration has no field {min(unknown)}. Use {known}.")
        try:
            self.settings.update(narration)
        except TypeError as error:
            raise UserError(f"{error}. Give a value of that type.") from None
        checks.check_fields(ConfigDict({"narration": self.settings}), like=presets.paper())

    def get(self, name: str, kind: type[_Task]) -> tuple[_Task, Variables]:
        part = self.model.part(name)
        if not isinstance(part.task, kind):
            raise UserError(f"The task of config.{name} must be a subclass of {kind.__name__}.")
        return part.task, part.variables

    def regions(self, crop: PhotoCrop) -> list[PhotoCrop]:
        """Returns the crop itself, then the regions proposed in it, best first."""
        task, variables = self.get("regions", Regions)
        return task.propose(variables, crop, self.settings.regions)

    def word_probabilities(self, crop: PhotoCrop) -> dict[str, float]:
        task, variables = self.get("mentions", WordPresence)
        return task.support(variables, crop)

    def write(
        self, part: str, crops: Sequence[PhotoCrop], openings: Sequence[str], beams: int = 1
    ) -> list[list[tuple[str, float]]]:
        task, variables = self.get(part, CaptionTask)
        return task.write(variables, crops, openings, beams)

    def answer_probabilities(
        self, questions: Sequence[str], crops: Sequence[PhotoCrop]
    ) -> np.ndarray:
        """Returns [Q, A], in the order of `answer_labels`."""
        task, variables = self.get("answers", VqaTask)
        return task.probabilities(variables, questions, crops)

    def answer_labels(self) -> Sequence[str]:
        return self.get("answers", VqaTask)[0].labels

    def has_precedent(self, question: str, answer: str) -> bool:
        return self.get("answers", VqaTask)[0].has_precedent(question, answer)

    def locate(self, crop: PhotoCrop, phrase: str) -> np.ndarray:
        task, variables = self.get("attention", Grounding)
        return task.locate(variables, crop, phrase)
