"""What the model says about an encoded photo. Serving and `evaluate` both go through it."""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from imagechat_jax import decoding
from imagechat_jax.conversation.results import Answer
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained.smolvlm_inputs import Encoded, EncodedPhoto, Message
from imagechat_jax.systems.vlm import drafts, prompts
from imagechat_jax.systems.vlm.engine import Engine
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.text import english

Turn = tuple[EncodedPhoto | None, str, Sequence[str]]  # A photo, a style and a history.

_MAX_WIDTH, _MAX_LENGTH = 16, 512  # Each token of each beam takes a slot of the KV cache.
_SAMPLES = {"method": "sample", "width": 8, "top_k": 10, "temperature": 0.7}
_BEST_ANSWER = decoding.Options("greedy", max_length=16, block_ngram=0)
_DESCRIPTION = decoding.Options("greedy", max_length=96, block_ngram=0)
_OTHER_ANSWERS = decoding.Options("beam", width=4, max_length=16, block_ngram=0, length_penalty=0)


@dataclasses.dataclass(frozen=True)
class Decoding:
    """`config.decoding`, checked."""

    options: decoding.Options
    guidance: float
    seed: int
    guards_endings: bool
    guides_answers: bool
    drafts: bool

    @classmethod
    def of(cls, stored: Mapping[str, Any], changes: Mapping[str, Any], sampled: bool) -> Self:
        """`sampled` draws several samples, for a ranker or a filter to choose from."""
        settings = {**stored, **(_SAMPLES if sampled else {}), **changes}
        if unknown := [name for name in changes if name not in stored]:
            raise UserError(f"This model has no decoding.{unknown[0]}. Use {', '.join(stored)}.")
        guidance, seed = settings.pop("guidance"), settings.pop("seed")
        endings, guides_answers = settings.pop("block_ending_ngram"), settings.pop("guide_answers")
        has_drafts = settings.pop("drafts")
        if guards_endings := bool(endings and not settings["block_context_ngram"]):
            settings["block_context_ngram"] = endings
        options = decoding.Options(**settings)
        if options.width > _MAX_WIDTH or options.max_length > _MAX_LENGTH:
            raise UserError(f"Keep width to {_MAX_WIDTH} and max_length to {_MAX_LENGTH} at most.")
        if options.method != "sample" and changes.keys() & {"top_k", "top_p"}:
            raise UserError("top_k and top_p shape samples alone. Set decoding.method to sample.")
        if not (0 <= guidance < math.inf and 0 <= seed < 2**31):
            raise UserError("Make guidance and seed 0 or more, and not huge.")
        return cls(options, guidance, seed, guards_endings, guides_answers, has_drafts)


