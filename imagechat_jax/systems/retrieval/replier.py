"""A retrieval model in conversation: it chooses each reply from its index."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from PIL.Image import Image

from imagechat_jax.conversation.dialogue_replier import DialogueReplier
from imagechat_jax.core import manifest
from imagechat_jax.errors import UserError
from imagechat_jax.systems.retrieval.bonuses import Bonuses
from imagechat_jax.systems.retrieval.index import Index
from imagechat_jax.systems.retrieval.task import as_retrieval
from imagechat_jax.training.model_folder import ModelFolder


class RetrievalReplier(DialogueReplier):
    retrieves = True

    def __init__(self, model: ModelFolder) -> None:
        self._name, self._folder, self._part = model.name, model.path, model.only_part()
        self._task = as_retrieval(self._part, "The model")
        super().__init__(self._task)
        if (self._folder / manifest.INDEX).exists():
            _ = self._index  # A damaged one is refused now, and not in mid-conversation.

    @functools.cached_property
    def _index(self) -> tuple[Index, Bonuses | None]:
        """A model that only ranks needs none."""
        if self._name.startswith("hf://") and not (self._folder / manifest.INDEX).exists():
            raise UserError(
                f"{self._name} was shared without its replies. Run `imagechat index "
                f"--model={self._name} --replies=FILE_OR_DATASET --output=DIR`, and use that."
            )
        index = Index.load(self._folder, self._part.checksum)
        return index, index.bonuses(self._task)

    def replies(self, photo: Image | None, style: str, history: Sequence[str]) -> Iterator[str]:
        """Returns all of the index's replies: those fit for this turn, then the rest."""
        (index, bonuses), turn = self._index, self.next_turn(photo, style, history)
        context = self._task.context_vectors(self._part.variables, turn)[0]
        bonus = next(bonuses.of_replies(self._task, turn))[:-1] if bonuses else 0.0
        return (index.replies[n].text for n in index.search(context, len(history) + 1, bonus))

    def score_candidates(
        self, photo: Image | None, style: str, history: Sequence[str], candidates: Sequence[str]
    ) -> np.ndarray:
        task, variables = self._task, self._part.variables
        turn = task.one_turn(task.encode_photo(photo), style, history)
        return task.reply_vectors(variables, candidates) @ task.context_vectors(variables, turn)[0]
