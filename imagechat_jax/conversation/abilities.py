"""What a served model can do. It declares an ability by having that ability's method.

`Task.serve` returns such an object. Commands, the page and the studies use it through these
protocols alone. A photo is an upright RGB image, and texts have been checked for length.

Example:
  class Parrot:
      def replies(self, photo, style, history):
          return history[-1:] or ["Hello!"]
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from PIL.Image import Image

from imagechat_jax.conversation.profile import Choice, Profile
from imagechat_jax.conversation.results import Answer, Box, Narrative, Question, Sentence
from imagechat_jax.errors import UserError

__all__ = [
    "Answer",
    "Answers",
    "Asks",
    "Choice",
    "CountsTokens",
    "FollowsProfile",
    "HearsSadNews",
    "Locates",
    "NamesRegions",
    "Narrates",
    "NarratesInStyle",
    "Narrative",
    "Question",
    "Replies",
    "Resamples",
    "ScoresCandidates",
    "Sentence",
    "Streams",
]


@runtime_checkable
class Replies(Protocol):
    """Serves `chat` and `Chatbot`. A `styles` attribute, if there is one, lists the styles.

    A model that picks from stored replies sets `retrieves = True`. It then never repeats one, and
    is not asked to answer sad news. One that takes no other words as a style sets
    `listed_styles_only = True`.
    """

    def replies(self, photo: Image | None, style: str, history: Sequence[str]) -> Iterable[str]:
        """Returns or yields candidates for the next turn, best first. `style` may be empty."""


@runtime_checkable
class Streams(Protocol):
    """Lets `Chatbot.stream`, and `chat` on a terminal, show a reply as it is made."""

    def stream(self, photo: Image | None, style: str, history: Sequence[str]) -> Iterable[str]:
        """Yields the first of `replies` in pieces, which may end anywhere."""


@runtime_checkable
class Resamples(Protocol):
    """Gives `Chatbot` more to choose from, when no reply was both new and allowed."""

    def resample(
        self, photo: Image | None, style: str, history: Sequence[str], attempt: int
    ) -> Iterable[str]:
        """Returns other candidates for each `attempt`, which counts from 1."""


@runtime_checkable
class HearsSadNews(Protocol):
    """Adds to the safety policy's patterns, which miss what is said obliquely."""

    def is_sad_news(self, message: str) -> bool: ...


@runtime_checkable
class CountsTokens(Protocol):
    """Gives /v1/chat/completions its `usage`, and the unit of its `max_tokens`."""

    max_length: int  # The most tokens in a reply, with the one that ends it.

    def tokenize(self, reply: str) -> Sequence[str]:
        """Returns what each token adds to a reply's text. Half a character adds nothing."""

    def prompt_tokens(self, photo: Image | None, style: str, history: Sequence[str]) -> int:
        """Counts the tokens that a reply is written from, the photo's included."""


@runtime_checkable
class ScoresCandidates(Protocol):
    """Lets a model be another's `--ranker`."""

    def score_candidates(
        self, photo: Image | None, style: str, history: Sequence[str], candidates: Sequence[str]
    ) -> np.ndarray:
        """Returns a score for each candidate as the next turn. Higher is better."""


@runtime_checkable
class Answers(Protocol):
    """Serves `ask` and `Narrator.ask`."""

    def answers(self, photo: Image, question: str) -> Iterable[Answer]:
        """Returns brief answers, likeliest first."""


@runtime_checkable
class Asks(Protocol):
    """Serves `narrate --interactive` and `Narrator.question`."""

    def question(self, photo: Image) -> Question:
        """Returns a question with several fair answers, to put to a person."""


@runtime_checkable
class Locates(Protocol):
    """Serves `Narrator.locate`."""

    def locate(self, photo: Image, words: str) -> Box:
        """Returns the region that the words refer to."""


@runtime_checkable
class NamesRegions(Protocol):
    """Serves `Narrator.name_region`, and a click or drag on the page."""

    def name_region(self, photo: Image, box: Box) -> str:
        """Returns a few words for what is in the box, or "" if nothing can be made out."""


@runtime_checkable
class Narrates(Protocol):
    """Serves `narrate` and `Narrator.narrate`."""

    def narrate(self, photo: Image, chosen: tuple[str, str] | None) -> Narrative:
        """Tells of the whole photo, or of the part that a question and its answer point to."""


@runtime_checkable
class NarratesInStyle(Protocol):
    """Serves `narrate --style` and the `style` of `Narrator.narrate`."""

    def narrate_in_style(
        self, photo: Image, style: str, chosen: tuple[str, str] | None, profile: Profile
    ) -> Narrative:
        """As `narrate` or, with no answer `chosen`, as `narrate_for`. The profile may be empty."""


@runtime_checkable
class FollowsProfile(Protocol):
    """Serves `narrate --profile` and `Narrator.remember`."""

    def remember(self, photo: Image, question: str, answer: str) -> Choice:
        """Returns what a profile keeps of a person's answer."""

    def narrate_for(self, photo: Image, profile: Profile) -> Narrative:
        """Tells of the part of the photo that the profile's owner would pick."""


_VERBS: dict[type, str] = {
    Replies: "chat",
    CountsTokens: "count tokens",
    HearsSadNews: "hear sad news",
    ScoresCandidates: "rank replies",
    Answers: "answer questions",
    Asks: "ask questions",
    Locates: "locate things",
    NamesRegions: "name regions",
    Narrates: "narrate",
    NarratesInStyle: "narrate in a style",
    FollowsProfile: "follow a profile",
}


def require(served: Any, ability: type | tuple[type, ...], name: str) -> Any:
    """Returns the served model if it has the ability, or one of them. Else says what it can do."""
    if not isinstance(served, ability):
        wanted = ability if isinstance(ability, tuple) else (ability,)
        raise lacking(name, wanted, lambda kind: isinstance(served, kind))
    return served


def lacking(name: str, wanted: Sequence[type], has: Callable[[type], bool]) -> UserError:
    """Returns the error for a model that has none of the `wanted` abilities."""
    can = ", ".join(verb for kind, verb in _VERBS.items() if has(kind))
    return UserError(
        f"{name} cannot {' or '.join(_VERBS[kind] for kind in wanted)}. "
        f"It can {can or 'only be evaluated'}. Give another model."
    )
