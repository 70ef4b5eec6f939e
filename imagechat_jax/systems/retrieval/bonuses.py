"""What an indexed reply gains for its style and its subject, in `chat` and `evaluate` alike."""

import collections
import dataclasses
import functools
import logging
from collections.abc import Iterator, Sequence

import numpy as np

from imagechat_jax.data.corpus import Corpus
from imagechat_jax.data.replies import Candidate
from imagechat_jax.systems.retrieval.scorers import Choices
from imagechat_jax.systems.retrieval.subjects import Subjects
from imagechat_jax.text.styles import Styles
from imagechat_jax.training.dialogue_task import DialogueTask, Turns
from imagechat_jax.training.task import Scores

_NONE, _UNKNOWN = -1, -2

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Bonuses:
    """A reply gains its subject's match and `style_bonus`, or nothing if it is in another style.

    A missing label never counts against a reply: one with no style suits every style, and one
    with no subject gains as much as the best subject does.
    """

    replies: Sequence[Candidate]
    styles: Styles
    style_bonus: float
    subjects: Subjects | None

    def of_replies(self, task: DialogueTask, turns: Turns) -> Iterator[np.ndarray]:
        """Yields for each turn the bonus of every reply, and last that of a text with no label."""
        styles, subjects = self._labels
        used, corpus = np.unique(subjects[subjects >= 0]), turns.corpus
        matches = np.zeros((len(corpus), 1), np.float32)
        if self.subjects and len(used):
            matches = self.subjects.matches(task, turns)
            matches = np.column_stack([matches, matches[:, used].max(axis=1)])
        for match, style in zip(matches, corpus.style, strict=True):
            bonus = match[subjects]
            if self.style_bonus and style >= 0:
                suits = (styles == self.styles.find(corpus.styles[style])) | (styles == _NONE)
                bonus = (bonus + self.style_bonus) * suits
            yield bonus

    def of_choices(self, task: DialogueTask, turns: Turns, choices: Choices) -> list[np.ndarray]:
        """Returns the bonus of each turn's choices, which are looked up in the index by text.

        The data's own labels are not used. The true reply is always in the style asked for, so
        they would give it away.
        """
        places = [self._places.get(text, [-1]) for text in turns.corpus.texts]
        return [
            np.array([max(bonus[place] for place in places[n]) for n in numbers], np.float64)
            for bonus, numbers in zip(self.of_replies(task, turns), choices, strict=True)
        ]

    def coverage(self, corpus: Corpus, choices: Choices) -> Scores:
        """Counts the distinct candidates that the index has labels for, and the true replies."""
        is_labelled = np.array([text in self._places for text in corpus.texts])
        used = np.unique(np.concatenate(choices))
        labelled, true = int(is_labelled[used].sum()), int(is_labelled[corpus.reply].sum())
        if true:
            _log.warning(
                "The index labels the true reply in %s turns. If it was made from this split, "
                "those labels give the answer away: read the scores without bonuses.",
                f"{true:,}",
            )
        return {
            "bonuses": "as in chat, where a reply with no style or subject suits them all",
            "labelled_candidates": labelled,
            "unlabelled_candidates": len(used) - labelled,
            "labelled_true_replies": true,
        }

    @functools.cached_property
    def _labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the replies' styles and subjects, and then of an unlabelled text's."""
        replies = [*self.replies, Candidate("")]
        found = {name: self.styles.find(name) for name in {reply.style for reply in replies}}
        styles = {name: _UNKNOWN if n is None else n for name, n in found.items()} | {"": _NONE}
        subjects = {name: n for n, name in enumerate(self.subjects.names if self.subjects else ())}
        return (
            np.array([styles[reply.style] for reply in replies]),
            np.array([subjects.get(reply.subject, _NONE) for reply in replies]),
        )

    @functools.cached_property
    def _places(self) -> dict[str, list[int]]:
        """Maps each labelled text to its rows in the index, of which chat takes the best."""
        places = collections.defaultdict(list)
        for place, reply in enumerate(self.replies):
            places[reply.text].append(place)
        labelled = {reply.text for reply in self.replies if reply.style or reply.subject}
        return {text: places[text] for text in labelled}
