"""A narrative model's networks, each bound to its weights."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.core import checks
from imagechat_jax.errors import UserError
from imagechat_jax.systems.narrative.crops import Sight
from imagechat_jax.systems.narrative.tasks.answers import Answers
from imagechat_jax.systems.narrative.tasks.captions import Describing
from imagechat_jax.systems.narrative.tasks.grounding import Attention
from imagechat_jax.systems.narrative.tasks.regions import Regions
from imagechat_jax.systems.narrative.tasks.word_presence import Mentions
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
        checks.check_values(ConfigDict({"narration": self.settings}))

    def get(self, name: str, kind: type[_Task]) -> tuple[_Task, Variables]:
        if name not in self.model.part_names:
            raise UserError(
                f"{self.model.name} has no {name} part. Train one with it in config.parts."
            )
        part = self.model.part(name)
        if not isinstance(part.task, kind):
            raise UserError(f"The task of config.{name} must be a subclass of {kind.__name__}.")
        return part.task, part.variables

    def regions(self, crop: Sight) -> list[Sight]:
        """Returns the crop itself, then the regions proposed in it, best first."""
        task, variables = self.get("regions", Regions)
        return task.propose(variables, crop, self.settings.regions)

    def word_probabilities(self, crop: Sight) -> dict[str, float]:
        task, variables = self.get("mentions", Mentions)
        return task.support(variables, crop)

    def write(
        self, part: str, crops: Sequence[Sight], openings: Sequence[str], beams: int = 1
    ) -> list[list[tuple[str, float]]]:
        task, variables = self.get(part, Describing)
        return task.write(variables, crops, openings, beams)

    def answer_probabilities(self, questions: Sequence[str], crops: Sequence[Sight]) -> np.ndarray:
        """Returns [Q, A], in the order of `answer_labels`."""
        task, variables = self.get("answers", Answers)
        return task.probabilities(variables, questions, crops)

    def answer_labels(self) -> Sequence[str]:
        return self.get("answers", Answers)[0].labels

    def has_precedent(self, question: str, answer: str) -> bool:
        return self.get("answers", Answers)[0].has_precedent(question, answer)

    def locate(self, crop: Sight, phrase: str) -> np.ndarray:
        task, variables = self.get("attention", Attention)
        return task.locate(variables, crop, phrase)
