"""Making each photo's items. All that a rater may come to see is made here, before serving."""

import functools
import random
import re
from collections.abc import Iterator
from typing import Any

from imagechat_jax.errors import UserError
from imagechat_jax.studies import systems
from imagechat_jax.studies.layouts import REFERENCE, Item
from imagechat_jax.studies.plan import StudyPlan
from imagechat_jax.studies.predictions import Lacking
from imagechat_jax.studies.sources import StudyData
from imagechat_jax.text import styles
from imagechat_jax.text.vocabulary import detokenize

_TURNS = 3
_NOTHING = "(Nothing was said.)"
_SPLIT_CONTRACTION = re.compile(r" (?=(?:'(?:s|t|m|d|re|ve|ll)|n't)\b)")


class ItemBuilder:
    """Each method yields one photo's items. An item's `steps` counts its screens."""

    def __init__(self, plan: StudyPlan, source: StudyData) -> None:
        self._plan, self._source = plan, source

    @functools.cached_property
    def _repliers(self) -> dict[str, systems.ModelReplies | systems.StoredReplies]:
        return systems.repliers(self._plan, self._source)

    @functools.cached_property
    def _narrators(self) -> dict[str, systems.ModelNarratives | systems.StoredNarratives]:
        return systems.narrators(self._plan, self._source)

    @property
    def _asker(self) -> systems.ModelNarratives | systems.StoredNarratives:
        return next(iter(self._narrators.values()))

    def pairs(self, photo: str) -> Iterator[Item]:
        for context, reference, replies in self._turns(photo):
            for name, text in replies.items():
                yield {**context, "reference": reference, "texts": {name: text}}

    def single_replies(self, photo: str) -> Iterator[Item]:
        for context, reference, replies in self._turns(photo):
            for name, text in {REFERENCE: reference, **replies}.items():
                yield {**context, "texts": {name: text}}

    def _turns(self, photo: str) -> Iterator[tuple[Item, str, dict[str, str]]]:
        dialogue = self._source.dialogues[photo]
        for turn in range(dialogue.first_target, len(dialogue.texts))[: self._plan.turns or _TURNS]:
            if dialogue.texts[turn]:
                style = dialogue.styles[turn]
                replies = {n: s.reply(photo, turn, style) for n, s in self._repliers.items()}
                context = {**self._context(photo, turn), "style": style}
                yield context, _normalised(dialogue.texts[turn]), _all_normalised(replies)

    def _context(self, photo: str, turn: int) -> Item:
        history = self._source.dialogues[photo].texts[:turn]
        return {"photo": photo, "turn": turn + 1, "history": list(map(_normalised, history))}

    def styled_replies(self, photo: str) -> Iterator[Item]:
        *history, reference = self._source.dialogues[photo].texts
        turn, texts = len(history), {REFERENCE: reference}
        for name, system in self._repliers.items():
            for style in self._plan.styles or system.styles(photo, turn):
                label = f"{name}, {styles.short_name(style)}" if style else name
                texts[label] = system.reply(photo, turn, style)
        if reference:
            yield {**self._context(photo, turn), "texts": _all_normalised(texts)}

    def narratives(self, photo: str) -> Iterator[Item]:
        texts = {name: system.narrative(photo) for name, system in self._narrators.items()}
        yield {"photo": photo, "texts": _all_normalised(texts)}

    def single_questions(self, photo: str) -> Iterator[Item]:
        for name, system in self._narrators.items():
            yield {
                "photo": photo,
                "texts": {name: _normalised(next(iter(system.questions(photo))))},
            }

    def reflections(self, photo: str, on_new_photo: bool = False) -> Iterator[Item]:
        """The first system asks, and every system narrates for each of its choices."""
        offer = self._offer(photo)
        new_photo = self._asker.new_photo(photo) if on_new_photo else ""
        narratives = {
            choice: {
                name: _normalised(system.narrative(photo, offer["question"], choice, new_photo))
                for name, system in self._narrators.items()
            }
            for choice in offer["choices"]
        }
        yield {**offer, "new_photo": new_photo, "narratives": narratives, "steps": 2}

    def offers(self, photo: str) -> Iterator[Item]:
        yield self._offer(photo)

    def _offer(self, photo: str) -> dict[str, Any]:
        for question, choices in self._asker.questions(photo).items():
            if len(choices) > 1:
                return {"photo": photo, "question": question, "choices": choices}
        raise Lacking("No question about it has two choices.")

    def openings(self, photo: str) -> Iterator[Item]:
        known = self._plan.styles or styles.STANDARD
        drawn = random.Random(f"{self._plan.seed} {photo}").sample(known, min(2, len(known)))
        yield {"photo": photo, "styles": [drawn[0], drawn[-1]], "steps": self._plan.turns or _TURNS}

    def natural_questions(self, photo: str) -> Iterator[Item]:
        if not self._narrators and not self._source.questions:
            raise UserError(
                f"{self._plan.source} has no VQG questions in this split. Add a file such as "
                "coco_train_all.csv, or give --predictions or --model."
            )
        asked = [text for system in self._narrators.values() for text in system.questions(photo)]
        if asked := asked or self._source.questions.get(photo, []):
            yield {"photo": photo, "questions": list(dict.fromkeys(asked))}

    def photos(self, photo: str) -> Iterator[Item]:
        yield {"photo": photo}


def _normalised(text: str) -> str:
    """Spaces and capitalises all texts alike, or "it 's nice ." would give its writer away."""
    spaced = " ".join(text.replace("’", "'").split())
    return detokenize(_SPLIT_CONTRACTION.sub("", spaced).split()) or _NOTHING


def _all_normalised(texts: dict[str, str]) -> dict[str, str]:
    return {name: _normalised(text) for name, text in texts.items()}
