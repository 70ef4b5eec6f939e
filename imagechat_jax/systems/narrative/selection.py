"""From a model's questions and answers to a narrative's sentences."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from imagechat_jax.systems.narrative import things
from imagechat_jax.systems.narrative.caption_questions import SHOWN
from imagechat_jax.systems.narrative.claims import Aspect, Claim, statement, terms
from imagechat_jax.systems.narrative.scene import Asked, Scene
from imagechat_jax.systems.narrative.statements import nouns
from imagechat_jax.systems.narrative.tact import is_tactful
from imagechat_jax.systems.narrative.topics import presumed_words

_ENOUGH = 4  # Sentences, after which dull and less certain ones are no longer taken.
_MOST = {Aspect.COLOUR: 2, Aspect.COUNT: 1}
_APPEAL = {Aspect.IDENTITY: 1.0, Aspect.ACTIVITY: 1.0, Aspect.PLACE: 0.5, Aspect.COUNT: -0.5}
_USUAL_SUPPORT = 0.15  # The `Scene.evidence` at which an answer's odds stay about the same.
_UNPRECEDENTED = 0.05
_OF_THE_PHOTO = (Aspect.IDENTITY, Aspect.COUNT)
_POSTURES = ("standing", "sitting", "lying", "posing")
_VAGUE = ("group", "couple", "bunch")
_WHAT_ELSE = "What else is there?"


def select(scene: Scene, given: Sequence[Claim] = ()) -> list[Claim]:
    """Returns the `given` claims, then greedily the best ones that clash with none so far."""
    kept, settings, ranked = list(given), scene.settings, _ranked(scene)

    def take(claims: Iterable[Claim], until: int) -> None:
        for claim in claims:
            if len(kept) >= min(until, settings.sentences):
                return
            is_new = not any(claim.clashes_with(other) for other in kept)
            if is_new and (not settings.cautious or _adds_variety(claim, kept)):
                kept.append(claim)

    sure = [claim for claim, belief in ranked if belief >= settings.answer_from]
    take((claim for claim in sure if not _is_dull(claim)), settings.sentences)
    take(_unmentioned(scene, kept), _ENOUGH + 1)
    take((claim for claim, _ in ranked), _ENOUGH)
    return _with_pronouns([*given, *_in_order(kept[len(given) :], given)], len(given))


def _ranked(scene: Scene) -> list[tuple[Claim, float]]:
    """Returns claims with their probabilities. Each question keeps its best region."""
    interest = terms(" ".join(scene.interest))
    best: dict[str, tuple[float, Claim, float]] = {}
    for asked in scene.answered(scene.questions(scene.settings.beams)):
        answer, belief = max(beliefs(scene, asked), key=lambda pair: pair[1])
        if belief < scene.settings.filler_from:
            continue
        claim = Claim(statement(asked.question, answer), asked.question, answer, asked.crop)
        if not _is_plausible(scene, claim, belief):
            continue
        score = 5 * math.log(belief) + math.log(scene.evidence(asked.question, asked.crop) + 1e-9)
        score += 0.3 * asked.likelihood + _APPEAL.get(claim.aspect, 0) - 2 * claim.is_polar
        score += 3 * bool(interest & terms(claim.text)) - 2 * _is_dull(claim)
        if score > best.get(claim.question, (-math.inf,))[0]:
            best[claim.question] = score, claim, belief
    return [found[1:] for found in sorted(best.values(), key=lambda found: -found[0])]


def _unmentioned(scene: Scene, kept: Sequence[Claim]) -> Iterator[Claim]:
    """Yields a sentence for each clearly visible thing that none mentions yet."""
    for thing, crop in scene.things.items():
        is_new = not any(terms(thing) & terms(claim.text) for claim in kept)
        if is_new and thing not in _VAGUE and terms(thing) and is_tactful(_WHAT_ELSE, thing):
            yield Claim(statement(_WHAT_ELSE, thing), _WHAT_ELSE, thing, crop)


def beliefs(scene: Scene, asked: Asked) -> list[tuple[str, float]]:
    """Returns the answers with their probabilities, which a cautious model revises.

    The odds follow how well the answer's words suit the photo. They fall if it was never given to
    such a question, since the network will say that a car is walking if someone nearby is.
    """
    if not scene.settings.cautious:
        return list(asked.answers)
    is_colour = re.search(r"\bcolou?r", asked.question)

    def belief(answer: str, p: float) -> float:
        weighted = p if scene.parts.has_precedent(asked.question, answer) else p * _UNPRECEDENTED
        if presumed_words(answer) and not is_colour:
            weighted *= ((scene.evidence(answer, asked.crop) + 0.02) / _USUAL_SUPPORT) ** 0.6
        return float(weighted / (weighted + 1 - p))

    return [(answer, belief(answer, p)) for answer, p in asked.answers]


def _is_plausible(scene: Scene, claim: Claim, belief: float) -> bool:
    settings = scene.settings
    if (claim.is_polar or claim.aspect == Aspect.COUNT) and belief < settings.yes_no_from:
        return False
    is_alive = any(things.theme(thing) in ("people", "animals") for thing in claim.subject)
    if claim.answer in _POSTURES and not is_alive:
        return False
    if not claim.text or not is_tactful(claim.question, claim.answer):
        return False
    if settings.cautious and claim.aspect in _OF_THE_PHOTO and claim.crop is not scene.whole:
        return False
    says_itself = bool(terms(claim.answer) & terms(claim.question))
    return not says_itself and (claim.aspect == Aspect.COUNT) == claim.answer.isdigit()


def _is_dull(claim: Claim) -> bool:
    return claim.answer in ("no", "0", "1", "none", "nothing", "person", *_POSTURES)


_ONCE: tuple[Callable[[Claim], bool], ...] = (
    _is_dull,
    lambda claim: claim.is_polar,
    lambda claim: claim.question.endswith(" have?"),
)


def _adds_variety(claim: Claim, kept: Sequence[Claim]) -> bool:
    """Whether its kind is under the limit, and it names each thing as earlier claims do."""
    if any(is_so(claim) and any(map(is_so, kept)) for is_so in _ONCE):
        return False
    if sum(other.aspect == claim.aspect for other in kept) >= _MOST.get(claim.aspect, math.inf):
        return False
    used = {thing: name for other in kept for thing, name in _names(other).items()}
    return all(used.get(thing, name) == name for thing, name in _names(claim).items())


def _names(claim: Claim) -> dict[str, str]:
    return {things.usual_name(w): w for w in presumed_words(claim.text) if things.is_thing(w)}


def _in_order(claims: Sequence[Claim], given: Sequence[Claim]) -> list[Claim]:
    """Sorts claims: the photo as a whole, then subject by subject, then weather and time."""
    subjects = [
        claim.predicate_terms
        for claim in (*given, *claims)
        if claim in given or claim.question == SHOWN
    ]
    subjects += [claim.subject for claim in (*given, *sorted(claims, key=lambda c: c.aspect))]

    def place(claim: Claim) -> tuple[int, int, Aspect]:
        if claim.aspect in _OF_THE_PHOTO:  # The subject of the next sentences comes last.
            return 0, claim.question == SHOWN, claim.aspect
        if claim.subject:
            return 1, subjects.index(claim.subject), claim.aspect
        return 2, 0, claim.aspect

    return sorted(claims, key=place)


def _with_pronouns(claims: Sequence[Claim], fixed: int) -> list[Claim]:
    """Replaces a subject by a pronoun where the sentence before has the same subject.

    The first `fixed` sentences are a person's own, and stay as they are.
    """
    kept = list(claims)
    for n in range(max(fixed, 1), len(claims)):
        claim, words = claims[n], claims[n].subject_phrase.lower().split()
        before = claims[n - 1]
        named = f"The {before.answer}" if before.question == SHOWN else before.subject_phrase
        if claim.subject_phrase != named or words[:1] != ["the"] or "'" in claim.subject_phrase:
            continue
        pronoun = nouns.pronoun(words)
        question = claim.question.replace(" ".join(words), pronoun)
        expected = claim.text.replace(claim.subject_phrase, pronoun.title(), 1)
        is_unknown = claim.subject == {"person"} and pronoun not in ("he", "she")
        fits = nouns.is_plural(words) or not (is_unknown or pronoun == "they")
        if fits and statement(question, claim.answer) == expected:
            kept[n] = dataclasses.replace(claim, text=expected, question=question)
    return kept
