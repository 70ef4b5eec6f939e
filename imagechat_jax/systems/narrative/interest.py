"""Finding out what interests a person: by a question, or from their earlier choices."""

import dataclasses
import logging
import math
from collections.abc import Sequence

import numpy as np

from imagechat_jax.conversation.profile import Choice, Profile
from imagechat_jax.conversation.results import Question
from imagechat_jax.core import storage
from imagechat_jax.systems.narrative import things
from imagechat_jax.systems.narrative.caption_questions import SHOWN
from imagechat_jax.systems.narrative.claims import statement, terms
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.parts import Parts
from imagechat_jax.systems.narrative.scene import Asked, Scene
from imagechat_jax.systems.narrative.selection import beliefs
from imagechat_jax.systems.narrative.statements import is_yes_no
from imagechat_jax.systems.narrative.tact import is_tactful
from imagechat_jax.systems.narrative.tasks.preference import Preference

FALLBACK = "What stands out in this photo?"
_CHOICES = 3

_log = logging.getLogger(__name__)


def open_question(scene: Scene) -> Question:
    """Equation 3: a question with no obvious answer, from a bounded number of them.

    A low top probability may only mean that the model is ignorant, so a question whose three
    choices are all likely is preferred.
    """
    written = sorted(scene.questions(scene.settings.search_beams), key=lambda a: a.likelihood)
    distinct = {
        asked.question: dataclasses.replace(asked, crop=scene.whole)
        for asked in written
        if scene.evidence(asked.question, scene.whole) >= scene.settings.word_from
        and not asked.question.startswith("How many")  # A number points to no part of a photo.
    }
    best, best_score = None, -math.inf
    for asked in scene.answered([a for text, a in distinct.items() if not is_yes_no(text)]):
        if asked.answers[0][1] < scene.settings.open_below:
            believed = dict(beliefs(scene, asked))
            choices = _choices(asked.question, list(believed.items()))
            evidence = scene.evidence(asked.question, asked.crop)
            score = 0.2 * asked.likelihood + 2 * math.log(evidence + 1e-9)
            score += sum(math.log(believed[choice] + 1e-9) for choice in choices)
            score += sum(map(things.is_thing, choices))  # A thing points to a part of the photo.
            if len(choices) == _CHOICES and score > best_score:
                best, best_score = Question(asked.question, choices), score
    return best or _fallback(scene)


def any_question(scene: Scene) -> Question:
    """Returns the likeliest question, however obvious its answer: Table 7's control."""
    (written,) = scene.parts.write("questions", [scene.whole], [""], scene.settings.search_beams)
    return Question(next((text for text, _ in written if is_tactful(text)), FALLBACK), ())


def _choices(question: str, answers: Sequence[tuple[str, float]]) -> tuple[str, ...]:
    """The likeliest answers that make a sentence. "Man" and "men" are one choice."""
    choices: list[str] = []
    met = set(terms(question))
    for answer, _ in sorted(answers, key=lambda pair: -pair[1]):
        if question.startswith("Where") and things.theme(answer) in ("people", "animals"):
            continue
        is_new = not met & terms(answer)
        if is_new and is_tactful(question, answer) and statement(question, answer):
            choices.append(answer)
            met |= terms(answer)
    return tuple(choices[:_CHOICES])


def _fallback(scene: Scene) -> Question:
    (asked,) = scene.answered([Asked(scene.whole, SHOWN, 0.0)])
    seen = [(thing, 1.0) for thing in scene.things]
    return Question(FALLBACK, _choices(FALLBACK, seen + beliefs(scene, asked)))


def choice(parts: Parts, crop: PhotoCrop, question: str, answer: str) -> Choice:
    task, _ = parts.get("preference", Preference)
    return Choice.of(question, answer, _backbone_key(task), task.pooled_of([crop])[0])


def _backbone_key(task: Preference) -> str:
    return storage.digest(task.metadata["backbones"][0]["identity"])


def predicted_choice(scene: Scene, profile: Profile, part: str) -> tuple[str, str] | None:
    """Equation 5: the question and answer that this person would most likely pick here.

    A visible thing that they have named as an interest needs no predicting.
    """
    task, variables = scene.parts.get(part, Preference)
    for words in reversed(profile.interests):
        if thing := things.first_named(words, scene.things):
            return FALLBACK, thing
    named = [Choice(FALLBACK, things.usual_name(words)) for words in profile.interests]
    if not (known := [c for c in (*named, *profile.choices) if task.label_id(c.answer) >= 0]):
        _log.warning("The model knows none of the profile's answers, so the profile is not used.")
        return None
    if not (offers := [offer for offer in _offers(scene) if task.label_id(offer[1]) >= 0]):
        _log.warning("The model sees nothing to choose among here, so the profile is not used.")
        return None
    blank, backbone = np.zeros(task.shape_of("pooled"), np.float32), _backbone_key(task)
    # Another network's features mean nothing here, so such a choice counts without its photo.
    made = [
        (c.vector if (c.backbone, c.vector.shape) == (backbone, blank.shape) else blank, c)
        for c in known
    ]
    earlier = [(vector, c.question, c.answer) for vector, c in made]
    shifts = task.logit_shifts(variables, earlier, scene.whole, [asked for asked, _ in offers])
    return offers[shifts[range(len(offers)), [task.label_id(a) for _, a in offers]].argmax()]


def _offers(scene: Scene) -> Sequence[tuple[str, str]]:
    """Returns (question, answer) pairs to pick from. If cautious, only visible things."""
    if not scene.settings.cautious:
        question = open_question(scene)
        return [(question.text, answer) for answer in question.choices]
    return [(FALLBACK, thing) for thing in scene.things]
