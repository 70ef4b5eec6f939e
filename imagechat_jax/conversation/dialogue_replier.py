"""What the served models of a `DialogueTask` share."""

import functools
import logging
from collections.abc import Sequence

from PIL.Image import Image

from imagechat_jax.training.dialogue_task import DialogueTask, Turns

_log = logging.getLogger(__name__)


class DialogueReplier:
    """A subclass adds `replies`, which starts from `next_turn`."""

    def __init__(self, task: DialogueTask) -> None:
        self.listed_styles_only = True
        self.styles = tuple(task.styles.names[n] for n in task.metadata["trained_styles"])
        self._dialogue_task, self._warn_once = task, functools.cache(_log.warning)

    def next_turn(self, photo: Image | None, style: str, history: Sequence[str]) -> Turns:
        """Returns the turn to answer, and warns of an input that the model cannot use."""
        task = self._dialogue_task
        style = style and task.styles.names[task.styles.index(style)]
        if task.config.inputs.style and style not in self.styles and (style or self.styles):
            known = ", ".join(self.styles[:8]) + (", ..." if len(self.styles) > 8 else "")
            lack = f"This model saw no example of {style}" if style else "No style was given"
            self._warn_once(f"{lack}. The model knows: {known or 'none'}")
        if photo is not None and task.backbone is None:
            self._warn_once("This model was trained without photos, so it ignores the photo.")
        return task.one_turn(task.encode_photo(photo), style, history)
