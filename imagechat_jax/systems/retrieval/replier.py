"""The two ways to come up with replies: choosing from an index, and generating."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from imagechat_jax.errors import UserError
from imagechat_jax.systems.generative.task import Generative
from imagechat_jax.systems.retrieval.index import Index
from imagechat_jax.systems.retrieval.task import as_retrieval
from imagechat_jax.training import reply_scores
from imagechat_jax.training.dialogue_task import DialogueTask, Turns
from imagechat_jax.training.task import Trained

# Gives the turn to be answered, as one model or another sees it.
TurnFor = Callable[[DialogueTask], Turns]

_RESAMPLINGS = 8


class Chooser:
    def __init__(self, model: Trained, folder: Path) -> None:
        self._task, self._variables = as_retrieval(model, "The model"), model.variables
        self._index = Index.load(folder, model.checksum)
        self._bonuses = self._index.bonuses(self._task)

    def replies(self, turn_for: TurnFor, turn: int) -> Iterator[Iterable[str]]:
        """Yields one ranking of all replies: those fit for this turn, then the rest."""
        index, asked = self._index, turn_for(self._task)
        context = self._task.context_vectors(self._variables, asked)[0]
        bonus = next(self._bonuses.of_replies(self._task, asked))[:-1] if self._bonuses else 0.0
        yield (index.replies[place].text for place in index.search(context, turn, bonus))


class Writer:
    def __init__(self, model: Trained, ranker: Trained | None, decoding: Mapping[str, Any]) -> None:
        if not isinstance(model.task, Generative):
            raise UserError("A ranker or decoding options need a generative model.")
        self._task, self._variables, self._ranker = model.task, model.variables, ranker
        self._ranking_task = as_retrieval(ranker, "The ranker") if ranker else None
        self._search = self._task.search(decoding, ranked=bool(ranker))
        self._kept = {k: v for k, v in decoding.items() if k not in ("method", "width")}

    def replies(self, turn_for: TurnFor, turn: int) -> Iterator[Iterable[str]]:
        """Yields a ranking for each search: the one configured, then samples if none will do."""
        turns, search = turn_for(self._task), self._search
        for attempt in range(_RESAMPLINGS):
            found = self._task.generate(self._variables, turns, search)
            if self._ranker and self._ranking_task:
                found = reply_scores.rank(self._ranker, turn_for(self._ranking_task), found)
            yield found[0]
            seed = (self._search.seed + attempt + 1) % 2**31
            search = self._task.search({**self._kept, "seed": seed}, ranked=True)
