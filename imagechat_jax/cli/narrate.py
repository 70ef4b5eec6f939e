"""Usage: imagechat narrate PHOTO [--model=DIR] [--question=TEXT --answer=TEXT] [--interactive]
                        [--profile=FILE] [--style=WORDS] [--figure=PNG]
       imagechat narrate FOLDER|FILE.jsonl [--profile=FILE] [--style=WORDS] [--output=FILE]

Tells a short narrative about a photo. Your answer to a question turns it to what interests you.
Many photos give JSON Lines. A line of FILE.jsonl has a photo, and may have a style, or a question
and its answer.
"""

import dataclasses
import io
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from imagechat_jax.cli import common, many
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.conversation.results import Question
from imagechat_jax.core import manifest, outputs, storage
from imagechat_jax.errors import UserError
from imagechat_jax.training import locations

NO_STORY = "The model recognises too little to tell of."

_FIGURES = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_TEXT_FLAGS = {
    "model": "A model folder. The default is the companion, or starter:narrative with --baseline.",
    "style": "The teller's style, such as Witty.",
    "question": "A question about the photo, which --answer answers.",
    "answer": "Your answer. The narrative is then about the part of the photo that it points to.",
    "profile": "A file of your interests. An answer is added to it; without one, it leads.",
    "figure": "A .png or .jpg file to draw the regions and their sentences in.",
    "baseline": "captions, stories, narratives, no_question or random_match: narrate as it does.",
}


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    for name, summary in _TEXT_FLAGS.items():
        flags.DEFINE_string(name, None, summary, values)
    flags.DEFINE_bool("interactive", False, "Put a question to you first.", values)
    many.define(values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    if many.is_wanted(arguments, values, "interactive", "figure"):
        return _run_many(arguments[0], values)
    (photo,) = common.positional(arguments, "PHOTO")
    question, answer = values.question, values.answer
    if values.interactive and (question or answer):
        raise UserError("--interactive asks its own question. Leave out --question and --answer.")
    model = values.model or manifest.default_narrator(values.baseline)
    figure = _figure_path(values, photo, model) if values.figure else None
    is_stored = values.profile and storage.user_path(values.profile).exists()
    if values.profile and not (is_stored or answer or values.interactive):
        raise UserError(f"{values.profile} does not exist. Start it with --interactive.")
    if values.profile and (answer or values.interactive) and not is_stored:
        outputs.check_file(values.profile, "profile", [photo])
    profile = Profile.load(values.profile) if is_stored else Profile()

    from imagechat_jax.conversation.figure import draw
    from imagechat_jax.conversation.narrator import Narrator
    from imagechat_jax.core import allocator

    allocator.reuse_freed_memory()
    narrator = Narrator(model, baseline=values.baseline)
    if values.interactive:
        question, answer = _put(narrator.question(photo))
    narrative = narrator.narrate(photo, question, answer, profile, style=values.style)
    if values.profile and answer:
        narrator.remember(profile, photo, question, answer).save(values.profile)
    if figure:
        picture = io.BytesIO()
        draw(photo, narrative).save(picture, _FIGURES[Path(values.figure).suffix.lower()])
        outputs.write_file(figure, "narrative figure", picture.getvalue())
    data = dataclasses.asdict(narrative) | {"text": narrative.text}
    return common.Output(data, narrative.text or NO_STORY)


def _run_many(source: str, values: flags.FlagValues) -> common.Output:
    """The profile is followed, and never added to: a line must not depend on earlier ones."""
    names = "model", "style", "question", "answer", "baseline"
    options = {name: values[name].value for name in names}
    if values.profile:
        options["profile"] = Profile.load(values.profile)
        outputs.protect(values.profile)
    return many.run("narrate", source, values, **options)


def _figure_path(values: flags.FlagValues, photo: str, model: str) -> Path:
    if Path(values.figure).suffix.lower() not in _FIGURES:
        raise UserError(f"--figure is {values.figure}. Name a file that ends in .png or .jpg.")
    inputs = [photo, values.profile, locations.model_path(model)]
    return outputs.check_file(values.figure, "narrative figure", inputs, values.overwrite)


def numbered(question: Question) -> str:
    choices = (f"  {number}. {choice}" for number, choice in enumerate(question.choices, 1))
    return "\n".join((question.text, *choices))


def _put(question: Question) -> tuple[str | None, str | None]:
    """Returns the question and the typed answer, or neither after an empty line."""
    choices = {str(number): choice for number, choice in enumerate(question.choices, 1)}
    print(numbered(question))
    typed = common.ask("A number, an answer of your own, or nothing to skip: ")
    while choices and typed.isdecimal() and typed not in choices:
        typed = common.ask(f"Choose from 1 to {len(choices)}, or write your answer in words: ")
    return (question.text, choices.get(typed, typed)) if typed else (None, None)
