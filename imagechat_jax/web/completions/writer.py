"""Answering one request with a model's abilities. All of it runs in the work queue."""

import random
import secrets
from collections.abc import Generator, Iterable
from typing import Any

from imagechat_jax.conversation import abilities, wording
from imagechat_jax.conversation.chatbot import Chatbot
from imagechat_jax.conversation.narrator import Narrator
from imagechat_jax.core import cancellation
from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import RefusalError
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.web.completions import cutting, messages
from imagechat_jax.web.completions.schema import (
    Choice,
    CompletionRequest,
    FieldError,
    FinishReason,
    Said,
    Usage,
)

_LEAST_TEMPERATURE = 0.001  # Below it, sampling is greedy in effect, and logits may overflow.
_LENGTHS = (64, 128, 256, 512)  # Each is compiled apart, so there are few.


class Writer:
    """Writes a request's choices, one after another."""

    def __init__(self, request: CompletionRequest, model: ModelFolder) -> None:
        self._request, self._model, self._served = request, model, model.serve()
        prompt = messages.read(request, bool(model.inference.get("tiled")))
        self._counts = isinstance(self._served, abilities.CountsTokens)
        self._tokenize = self._served.tokenize if self._counts else cutting.words
        self._decoding = self._changes()
        self._seeds = random.Random(secrets.randbits(63) if request.seed is None else request.seed)
        self._photo = None if prompt.photo is None else open_photo(prompt.photo)
        self._style, self._history = prompt.style, prompt.history
        self._whole: list[str] = []  # The replies so far, as they were before any cut.
        self._bot: Chatbot | None = None
        self.choices: list[Choice] = []

    def write(self) -> Generator[tuple[int, str] | Choice, None, None]:
        """Yields each choice's index with each piece of its text, and then the choice."""
        for index in range(self._request.n):
            cancellation.check()
            try:
                text, reason = yield from self._numbered(index)
                choice = Choice(index=index, message=Said(content=text), finish_reason=reason)
            except RefusalError as refusal:
                said = Said(content=None, refusal=str(refusal))
                choice = Choice(index=index, message=said, finish_reason="content_filter")
            self.choices.append(choice)
            yield choice

    def usage(self) -> Usage | None:
        """Counts the prompt once and every choice's text, if the model counts tokens."""
        if not self._counts or self._asks_for_a_story:  # A story takes many prompts.
            return None
        bot = self._bot or Chatbot(self._model)
        read = bot.prompt_tokens(self._photo, self._style, self._history)
        written = sum(len(self._tokenize(choice.message.content or "")) for choice in self.choices)
        return Usage(prompt_tokens=read, completion_tokens=written, total_tokens=read + written)

    def _numbered(self, index: int) -> Generator[tuple[int, str], None, tuple[str, FinishReason]]:
        request, text = self._request, ""
        pieces = cutting.cut(self._pieces(), request.stop, request.token_limit, self._tokenize)
        try:
            while True:
                text += (piece := next(pieces))
                yield index, piece
        except StopIteration as end:
            reason = end.value
        return text, "length" if self._filled_the_models_room(text) else reason

    def _filled_the_models_room(self, text: str) -> bool:
        if not (self._counts and self._bot and text == self._whole[-1]):
            return False
        room = self._decoding.get("max_length", self._served.max_length) - 1
        turn = self._photo, self._style, self._history
        # The safety policy's own replies have no prompt, and may be of any length.
        return len(self._tokenize(text)) >= room and self._bot.prompt_tokens(*turn) > 0

    def _pieces(self) -> Iterable[str]:
        if (narrated := self._narrated()) is not None:
            yield narrated
            return
        decoding, unlike = dict(self._decoding), list(self._whole)
        if "temperature" in decoding:
            unlike = []  # Samples are drawn apart.
        if "temperature" in decoding or (self._request.seed is not None and self._can_sample):
            decoding["seed"] = self._seeds.getrandbits(30)
        self._bot = bot = Chatbot(self._model, decoding=decoding)
        turn = self._photo, self._style, self._history
        # Unless they are samples, later choices must know the whole of each earlier one.
        is_streamed = self._request.stream and (self._request.n == 1 or "temperature" in decoding)
        self._whole.append("")
        for piece in bot.stream(*turn) if is_streamed else [bot.reply(*turn, unlike=unlike).text]:
            self._whole[-1] += piece
            yield piece

    def _narrated(self) -> str | None:
        """Returns a brief answer or a story, if `wording` asks for one."""
        if self._photo is not None and self._asks_for_a_story:
            return Narrator(self._model).narrate(self._photo).text
        question = wording.question_of(self._lone_request(abilities.Answers))
        if self._photo is not None and question:
            return Narrator(self._model).ask(self._photo, question).answer
        return None

    @property
    def _asks_for_a_story(self) -> bool:
        return self._lone_request(abilities.Narrates) == wording.NARRATE

    def _lone_request(self, ability: type) -> str:
        """Returns the only message, if nothing else is asked that a narrator would pass over."""
        is_plain = not (self._style or "temperature" in self._decoding or self._request.n > 1)
        is_lone = self._photo is not None and len(self._history) == 1
        return (
            self._history[0] if is_plain and is_lone and isinstance(self._served, ability) else ""
        )

    @property
    def _can_sample(self) -> bool:
        return isinstance(self._served, abilities.Resamples)

    def _changes(self) -> dict[str, Any]:
        """Returns the changes to the model's own decoding."""
        request, changes = self._request, dict[str, Any]()
        temperature = request.temperature
        if temperature is None:
            temperature = 1.0 if request.top_p < 1 else 0.0
        if temperature >= _LEAST_TEMPERATURE and request.top_p:
            if not self._can_sample:
                raise FieldError(
                    "temperature" if request.temperature else "top_p",
                    "This model does not sample. Leave out 'temperature' and 'top_p'.",
                    "unsupported_value",
                )
            changes = {"method": "sample", "width": 1, "top_k": 0}
            changes |= {"temperature": temperature, "top_p": request.top_p}
        # A lower limit is applied to the text, which needs no other program.
        if self._counts and (limit := request.token_limit or 0) >= self._served.max_length:
            changes["max_length"] = next((n for n in _LENGTHS if n > limit), _LENGTHS[-1])
        return changes
