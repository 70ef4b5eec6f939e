"""The host's side of one search: its first state, the text so far, and its replies."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from imagechat_jax import decoding
from imagechat_jax.core import cancellation
from imagechat_jax.pretrained import llama
from imagechat_jax.pretrained.smolvlm_inputs import ChatTokenizer, Encoded
from imagechat_jax.systems.vlm import kv_cache, programs


@dataclasses.dataclass(frozen=True)
class Reply:
    """What the model wrote.

    Attributes:
      text: Without space at either end.
      ids: Its tokens, without the one that ends it.
      log_prob: That the model, sampling freely, would write exactly this and stop.
      is_cut: Whether it reached `max_length`.
    """

    text: str
    ids: tuple[int, ...]
    log_prob: float
    is_cut: bool

    @property
    def probability(self) -> float:
        return math.exp(self.log_prob)


class Search:
    """Writes replies to B prompts at once, each given as its C contexts.

    The cache has read all but their last tokens, into the slots of `layout`.
    """

    def __init__(
        self,
        decoder: llama.Decoder,
        tokenizer: ChatTokenizer,
        options: decoding.Options,
        contexts: Sequence[Sequence[Encoded]],
        layout: kv_cache.Layout,
        cache: kv_cache.KVCache,
        guidance: float,
        seed: int,
    ):
        assert cache.arrays is not None
        sampling = None
        if options.method == "sample":  # As inputs, other values of these need no other program.
            sampling = np.float32(options.temperature), np.float32(options.top_p)
            options = dataclasses.replace(options, temperature=1.0, top_p=1.0)
        self._decoder, self._tokenizer, self._options = decoder, tokenizer, options
        self._special = decoding.Tokens(
            tokenizer.start, tokenizer.end, tokenizer.pad, tokenizer.unspoken
        )
        self._layout, self._cache = layout, cache
        shape, capacity = (len(contexts), len(contexts[0])), cache.arrays[0].shape[3]
        self._shape = (shape[0], options.width, shape[1])
        context = np.full((shape[0], capacity), tokenizer.pad, np.int32)
        for row, (prompt, *_) in zip(context, contexts, strict=True):
            row[: len(prompt.ids)] = np.where(prompt.is_context, prompt.ids, tokenizer.pad)
        self._starts = programs.Starts(
            np.array([[prompt.ids[-1] for prompt in row] for row in contexts], np.int32),
            np.array([len(path) for path in layout.paths], np.int32).reshape(shape),
            np.int32(layout.size),
            context,
            # One key for all, so that a reply does not depend on its place in a batch.
            np.tile(np.random.SeedSequence(seed % 2**64).generate_state(2), (shape[0], 1)),
            np.float32(guidance),
            sampling,
        )
        visible = np.zeros((len(layout.paths), capacity), bool)
        for row, path in zip(visible, layout.paths, strict=True):
            row[path] = True
        beam = programs.Beam(
            visible.reshape(*shape, capacity),
            np.array([path[-1] for path in layout.paths], np.int32).reshape(shape),
            np.zeros(shape[0], np.float32),
            np.zeros((shape[0], decoder.sizes.vocab_size), np.float32),
        )
        notes = [np.zeros(capacity, kind) for kind in (np.int32, np.int32, np.float32)]
        state = programs.begin((beam, None), shape[0], options, self._special, None)
        # The search writes into its arrays, so it has a copy. A dropped stream harms no cache.
        arrays = jax.tree.map(lambda array: array.copy(), cache.arrays)
        written = decoding.Shared(programs.Written(arrays, *jax.device_put(notes)))
        self._state = state._replace(cache=(state.cache[0], written))

    def advance(self, params: Any, until: int) -> bool:
        """Searches up to step `until`. Returns whether there is more to do."""
        cancellation.check()
        self._state, is_running = programs.resume(
            self._decoder, self._options, self._special, params, self._state, self._starts, until
        )
        return bool(is_running)

    def settled(self) -> str:
        """Returns the text that the first prompt's best reply is sure to begin with."""
        state = jax.device_get(self._state._replace(cache=None))
        ended = state.finished
        growing = state.history[0, state.scores[0] > -np.inf, 1 : state.position + 1].tolist()
        replies = growing + [
            ids[:length].tolist()
            for ids, length, score in zip(*(field[0] for field in ended), strict=True)
            if score > decoding.NO_HYPOTHESIS
        ]
        agreed = itertools.takewhile(lambda ids: len(set(ids)) == 1, zip(*replies, strict=False))
        # A character's bytes may lie in two tokens, and half of one decodes as U+FFFD.
        return self._tokenizer.decode([ids[0] for ids in agreed]).rstrip("\ufffd").strip()

    def finish(self) -> list[list[Reply]]:
        """Returns each prompt's replies, best first, and leaves them in the cache."""
        found = programs.finish(self._state._replace(cache=None), self._options, self._special)
        written = self._state.cache[1].value
        tokens, parents, log_probs = jax.device_get(written[1:])
        first, steps = self._layout.size, int(self._state.position)
        slots = range(first, first + steps * math.prod(self._shape))
        self._cache.tree = kv_cache.grow(self._layout.tree, slots, parents, tokens)
        self._cache.arrays = written.arrays

        replies = []
        by_prompt = np.array(slots).reshape(steps, *self._shape)[..., 0].swapaxes(0, 1)
        for own, *hypotheses in zip(by_prompt, *jax.device_get(found), strict=True):
            texts: dict[int, tuple[int, ...]] = dict.fromkeys(own[0].tolist(), ())
            for slot in own[1:].ravel().tolist():
                texts[slot] = (*texts[parents[slot]], int(tokens[slot]))
            log_prob = {text: float(log_probs[slot]) for slot, text in texts.items()}
            chosen = [
                tuple(ids[:length].tolist())
                for ids, length, score in zip(*hypotheses, strict=True)
                if score > decoding.NO_HYPOTHESIS
            ]
            replies.append([self._reply(ids, log_prob[ids]) for ids in chosen])
        return replies

    def _reply(self, ids: tuple[int, ...], log_prob: float) -> Reply:
        is_cut = len(ids) == self._options.max_length - 1
        return Reply(self._tokenizer.decode(ids).strip(), ids, log_prob, is_cut)
