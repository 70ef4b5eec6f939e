"""The narrative model's abilities, and the paper's baselines as variants of it."""

import functools
import logging
from collections.abc import Callable, Mapping
from typing import Any

from PIL.Image import Image

from imagechat_jax.conversation.profile import Choice, Profile
from imagechat_jax.conversation.results import Answer, Box, Narrative, Question, Sentence
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import boxes
from imagechat_jax.systems.narrative import interest, selection
from imagechat_jax.systems.narrative.claims import Claim, statement
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.parts import Parts
from imagechat_jax.systems.narrative.scene import Asked, Scene
from imagechat_jax.systems.narrative.statements import replace_wh
from imagechat_jax.systems.narrative.tasks.answers import VqaTask
from imagechat_jax.text.vocabulary import UNKNOWN
from imagechat_jax.training.model_folder import ModelFolder

WRITERS = ("captions", "stories", "narratives")

_log = logging.getLogger(__name__)


class NarrativeModel:
    preference_part = "preference"

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def answers(self, photo: Image, question: str) -> list[Answer]:
        whole = PhotoCrop.of(photo)
        task, _ = self._parts.get("answers", VqaTask)
        if not (task.tokens([question]) > UNKNOWN).any():
            _log.warning("The model knows no word of the question, so its answer is a guess.")
        (asked,) = Scene(self._parts, whole).answered([Asked(whole, question, 0.0)])
        return [Answer(*pair) for pair in asked.answers]

    def question(self, photo: Image) -> Question:
        return interest.open_question(Scene(self._parts, PhotoCrop.of(photo)))

    def locate(self, photo: Image, words: str) -> Box:
        return self._frame(PhotoCrop.of(photo), words).pixel_box

    def narrate(self, photo: Image, chosen: tuple[str, str] | None) -> Narrative:
        return self._narrate(Scene(self._parts, PhotoCrop.of(photo)), chosen)

    def remember(self, photo: Image, question: str, answer: str) -> Choice:
        return interest.choice(self._parts, PhotoCrop.of(photo), question, answer)

    def narrate_for(self, photo: Image, profile: Profile) -> Narrative:
        scene = Scene(self._parts, PhotoCrop.of(photo))
        return self._narrate(scene, interest.predicted_choice(scene, profile, self.preference_part))

    def _narrate(self, scene: Scene, chosen: tuple[str, str] | None) -> Narrative:
        given = []
        if chosen:
            phrase, sentence = self._read_choice(*chosen)
            frame = self._frame(scene.whole, phrase)
            scene = Scene(self._parts, scene.whole, frame, interest=chosen[1])
            given = [Claim(sentence, *chosen, frame)] if sentence else []
        claims = self._claims(scene, given)
        sentences = (Sentence(c.text, c.question, c.answer, c.crop.pixel_box) for c in claims)
        return Narrative(tuple(sentences), scene.frame.pixel_box if chosen else None)

    def _read_choice(self, question: str, answer: str) -> tuple[str, str]:
        """Returns the phrase to attend to, and the sentence that opens the narrative."""
        return replace_wh(question, answer), statement(question, answer)

    def _frame(self, whole: PhotoCrop, phrase: str) -> PhotoCrop:
        box = self._parts.locate(whole, phrase)
        return whole.part(boxes.grow(box, self._parts.settings.growth))

    def _claims(self, scene: Scene, given: list[Claim]) -> list[Claim]:
        return selection.select(scene, given)


class _DirectWriter(NarrativeModel):
    """Writes a sentence for each region, or one whole narrative, with no questions."""

    def __init__(self, parts: Parts, part: str) -> None:
        super().__init__(parts)
        self._part = part

    def _claims(self, scene: Scene, given: list[Claim]) -> list[Claim]:
        crops = [scene.frame] if self._part == "narratives" else scene.crops
        written = self._parts.write(self._part, crops, [""] * len(crops))
        claims: dict[str, Claim] = {}
        for crop, texts in zip(crops, written, strict=True):
            for text, _ in texts:
                claims.setdefault(text, Claim(text, "", "", crop))
        return list(claims.values())


class _NoQuestion(NarrativeModel):
    preference_part = "no_question"

    def _read_choice(self, question: str, answer: str) -> tuple[str, str]:
        return answer, ""


class _RandomMatch(NarrativeModel):
    preference_part = "random_match"

    def narrate(self, photo: Image, chosen: tuple[str, str] | None) -> Narrative:
        raise UserError("The random_match baseline applies a profile. Give one, and no answer.")


class _VqgOnly(NarrativeModel):
    def question(self, photo: Image) -> Question:
        return interest.any_question(Scene(self._parts, PhotoCrop.of(photo)))


_BASELINES: dict[str, Callable[[Parts], NarrativeModel]] = {
    **{part: functools.partial(_DirectWriter, part=part) for part in WRITERS},
    "no_question": _NoQuestion,
    "random_match": _RandomMatch,
    "vqg_only": _VqgOnly,
}


def serve(model: ModelFolder, baseline: str, narration: Mapping[str, Any]) -> NarrativeModel:
    if baseline and baseline not in _BASELINES:
        raise UserError(f"There is no baseline {baseline!r}. Choose from {', '.join(_BASELINES)}.")
    return _BASELINES.get(baseline, NarrativeModel)(Parts(model, narration))
