"""A conversation about a photo."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from PIL.Image import Image

from imagechat_jax.conversation import abilities, fixed_replies
from imagechat_jax.core.manifest import DEFAULT_CHAT
from imagechat_jax.core.storage import PathLike
from imagechat_jax.data.dialogue_formats import MAX_TEXT_CHARACTERS
from imagechat_jax.data.photos import Photo, open_photo
from imagechat_jax.errors import RefusalError, UserError
from imagechat_jax.text import distress, english, safety
from imagechat_jax.text.styles import Styles
from imagechat_jax.training.model_folder import ModelFolder, load_model

_ALTERNATIVES, _RESAMPLINGS = 4, 7
_SENTENCE_END = re.compile(r"[.!?](?= |$)")
_KIND_STYLES = ("Sympathetic", "Compassionate", "Empathetic", "Caring", "Kind", "Gentle", "Warm")


@dataclasses.dataclass(frozen=True)
class _Turn:
    photo: Image | None
    style: str
    history: list[str]
    unlike: Sequence[str]
    filter: safety.ReplyFilter
    kind_replies: Sequence[str]  # After sad news, what to say if the model has nothing decent.
    fixed: str  # The reply, if the model is not to be asked.

    @property
    def inputs(self) -> tuple[Image | None, str, list[str]]:
        return self.photo, self.style, self.history

    def allows(self, text: str) -> bool:
        return not (self.kind_replies and distress.is_hurtful(text)) and self.filter.allows(text)

    def settled(self, text: str) -> str | None:
        """Returns the start of an unfinished reply that may be shown, or None after a fault."""
        safe = self.filter.settled(text)
        if not (safe and self.kind_replies):
            return safe
        sentences = safe[: max((end.end() for end in _SENTENCE_END.finditer(safe)), default=0)]
        return None if distress.is_hurtful(sentences) else sentences


@dataclasses.dataclass(frozen=True)
class Reply:
    """One turn of the model's."""

    text: str
    alternatives: tuple[str, ...]  # The runners-up, best first.


