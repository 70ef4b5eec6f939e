"""A generative model in conversation: it writes each reply, and a ranker may pick among them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL.Image import Image

from imagechat_jax.conversation.abilities import ScoresCandidates
from imagechat_jax.conversation.dialogue_replier import DialogueReplier
from imagechat_jax.systems.generative.task import Generative, SearchSettings
from imagechat_jax.training.task import Variables


class GenerativeReplier(DialogueReplier):
    def __init__(
        self,
        task: Generative,
        variables: Variables,
        ranker: ScoresCandidates | None,
        decoding: Mapping[str, Any],
    ) -> None:
        super().__init__(task)
        self._task, self._variables, self._ranker = task, variables, ranker
        self._search = task.search(decoding, ranked=bool(ranker))
        self._kept = {k: v for k, v in decoding.items() if k not in ("method", "width")}

    def replies(self, photo: Image | None, style: str, history: Sequence[str]) -> list[str]:
        return self._write(photo, style, history, self._search)

    def resample(
        self, photo: Image | None, style: str, history: Sequence[str], attempt: int
    ) -> list[str]:
        changes = {**self._kept, "seed": (self._search.seed + attempt) % 2**31}
        return self._write(photo, style, history, self._task.search(changes, ranked=True))

    def _write(
        self, photo: Image | None, style: str, history: Sequence[str], search: SearchSettings
    ) -> list[str]:
        turn = self.next_turn(photo, style, history)
        (found,) = self._task.generate(self._variables, turn, search)
        if not (self._ranker and found):
            return found
        scores = self._ranker.score_candidates(photo, style, history, found)
        return [found[n] for n in np.argsort(-scores, kind="stable")]
