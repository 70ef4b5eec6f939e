"""Narratives about a photo: automatic, led by a person's answer, or by their earlier ones."""

import logging
import threading
from collections.abc import Mapping
from typing import Any

from imagechat_jax.data.photos import Photo, open_photo
from imagechat_jax.errors import UserError
from imagechat_jax.features.sights import Sight
from imagechat_jax.metrics import boxes
from imagechat_jax.narrative import interest, telling
from imagechat_jax.narrative.claims import Claim, statement
from imagechat_jax.narrative.parts import Parts
from imagechat_jax.narrative.profile import Profile
from imagechat_jax.narrative.results import Answer, Narrative, Question, Sentence
from imagechat_jax.narrative.scene import Asked, Scene, is_decent
from imagechat_jax.presets.narrative import CONTROLS
from imagechat_jax.storage import PathLike
from imagechat_jax.text.sensitive import is_sensitive
from imagechat_jax.text.statements import replace_wh
from imagechat_jax.text.statements.convert import MAX_CHARACTERS
from imagechat_jax.text.vocabulary import UNKNOWN

WRITERS = ("captions", "stories", "narratives")

_log = logging.getLogger(__name__)


class Narrator:
    """Tells and answers about photos. It is thread-safe, and keeps nothing about a person.

    A photo is a path, a file's bytes or a PIL image.

    Args:
      model: A model folder. The default is the narrative starter.
      baseline: Narrate as one of the paper's baselines does. "captions", "stories" and
        "narratives" write sentences directly. "no_question" is led by answers without their
        questions, and "random_match" applies a profile as learned from mismatched users.
        "vqg_only" puts its likeliest question to a person, however obvious the answer.
      narration: Changes to the model's `config.narration`.
    """

    def __init__(
        self,
        model: PathLike | None = None,
        *,
        baseline: str | None = None,
        narration: Mapping[str, Any] | None = None,
    ) -> None:
        if baseline and baseline not in (known := (*WRITERS, *CONTROLS, "vqg_only")):
            raise UserError(f"There is no baseline {baseline!r}. Choose from {', '.join(known)}.")
        self._parts = Parts(model or "starter:narrative", narration or {})
        self._baseline, self._lock = baseline, threading.Lock()

    def ask(self, photo: Photo, question: str) -> Answer:
        """Returns the likeliest of the answers that the model knows."""
        question = _checked("question", question)
        if is_sensitive(question):
            raise UserError(
                "The model does not guess about a person's body, age, gender, origin, religion, "
                "health or sexuality. Ask about something else."
            )
        sight = Sight.of(open_photo(photo))
        with self._lock:
            task = self._parts.task("answers")
            if not (task.tokens([question]) > UNKNOWN).any():
                _log.warning("The model knows no word of the question, so its answer is a guess.")
            (asked,) = Scene(self._parts, sight).answered([Asked(sight, question, 0.0)])
        return Answer(*next((a for a in asked.answers if is_decent(question, a[0])), ("", 0.0)))

    def question(self, photo: Photo) -> Question:
        """Returns a question with several fair answers, to learn what interests a person."""
        sight = Sight.of(open_photo(photo))
        with self._lock:
            find = interest.any_question if self._baseline == "vqg_only" else interest.open_question
            return find(Scene(self._parts, sight))

    def narrate(
        self,
        photo: Photo,
        question: str | None = None,
        answer: str | None = None,
        profile: Profile | None = None,
    ) -> Narrative:
        """Tells of the whole photo, or of the part that a person's `answer` points to.

        Without an answer, a `profile` predicts one. A photo that the model can make little of
        gets few sentences, or none.
        """
        if (question is None) != (answer is None):
            raise UserError("A question and its answer go together. Give both, or neither.")
        if self._baseline == "random_match" and (answer or not profile):
            raise UserError("The random_match baseline applies a profile. Give one, and no answer.")
        chosen = None
        if question is not None and answer is not None:
            chosen = _checked("question", question), _checked("answer", answer)
        scene = Scene(self._parts, Sight.of(open_photo(photo)))
        with self._lock:
            if profile and not chosen:
                part = self._baseline if self._baseline in CONTROLS else "preference"
                chosen = interest.predicted_choice(scene, profile, str(part))
            given = []
            if chosen:
                frame = self._attend(scene.whole, *chosen)
                scene = Scene(self._parts, scene.whole, frame, interest=chosen[1])
                if self._baseline != "no_question" and (text := statement(*chosen)):
                    given = [Claim(text, *chosen, scene.frame)]
            claims = self._write(scene) if self._baseline in WRITERS else telling.tell(scene, given)
        sentences = (Sentence(c.text, c.question, c.answer, c.sight.pixel_box) for c in claims)
        return Narrative(tuple(sentences), scene.frame.pixel_box if chosen else None)

    def remember(self, profile: Profile, photo: Photo, question: str, answer: str) -> Profile:
        """Returns the profile with this choice added."""
        said = _checked("question", question), _checked("answer", answer)
        sight = Sight.of(open_photo(photo))
        with self._lock:
            return Profile((*profile.choices, interest.choice(self._parts, sight, *said)))

    def _attend(self, whole: Sight, question: str, answer: str) -> Sight:
        phrase = answer if self._baseline == "no_question" else replace_wh(question, answer)
        box = self._parts.bound("attention", "locate")(whole, phrase)
        return whole.part(boxes.grow(box, self._parts.settings.growth))

    def _write(self, scene: Scene) -> list[Claim]:
        """One sentence for each region, without exact repeats. A narrative is written once."""
        sights = [scene.frame] if self._baseline == "narratives" else scene.sights
        written = self._parts.bound(str(self._baseline), "write")(sights, [""] * len(sights))
        claims: dict[str, Claim] = {}
        for sight, texts in zip(sights, written, strict=True):
            for text, _ in texts:
                claims.setdefault(text, Claim(text, "", "", sight))
        return list(claims.values())


def _checked(name: str, text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"The {name} has over {MAX_CHARACTERS} characters. Shorten it.")
    if not any(map(str.isalnum, text)):
        raise UserError(f"The {name} is empty. Write it in words.")
    # A mistyped command line can hold lone surrogates, which cannot be printed or saved.
    return " ".join(text.encode(errors="replace").decode().split())