def ranking_scores(log_likelihoods: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Pointwise mutual information. By likelihood alone, a short, common reply always wins."""
    return log_likelihoods - priors


class Speaker:
    """Replies, scores and answers. It keeps nothing of a conversation: the caller has the cache."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def replies(self, turn: Turn, how: Decoding, cache: KVCache) -> list[str]:
        """Returns distinct replies, best first."""
        prompt, contrast = self._prompts(turn, how, cache)
        (found,) = self.engine.generate(
            [prompt],
            how.options,
            cache=cache,
            contrasts=[contrast or prompt],
            guidance=how.guidance if contrast else 0,
            seed=how.seed,
        )
        return list(dict.fromkeys(reply.text for reply in found))

    def stream(self, turn: Turn, how: Decoding, cache: KVCache) -> Iterator[str]:
        """Yields the first of `replies` in pieces."""
        prompt, contrast = self._prompts(turn, how, cache)
        guidance = how.guidance if contrast else 0
        return self.engine.stream(
            prompt, how.options, cache=cache, contrast=contrast, guidance=guidance, seed=how.seed
        )

    def log_likelihoods(self, turn: Turn, texts: Sequence[str], cache: KVCache) -> np.ndarray:
        """Returns the log-probability of each text as the reply, its end included."""
        room = max(map(self.length, texts), default=0)
        found = self.engine.score(self._prompt(self._fitted(turn, room)), texts, cache=cache)
        return np.array([tokens.sum(dtype=np.float64) for tokens in found])

    def priors(self, texts: Sequence[str]) -> np.ndarray:
        """Returns `log_likelihoods` with no photo, style or history."""
        return self.log_likelihoods((None, "", ()), texts, dataclasses.replace(self._blank))

    def choose(self, asked: list[Message], words: Sequence[str], cache: KVCache) -> np.ndarray:
        """Returns each word's probability of being the reply, given that one of them is."""
        tokenizer = self.engine.tokenizer
        ids = [tokenizer.reply_ids(word)[:-1] for word in words]
        found = self.engine.score(tokenizer.prompt(asked), ids, cache=cache)
        return softmax([tokens.sum() for tokens in found])

    def length(self, text: str) -> int:
        """Counts a reply's tokens, its end included."""
        return len(self.engine.tokenizer.reply_ids(text))

    def prompt_length(self, turn: Turn, how: Decoding, cache: KVCache) -> int:
        return len(self._prompts(turn, how, cache)[0].ids)

    def tokenize(self, reply: str) -> list[str]:
        """Returns what each token adds to a reply. A character belongs to its last token."""
        tokenizer, start = self.engine.tokenizer, 0
        ids, pieces = tokenizer.reply_ids(reply)[:-1] if reply else [], list[str]()
        for end in range(1, len(ids) + 1):
            piece = tokenizer.decode(ids[start:end])
            if piece.endswith("\ufffd") and end < len(ids):
                pieces.append("")
            else:
                pieces.append(piece if start else piece.removeprefix(" "))
                start = end
        return pieces

    def answers(
        self, photo: EncodedPhoto | None, questions: Sequence[str], cache: KVCache
    ) -> list[Answer]:
        """Returns each question's greedy answer."""
        return [first for first, *_ in self._answers(photo, questions, _BEST_ANSWER, cache)]

    def runners_up(self, photo: EncodedPhoto | None, question: str, cache: KVCache) -> list[Answer]:
        """Returns a beam search's answers, for when the greedy one is not allowed."""
        return self._answers(photo, [question], _OTHER_ANSWERS, cache)[0]

    def description(self, photo: EncodedPhoto | None, about: str, cache: KVCache) -> list[str]:
        """Returns the whole sentences of a short description."""
        prompt = self.engine.tokenizer.prompt(prompts.description(photo, about))
        reply = self.engine.reply(prompt, _DESCRIPTION, cache=cache)
        sentences = re.split(r"(?<=[.!?])\s+", reply.text)
        return list(filter(None, sentences[:-1] if reply.is_cut and sentences[1:] else sentences))

    def _answers(
        self,
        photo: EncodedPhoto | None,
        questions: Sequence[str],
        options: decoding.Options,
        cache: KVCache,
    ) -> list[list[Answer]]:
        asked = [self.engine.tokenizer.prompt(prompts.answer(photo, text)) for text in questions]
        # The model writes "Yes.", and VQA's official accuracy may count that as missing "yes".
        return [
            [Answer(reply.text.rstrip(".").lower(), reply.probability) for reply in replies]
            for replies in self.engine.generate(asked, options, cache=cache)
        ]

    @functools.cached_property
    def _blank(self) -> KVCache:
        self.log_likelihoods((None, "", ()), [], cache := KVCache())
        return cache

    def _prompts(self, turn: Turn, how: Decoding, cache: KVCache) -> tuple[Encoded, Encoded | None]:
        """Returns the prompt and, for guidance, the same without its photo and style."""
        has_drafts = how.drafts and drafts.has(turn[1])
        draft = self._draft(turn, how.seed, cache) if has_drafts else ""
        room = how.options.max_length + (self.length(prompts.draft_line(draft)) if draft else 0)
        _, style, history = turn = self._fitted(turn, room)
        is_answer = bool(history) and english.requests(history[-1])
        is_guided = style and not has_drafts and (how.guides_answers or not is_answer)
        prompt = self.engine.tokenizer.prompt(prompts.reply(*turn, draft))
        if how.guards_endings and draft:  # A draft is new already.
            prompt = dataclasses.replace(prompt, is_context=False)
        elif how.guards_endings:
            prompt = prompts.guarding_endings(self.engine.tokenizer, prompt)
        return prompt, self._prompt((None, "", history)) if is_guided and how.guidance else None

    def _draft(self, turn: Turn, seed: int, cache: KVCache) -> str:
        """Another seed gives another line."""
        photo, style, history = turn
        if history:
            return drafts.aside(style, history, seed)
        if not photo or seed % 2:
            return drafts.opener(style, drafts.ANYTHING) if photo else ""
        chances = self.choose(prompts.subject(photo), drafts.SUBJECTS, cache)
        return drafts.opener(style, drafts.SUBJECTS[chances.argmax()])

    def _prompt(self, turn: Turn) -> Encoded:
        return self.engine.tokenizer.prompt(prompts.reply(*turn))

    def _fitted(self, turn: Turn, room: int) -> Turn:
        """Drops the oldest turns of a history that leaves no `room` in the model's context.

        A new start means reading the history again, so it moves a quarter of the context at once.
        """
        photo, style, history = turn
        context = self.engine.config.decoder.max_position_embeddings
        sizes = [self.length(f"User: {text}\n") for text in history]
        before = list(itertools.accumulate(sizes, initial=0))
        quarters = [count // (context // 4) for count in before]
        for start in range(len(history) - 1):
            is_mark = start == 0 or quarters[start] > quarters[start - 1]
            is_worth_trying = is_mark and before[-1] - before[start] < 2 * context
            kept = (photo, style, history[start:]) if is_worth_trying else None
            if kept and len(self._prompt(kept).ids) + room <= context:
                return kept
        return photo, style, history[-1:]
