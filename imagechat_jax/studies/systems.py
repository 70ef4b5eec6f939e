"""The systems under study: trained models, behind the same methods as prediction files."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from imagechat_jax.core import storage
from imagechat_jax.core.storage import PathLike
from imagechat_jax.errors import RefusalError, UserError
from imagechat_jax.studies.layouts import REFERENCE
from imagechat_jax.studies.plan import StudyPlan
from imagechat_jax.studies.predictions import Lacking, StoredNarratives, StoredReplies
from imagechat_jax.studies.sources import StudyData
from imagechat_jax.training import locations

_IGC_STYLES = ("Neutral", "Charming", "Extravagant", "Calm", "Sweet", "Spirited", "Enthusiastic")

_T = TypeVar("_T")


@contextlib.contextmanager
def _passing_over() -> Iterator[None]:
    try:
        yield
    except RefusalError as refusal:
        raise Lacking(f"A system refused: {refusal}") from None


class ModelReplies:
    def __init__(self, model: PathLike, source: StudyData) -> None:
        from imagechat_jax.conversation.chatbot import Chatbot  # Files alone need no JAX.
        from imagechat_jax.conversation.endpoint import open_model

        self._chatbot, self._source = Chatbot(open_model(model)), source

    def styles(self, photo: str, turn: int) -> Sequence[str]:
        """Returns the paper's seven styles if the model knows them, and else its first seven."""
        known = self._chatbot.styles
        papers = [name for name in known if name.split(" (")[0] in _IGC_STYLES]
        return [*papers, *(name for name in known if name not in papers)][:7] or [""]

    def reply(self, photo: str, turn: int, style: str) -> str:
        history = self._source.dialogues[photo].texts[:turn]
        with _passing_over():
            return self._chatbot.reply(self._source.paths[photo], style, history).text


class ModelNarratives:
    def __init__(self, model: PathLike, source: StudyData, baseline: str | None = None) -> None:
        from imagechat_jax.conversation.endpoint import open_model
        from imagechat_jax.conversation.narrator import Narrator

        self._source, self._ignores_choice = source, baseline == "no_choice"
        self._narrator = Narrator(
            open_model(model), baseline=None if self._ignores_choice else baseline
        )

    def questions(self, photo: str) -> dict[str, list[str]]:
        question = self._narrator.question(self._source.paths[photo])
        return {question.text: list(question.choices)}

    def new_photo(self, photo: str) -> str:
        if self._source.following[photo] == photo:
            raise Lacking("There is no second photo.")
        return self._source.following[photo]

    @_passing_over()
    def narrative(
        self, photo: str, question: str = "", answer: str = "", new_photo: str = ""
    ) -> str:
        from imagechat_jax.conversation.profile import Profile

        path = self._source.paths[photo]
        if self._ignores_choice or not answer:
            return self._narrator.narrate(self._source.paths[new_photo or photo]).text
        if not new_photo:
            return self._narrator.narrate(path, question, answer).text
        profile = self._narrator.remember(Profile(), path, question, answer)
        return self._narrator.narrate(self._source.paths[new_photo], profile=profile).text


def repliers(plan: StudyPlan, source: StudyData) -> dict[str, ModelReplies | StoredReplies]:
    return _opened(plan, source, ModelReplies, StoredReplies)


def narrators(plan: StudyPlan, source: StudyData) -> dict[str, ModelNarratives | StoredNarratives]:
    found: dict[str, ModelNarratives | StoredNarratives]
    found = _opened(plan, source, ModelNarratives, StoredNarratives)
    for baseline in plan.baselines:
        name, model = named(plan.model[0])
        found[f"{name}, {baseline}"] = ModelNarratives(model, source, baseline)
    return found


def named(given: str) -> tuple[str, Any]:
    """Splits NAME=PATH. Without a name, the path's last part or an endpoint's model is the name."""
    name, equals, path = given.partition("=")
    if not equals or storage.is_endpoint(given) or Path(given).exists():
        name, path = "", given
    if storage.is_endpoint(path):
        return name.strip() or path.partition("#")[2] or "endpoint", path
    if storage.is_url(path):
        return name.strip() or Path(path).name, locations.model_path(path)
    place = storage.user_path(path)
    return name.strip() or (place.stem if place.is_file() else place.absolute().name), place


def _opened(
    plan: StudyPlan,
    source: StudyData,
    from_model: Callable[[Path, StudyData], _T],
    from_file: Callable[[Path, StudyData], _T],
) -> dict[str, _T]:
    wanted = [(*named(given), from_model) for given in plan.model]
    wanted += [(*named(given), from_file) for given in plan.predictions]
    if any(storage.is_endpoint(path) and make is from_file for _, path, make in wanted):
        raise UserError("--predictions names a local file. Give an endpoint as --model.")
    names = [REFERENCE, *(name for name, _, _ in wanted)]
    if taken := [name for name in names if names.count(name) > 1]:
        raise UserError(f"The name {taken[0]!r} is taken. Give each system its own, as NAME=PATH.")
    return {name: make(path, source) for name, path, make in wanted}
