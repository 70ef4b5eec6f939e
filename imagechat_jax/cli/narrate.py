"""Usage: imagechat narrate PHOTO [--model=DIR] [--question=TEXT --answer=TEXT] [--interactive]
                        [--profile=FILE] [--figure=PNG]

Tells a short narrative about a photo. Your answer to a question turns it to what interests you.
"""

import dataclasses
import io
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from imagechat_jax.cli import common
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.conversation.results import Question
from imagechat_jax.core import outputs, storage
from imagechat_jax.errors import UserError
from imagechat_jax.training import locations

_FIGURES = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_TEXT_FLAGS = {
    "model": "A model folder. The default is the narrative starter.",
    "question": "A question about the photo, which --answer answers.",
    "answer": "Your answer. The narrative is then about the part of the photo that it points to.",
    "profile": "A file of your choices. An answer is added to it; without one, it leads the story.",
    "figure": "A .png or .jpg file to draw the regions and their sentences in.",
    "baseline": "captions, stories, narratives, no_question or random_match: narrate as it does.",
}


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    for name, summary in _TEXT_FLAGS.items():
        flags.DEFINE_string(name, None, summary, values)
    flags.DEFINE_bool("interactive", False, "Put a question to you first.", values)
    common.define_overwrite(values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    (photo,) = common.positional(arguments, "PHOTO")
    question, answer = values.question, values.answer
    if values.interactive and (question or answer):
        raise UserError("--interactive asks its own question. Leave out --question and --answer.")
    figure = _figure_path(values, photo) if values.figure else None
    is_stored = values.profile and storage.user_path(values.profile).exists()
    if values.profile and not (is_stored or answer or values.interactive):
        raise UserError(f"{values.profile} does not exist. Start it with --interactive.")
    if values.profile and (answer or values.interactive) and not is_stored:
        outputs.check_file(values.profile, "profile", [photo])
    profile = Profile.load(values.profile) if is_stored else Profile()

    from imagechat_jax.conversation.figure import draw
    from imagechat_jax.conversation.narrator import Narrator

    narrator = Narrator(values.model, baseline=values.baseline)
    if values.interactive:
        question, answer = _put(narrator.question(photo))
    narrative = narrator.narrate(photo, question, answer, profile)
    if values.profile and answer:
        narrator.remember(profile, photo, question, answer).save(values.profile)
    if figure:
        picture = io.BytesIO()
        draw(photo, narrative).save(picture, _FIGURES[Path(values.figure).suffix.lower()])
        outputs.write_file(figure, "narrative figure", picture.getvalue())
    data = dataclasses.asdict(narrative) | {"text": narrative.text}
    return common.Output(data, narrative.text or "The model recognises too little to tell of.")


def _figure_path(values: flags.FlagValues, photo: str) -> Path:
    if Path(values.figure).suffix.lower() not in _FIGURES:
        raise UserError(f"--figure is {values.figure}. Name a file that ends in .png or .jpg.")
    inputs = [photo, values.profile, locations.model_path(values.model or "starter:narrative")]
    return outputs.check_file(values.figure, "narrative figure", inputs, values.overwrite)


def _put(question: Question) -> tuple[str | None, str | None]:
    """Returns the question and the typed answer, or neither after an empty line."""
    numbered = {str(number): choice for number, choice in enumerate(question.choices, 1)}
    print(
        question.text, *(f"  {number}. {choice}" for number, choice in numbered.items()), sep="\n"
    )
    typed = common.ask("A number, an answer of your own, or nothing to skip: ")
    while numbered and typed.isdecimal() and typed not in numbered:
        typed = common.ask(f"Choose from 1 to {len(numbered)}, or write your answer in words: ")
    return (question.text, numbered.get(typed, typed)) if typed else (None, None)