class Chatbot:
    """Replies about photos with any model that can. It keeps no conversation.

    It declines to name a person in the photo or guess a sensitive trait of one, and answers sad
    news kindly in every style.

    Example:
      bot = Chatbot()
      first = bot.reply("dog.jpg", "Witty")
      second = bot.reply("dog.jpg", "Witty", history=[first.text, "Do you think so?"])

    Args:
      model: A model folder, hf:// name or loaded model. The default is the companion.
      ranker: A model that scores candidates, to pick among a generative model's samples.
      decoding: Changes to a generative model's `config.decoding`.
      filter_offensive: Whether to pass over replies that hold an offensive word.
    """

    def __init__(
        self,
        model: PathLike | ModelFolder | None = None,
        *,
        ranker: PathLike | ModelFolder | None = None,
        decoding: Mapping[str, Any] | None = None,
        filter_offensive: bool = True,
    ) -> None:
        loaded, scorer = load_model(model or DEFAULT_CHAT), None
        if ranker:
            ranking = load_model(ranker)
            scorer = abilities.require(ranking.serve(), abilities.ScoresCandidates, ranking.name)
        served = loaded.serve(ranker=scorer, decoding=decoding)
        self._served = abilities.require(served, abilities.Replies, loaded.name)
        self._name, self._filter_offensive = loaded.name, filter_offensive
        self._retrieves = getattr(served, "retrieves", False)

    @property
    def styles(self) -> tuple[str, ...]:
        """The styles that the model was trained in."""
        return tuple(getattr(self._served, "styles", ()))

    @property
    def takes_any_style(self) -> bool:
        """Whether a style may be any words, and not only one of `styles`."""
        return not getattr(self._served, "listed_styles_only", False)

    def reply(
        self,
        photo: Photo | None,
        style: str | None = None,
        history: Sequence[str] = (),
        *,
        unlike: Sequence[str] = (),
    ) -> Reply:
        """Returns the next turn, which is none of `unlike`.

        It repeats nothing in `history`, but a model that writes its replies may give an answer
        twice, and repeats itself sooner than say nothing.

        `photo` is a path, a file's bytes, an open file, a PIL image or a NumPy array. `history`
        holds all that both speakers have said, oldest first.
        """
        turn = self._turn(photo, style, history, unlike)
        if turn.fixed:
            return Reply(turn.fixed, ())
        if unlike and isinstance(self._served, abilities.Resamples):
            return self._choose((), turn)  # Its best has been tried.
        return self._choose(self._served.replies(*turn.inputs), turn)

    def stream(
        self, photo: Photo | None, style: str | None = None, history: Sequence[str] = ()
    ) -> Iterator[str]:
        """Yields `reply`'s text as it is made, in whole words, or at once if the model cannot.

        Words that were shown cannot be taken back. So those that may be part of a fault wait, and
        a reply that fails the policy after its first word ends before the fault, where `reply`
        would have chosen another. A reply to sad news comes a sentence at a time.
        """
        turn = self._turn(photo, style, history)
        if turn.fixed:
            yield turn.fixed
            return
        if not isinstance(model := self._served, abilities.Streams):
            yield self._choose(self._served.replies(*turn.inputs), turn).text
            return
        stale, text, shown = self._stale(turn), "", ""
        for piece in model.stream(*turn.inputs):
            text += piece
            if (safe := turn.settled(text)) is None:
                break
            may_repeat = any(gist.startswith(_letters(safe)) for gist in stale)
            if len(safe) > len(shown) and not may_repeat:
                yield safe[len(shown) :]
                shown = safe
        if not shown:
            found = self._served.replies(*turn.inputs) if turn.kind_replies else [text]
            yield self._choose(found, turn).text
        elif turn.allows(text):
            yield text[len(shown) :]
        elif not shown.endswith((".", "!", "?")):
            yield "..."

    def prompt_tokens(
        self, photo: Photo | None, style: str | None = None, history: Sequence[str] = ()
    ) -> int:
        """Counts the tokens that `reply` gives the model: none if the safety policy replies."""
        model = abilities.require(self._served, abilities.CountsTokens, self._name)
        turn = self._turn(photo, style, history)
        return 0 if turn.fixed else model.prompt_tokens(*turn.inputs)

    def _turn(
        self,
        photo: Photo | None,
        style: str | None,
        history: Sequence[str],
        unlike: Sequence[str] = (),
    ) -> _Turn:
        """Checks the inputs, and applies the safety policy to the user's last message."""
        history = [history] if isinstance(history, str) else list(history)
        if any(len(text) > MAX_TEXT_CHARACTERS for text in (*history, style or "")):
            raise UserError(f"A turn has over {MAX_TEXT_CHARACTERS:,} characters. Shorten it.")
        history = [text.strip() for text in history if text.strip()]
        image, style = None if photo is None else open_photo(photo), (style or "").strip()
        message, kind_replies = history[-1] if history else "", self._kind_replies(history)
        prying, said = safety.prying(message, history[:-1]), [*history, *unlike]
        if distress.is_danger(message):
            fixed = fixed_replies.DANGER
        elif kind_replies and (prying or self._retrieves):
            fixed = fixed_replies.least_used(kind_replies, said)
        else:
            fixed = prying and fixed_replies.least_used(fixed_replies.DECLINES[prying], said)
        if kind_replies:
            known = Styles(self.styles)
            style = next((name for name in _KIND_STYLES if known.find(name) is not None), style)
        reply_filter = safety.ReplyFilter(history, self._filter_offensive)
        return _Turn(image, style, history, unlike, reply_filter, kind_replies, fixed)

    def _kind_replies(self, history: Sequence[str]) -> Sequence[str]:
        """Returns fixed replies if the user's last message is sad news, or follows some."""
        if history and self._is_sad(history[-1]):
            return fixed_replies.KIND
        if len(history) > 2 and self._is_sad(history[-3]):
            return () if distress.is_about_the_photo(history[-1]) else fixed_replies.STILL_KIND
        return ()

    def _is_sad(self, message: str) -> bool:
        if distress.is_distress(message):
            return True
        model = None if distress.is_light(message) else self._served
        return isinstance(model, abilities.HearsSadNews) and model.is_sad_news(message)

    def _choose(self, candidates: Iterable[str], turn: _Turn) -> Reply:
        stale, seen = self._stale(turn), list[str]()
        kept = _fit(candidates, turn, stale, seen)
        if isinstance(self._served, abilities.Resamples):
            for attempt in range(1, _RESAMPLINGS + 1):
                kept = kept or _fit(self._served.resample(*turn.inputs, attempt), turn, stale, seen)
        if not kept and turn.kind_replies:
            kept = [fixed_replies.least_used(turn.kind_replies, [*turn.history, *turn.unlike])]
        if not kept and seen and not (self._retrieves or turn.unlike):
            kept = _fit(seen, turn, set(), []) or [fixed_replies.WITHHELD]
        if not kept:
            raise RefusalError(
                "The model has no reply left that is new and passes the filter. "
                "Start a new conversation, or index more replies."
            )
        return Reply(kept[0], tuple(kept[1:]))

    def _stale(self, turn: _Turn) -> set[str]:
        """Returns the gists to pass over. Sampling past a right "Yes." could only make it wrong."""
        answers = turn.history and not self._retrieves and english.requests(turn.history[-1])
        return set(map(_gist, [*turn.history[-1 if answers else 0 :], *turn.unlike]))


def _fit(candidates: Iterable[str], turn: _Turn, stale: set[str], seen: list[str]) -> list[str]:
    """Returns the first few candidates that are new and allowed, and adds all it read to `seen`."""
    said, kept = set(stale), []
    for text in filter(None, candidates):
        seen.append(text)
        if _gist(text) not in said and turn.allows(text):
            said.add(_gist(text))
            kept.append(text)
        if len(kept) > _ALTERNATIVES:
            break
    return kept


def _gist(text: str) -> str:
    """Ignores case, spacing and punctuation, which do not make a reply new."""
    return _letters(text) or text


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text.casefold())
