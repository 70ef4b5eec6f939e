"""What each of the starter's replies is for: a kind of photo, or a kind of remark to answer.

A photo matches "a zebra" far more surely than it matches a joke about one.
"""

from typing import NamedTuple

import numpy as np

from imagechat_jax.tasks.dialogue import DialogueTask, Turns
from imagechat_jax.tasks.photo_text import unit_rows


class Subjects(NamedTuple):
    """S subjects, each with K examples as scaled SigLIP vectors, sentence vectors or zeros."""

    photo_examples: np.ndarray  # float32 [S, K, D]
    remark_examples: np.ndarray  # float32 [S, K, E]
    of_reply: np.ndarray  # int32: each reply's place among the subjects.

    def scores(self, task: DialogueTask, turn: Turns) -> np.ndarray:
        """Returns how well each reply's subject suits one turn, by its nearest example."""
        assert turn.photos is not None
        matches = self.photo_examples @ unit_rows(turn.photos.rows[np.array([0])])[0]
        if (latest := turn.corpus.history[0, -1]) >= 0:
            (remark,) = task.sentences.encoder.encode([turn.corpus.texts[latest]])
            matches += self.remark_examples @ remark
        return matches.max(axis=1)[self.of_reply]
