"""Narratives about a photo: automatic, led by a person's answer, or by their earlier ones."""

import dataclasses
import threading
from collections.abc import Mapping
from typing import Any

from imagechat_jax.conversation import abilities
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.conversation.results import Answer, Box, Narrative, Question
from imagechat_jax.core.manifest import default_narrator
from imagechat_jax.core.storage import PathLike
from imagechat_jax.data.photos import Photo, open_photo
from imagechat_jax.errors import UserError
from imagechat_jax.text import safety
from imagechat_jax.training.model_folder import ModelFolder, load_model

MAX_CHARACTERS = 300

_NO_ANSWER = Answer("", 0.0)


class Narrator:
    """Tells and answers about photos. It is thread-safe, and keeps nothing about a person.

    A photo is a path, a file's bytes, an open file, a PIL image or a NumPy array.

    Example:
      narrator = Narrator()
      print(narrator.ask("dog.jpg", "What is the dog doing?").answer)
      asked = narrator.question("dog.jpg")
      print(narrator.narrate("dog.jpg", asked.text, asked.choices[0]).text)

    Args:
      model: A model that answers or narrates. The default is the companion or, with
        `baseline` or `narration`, the narrative starter.
      baseline: Narrate as one of the paper's baselines does. "captions", "stories" and
        "narratives" write sentences directly. "no_question" is led by answers without their
        questions, and "random_match" applies a profile as learned from mismatched users.
        "vqg_only" puts its likeliest question to a person, however obvious the answer.
      narration: Changes to the model's `config.narration`.
    """

    def __init__(
        self,
        model: PathLike | ModelFolder | None = None,
        *,
        baseline: str | None = None,
        narration: Mapping[str, Any] | None = None,
    ) -> None:
        loaded = load_model(model or default_narrator(baseline or narration))
        self._name, self._served = loaded.name, loaded.serve(baseline=baseline, narration=narration)
        self._lock = threading.Lock()
        abilities.require(self._served, (abilities.Narrates, abilities.Answers), self._name)

    def can(self, ability: type) -> bool:
        """Whether the model has one of the protocols in `imagechat_jax.abilities`."""
        return isinstance(self._served, ability)

    def ask(self, photo: Photo, question: str) -> Answer:
        """Returns the likeliest answer that passes the safety policy."""
        model, question = self._able(abilities.Answers), _checked("question", question)
        safety.check_question(question)
        image = open_photo(photo)
        with self._lock:
            found = model.answers(image, question)
            return next((a for a in found if safety.allows_answer(question, a.answer)), _NO_ANSWER)

    def question(self, photo: Photo) -> Question:
        """Returns a question with several fair answers, to learn what interests a person."""
        model, image = self._able(abilities.Asks), open_photo(photo)
        with self._lock:
            return model.question(image)

    def locate(self, photo: Photo, words: str) -> Box:
        """Returns the region that the words refer to, as x0, y0, x1, y1 in pixels."""
        model, image = self._able(abilities.Locates), open_photo(photo)
        with self._lock:
            return model.locate(image, _checked("phrase", words))

    def name_region(self, photo: Photo, box: Box) -> str:
        """Returns a few words for what is in a box, which may be a point, or "" for nothing."""
        model, image = self._able(abilities.NamesRegions), open_photo(photo)
        x0, y0, x1, y1 = box
        if not (0 <= x0 <= x1 <= image.width and 0 <= y0 <= y1 <= image.height):
            raise UserError(
                f"The box {box} is not in the photo. "
                f"Give x0, y0, x1, y1 within {image.width} by {image.height} pixels."
            )
        with self._lock:
            name = model.name_region(image, box)
        return name if safety.allows_answer("What is this?", name) else ""

    def narrate(
        self,
        photo: Photo,
        question: str | None = None,
        answer: str | None = None,
        profile: Profile | None = None,
        *,
        style: str | None = None,
    ) -> Narrative:
        """Tells of the whole photo, or of the part that a person's `answer` points to.

        Without an answer, a `profile` predicts one. A photo that the model can make little of
        gets few sentences, or none.
        """
        if (question is None) != (answer is None):
            raise UserError("A question and its answer go together. Give both, or neither.")
        chosen = None
        if question is not None and answer is not None:
            chosen = _checked("question", question), _checked("answer", answer)
        image = open_photo(photo)
        with self._lock:
            if style and style.strip():
                model, style = self._able(abilities.NarratesInStyle), _checked("style", style)
                told = model.narrate_in_style(image, style, chosen, profile or Profile())
            elif profile and not chosen:
                told = self._able(abilities.FollowsProfile).narrate_for(image, profile)
            else:
                told = self._able(abilities.Narrates).narrate(image, chosen)
        kept = (one for one in told.sentences if safety.allows_sentence(one.text, answer or ""))
        return dataclasses.replace(told, sentences=tuple(kept))

    def remember(self, profile: Profile, photo: Photo, question: str, answer: str) -> Profile:
        """Returns the profile with this choice added."""
        said = _checked("question", question), _checked("answer", answer)
        model, image = self._able(abilities.FollowsProfile), open_photo(photo)
        with self._lock:
            choices = (*profile.choices, model.remember(image, *said))
        return dataclasses.replace(profile, choices=choices)

    def _able(self, ability: type) -> Any:
        return abilities.require(self._served, ability, self._name)


def _checked(name: str, text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"The {name} has over {MAX_CHARACTERS} characters. Shorten it.")
    if not any(map(str.isalnum, text)):
        raise UserError(f"The {name} is empty. Write it in words.")
    # A mistyped command line can hold lone surrogates, which cannot be printed or saved.
    return " ".join(text.encode(errors="replace").decode().split())
