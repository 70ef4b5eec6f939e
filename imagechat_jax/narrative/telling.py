"""From a model's questions and answers to a narrative's sentences."""

import dataclasses
from collections.abc import Iterator, Sequence

from imagechat_jax.errors import StatementError
from imagechat_jax.features.sights import Sight
from imagechat_jax.narrative.scene import Scene, is_decent
from imagechat_jax.text.statements import to_statement


@dataclasses.dataclass(frozen=True)
class Claim:
    text: str
    question: str
    answer: str
    sight: Sight


def statement(question: str, answer: str) -> str:
    """Returns an empty sentence for a pair that no rule converts."""
    try:
        return to_statement(question, answer)
    except StatementError:
        return ""


def claims(scene: Scene) -> Iterator[Claim]:
    for asked in sorted(scene.ask(scene.settings.beams), key=lambda a: -a.likelihood):
        answer, probability = asked.answers[0]
        if probability >= scene.settings.answer_from and is_decent(asked.question, answer):
            if text := statement(asked.question, answer):
                yield Claim(text, asked.question, answer, asked.sight)


def tell(scene: Scene, given: Sequence[Claim] = ()) -> list[Claim]:
    told = list(given)
    for claim in claims(scene):
        if len(told) < scene.settings.sentences and all(
            claim.question != c.question and claim.text != c.text for c in told
        ):
            told.append(claim)
    return told
