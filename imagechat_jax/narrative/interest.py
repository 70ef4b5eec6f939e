"""Finding out what interests a person: by a question, or from their earlier choices."""

import logging
from collections.abc import Sequence

import numpy as np

from imagechat_jax import storage
from imagechat_jax.data.annotations import things
from imagechat_jax.data.annotations.simulated_users import OBJECT_QUESTIONS
from imagechat_jax.features.sights import Sight
from imagechat_jax.narrative.parts import Parts
from imagechat_jax.narrative.profile import Choice, Profile
from imagechat_jax.narrative.results import Question
from imagechat_jax.narrative.scene import Asked, Scene, is_decent
from imagechat_jax.narrative.telling import statement
from imagechat_jax.text.statements import is_yes_no

FALLBACK = OBJECT_QUESTIONS[1]
_CHOICES = 3

_log = logging.getLogger(__name__)


def open_question(scene: Scene) -> Question:
    """Equation 3: the likeliest question with no obvious answer, among a bounded number."""
    found = [
        (asked, choices)
        for asked in scene.ask(scene.settings.search_beams)
        if asked.answers[0][1] < scene.settings.open_below
        and not is_yes_no(asked.question)
        and len(choices := _choices(asked)) == _CHOICES
    ]
    if not found:
        return _fallback(scene)
    asked, choices = max(found, key=lambda pair: pair[0].likelihood)
    return Question(asked.question, choices)


def _choices(asked: Asked) -> tuple[str, ...]:
    """The likeliest answers that make a sentence. "Man" and "men" are one choice."""
    distinct: dict[str, str] = {}
    for answer, _ in asked.answers:
        if is_decent(asked.question, answer) and statement(asked.question, answer):
            distinct.setdefault(things.usual_name(answer), answer)
    return tuple(distinct.values())[:_CHOICES]


def _fallback(scene: Scene) -> Question:
    (asked,) = scene.answer([(scene.whole, FALLBACK, 0.0)])
    seen = tuple((thing, 1.0) for sight in scene.sights for thing in scene.things_in(sight))
    return Question(FALLBACK, _choices(Asked(scene.whole, FALLBACK, 0.0, seen + asked.answers)))


def choice(parts: Parts, sight: Sight, question: str, answer: str) -> Choice:
    task = parts.task("preference")
    return Choice.of(question, answer, _backbone(parts), task.pooled_of([sight])[0])


def _backbone(parts: Parts) -> str:
    return storage.digest(parts.task("preference").assets["backbones"][0]["identity"])


def predicted_choice(scene: Scene, profile: Profile, part: str) -> tuple[str, str] | None:
    """Equation 5: the question and answer that this person would most likely pick here."""
    task = scene.parts.task(part)
    if not (known := [made for made in profile.choices if task.label_id(made.answer) >= 0]):
        _log.warning("The model knows none of the profile's answers, so the profile is not used.")
        return None
    if not (offers := [offer for offer in _offers(scene) if task.label_id(offer[1]) >= 0]):
        return None
    blank, backbone = np.zeros(task.shape_of("pooled"), np.float32), _backbone(scene.parts)
    # Another network's features mean nothing here, so such a choice counts without its photo.
    made = [
        (c.vector if (c.backbone, c.vector.shape) == (backbone, blank.shape) else blank, c)
        for c in known
    ]
    leanings = scene.parts.bound(part, "leanings")(
        [(vector, c.question, c.answer) for vector, c in made],
        scene.whole,
        [question for question, _ in offers],
    )
    return offers[leanings[range(len(offers)), [task.label_id(a) for _, a in offers]].argmax()]


def _offers(scene: Scene) -> Sequence[tuple[str, str]]:
    """A cautious model offers only what it sees, since the pick is told as a fact."""
    if not scene.settings.cautious:
        question = open_question(scene)
        return [(question.text, answer) for answer in question.choices]
    seen = dict.fromkeys(thing for sight in scene.sights for thing in scene.things_in(sight))
    return [(FALLBACK, thing) for thing in seen]
