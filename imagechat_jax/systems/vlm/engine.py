"""Running a SmolVLM: reading photos, writing replies and scoring candidates."""

import functools
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from imagechat_jax import decoding
from imagechat_jax.core import cancellation, storage
from imagechat_jax.data import photos
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import llama, smolvlm, smolvlm_files, smolvlm_inputs
from imagechat_jax.pretrained.smolvlm_inputs import Encoded, EncodedPhoto
from imagechat_jax.systems.vlm import kv_cache, programs, weights
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.search import Reply, Search

PRECISIONS = ("int8", "bfloat16", "float32")
GREEDY = decoding.Options("greedy", max_length=64, block_ngram=0)

# Every shape is compiled apart, so there are few. A cache doubles from the least capacity.
_SHORT_READ, _LONG_READ, _LEAST_CAPACITY, _MOST_PROMPTS = 32, 128, 256, 8
_STEPS_UNCHECKED = 8  # Between looks at whether the reply is still wanted.


class Engine:
    """A SmolVLM, as published or tuned. It keeps no conversation, so threads may share it.

        engine = Engine("hf://HuggingFaceTB/SmolVLM-500M-Instruct")
        messages, cache = [Message("user", [engine.see("dog.jpg"), "What breed is he?"])], KVCache()
        reply = engine.reply(engine.tokenizer.prompt(messages), cache=cache)
        messages += [Message("assistant", reply.text), Message("user", "How old?")]
        for piece in engine.stream(engine.tokenizer.prompt(messages), cache=cache):
            print(piece, end="")

    Args:
      source: The base model's folder or hub name.
      precision: One of `PRECISIONS`. The default is int8 on a CPU and bfloat16 elsewhere.
      tuned: The trained parameters, under `decoder` or `tower`: an adapter, or replacements.
      lora: The settings of the adapter in `tuned`, which is merged into the kernels.

    Attributes:
      config: The architecture.
      tokenizer: Makes the prompts.
    """

    def __init__(
        self,
        source: str,
        precision: str | None = None,
        tuned: Mapping[str, Any] | None = None,
        lora: llama.Lora | None = None,
    ):
        is_cpu = jax.default_backend() == "cpu"
        self.precision = precision or ("int8" if is_cpu else "bfloat16")
        if self.precision not in PRECISIONS:
            raise UserError(f"The precision is {precision!r}. Make it {' or '.join(PRECISIONS)}.")
        if (lora is None) == ("lora" in (tuned or {}).get("decoder", {})):
            raise ValueError("An adapter needs both its parameters, in `tuned`, and `lora`.")
        _keep_compiled_programs()
        self._source, self.config = source, smolvlm_files.read_config(source)
        self.tokenizer = smolvlm_inputs.ChatTokenizer(source, self.config)
        dtype = jnp.bfloat16 if self.precision == "bfloat16" else jnp.float32
        self._tower = smolvlm.Tower(self.config, dtype)
        self._decoder = llama.Decoder(self.config.decoder, dtype=dtype)
        self._read_part = lambda part: weights.read(
            source, self.config, part, self.precision, tuned or {}, lora
        )

    def untuned(self) -> "Engine":
        """Returns an engine for the base. It too reads its weights only when they are used."""
        return Engine(self._source, self.precision)

    def see(self, photo: photos.Photo, tiled: bool = False) -> EncodedPhoto:
        """Encodes a photo: as one tile, or as up to 17, which helps with small text."""
        tiles, grid = smolvlm_inputs.cut(photos.open_photo(photo), self.config, tiled)
        tokens = []
        for tile in tiles:
            cancellation.check()
            tokens.append(np.asarray(programs.see(self._tower, self._tower_params, tile[None])))
        return EncodedPhoto(np.concatenate(tokens, axis=1)[0], grid)

    def generate(
        self,
        prompts: Sequence[Encoded],
        options: decoding.Options = GREEDY,
        *,
        cache: KVCache | None = None,
        contrasts: Sequence[Encoded] | None = None,
        guidance: float = 0.0,
        seed: int = 0,
    ) -> list[list[Reply]]:
        """Returns each prompt's replies, best first. What prompts begin with alike is read once.

        Args:
          prompts: From `tokenizer.prompt`.
          options: How to search.
          cache: Is used, and then holds these prompts and replies.
          contrasts: For guidance, each prompt without what is to be brought out, such as a style.
          guidance: The strength of classifier-free guidance. 0 is off.
          seed: For sampling.
        """
        contexts, cache = _contexts(prompts, contrasts, guidance), cache or KVCache()
        replies: list[list[Reply]] = []
        while waiting := contexts[len(replies) :]:
            batch = waiting[:_MOST_PROMPTS]
            padded = batch + batch[:1] * (_power_of_two(len(batch)) - len(batch))
            search = self._search(padded, options, cache, guidance, seed)
            steps = _STEPS_UNCHECKED
            while search.advance(self._params, steps):
                steps += _STEPS_UNCHECKED
            replies += search.finish()[: len(batch)]
        return replies

    def reply(
        self,
        prompt: Encoded,
        options: decoding.Options = GREEDY,
        *,
        contrast: Encoded | None = None,
        **settings: Any,
    ) -> Reply:
        """Returns one prompt's best reply. The other settings are `generate`'s."""
        contrasts = [contrast] if contrast else None
        return self.generate([prompt], options, contrasts=contrasts, **settings)[0][0]

    def stream(
        self,
        prompt: Encoded,
        options: decoding.Options = GREEDY,
        *,
        cache: KVCache | None = None,
        contrast: Encoded | None = None,
        guidance: float = 0.0,
        seed: int = 0,
    ) -> Generator[str, None, Reply]:
        """Yields `reply`'s text in pieces, once all beams agree on each, and returns it."""
        contexts = _contexts([prompt], [contrast] if contrast else None, guidance)
        search = self._search(contexts, options, cache or KVCache(), guidance, seed)
        steps, sent = 1, 0
        while search.advance(self._params, steps):
            steps += 1
            if piece := search.settled()[sent:]:
                sent += len(piece)
                yield piece
        reply = search.finish()[0][0]
        if piece := reply.text[sent:]:
            yield piece
        return reply

    def score(
        self,
        prompt: Encoded,
        candidates: Sequence[str | list[int]],
        *,
        cache: KVCache | None = None,
    ) -> list[np.ndarray]:
        """Returns the log-probability of each token of each candidate reply, its end included.

        A candidate is a text, or its ids with the end among them.
        """
        targets = [self.tokenizer.reply_ids(c) if isinstance(c, str) else c for c in candidates]
        longest = max(map(len, targets), default=0)
        self._check_length(len(prompt.ids) + longest)
        cache = cache or KVCache()
        layout = self._read([prompt], cache, room=0)
        assert cache.arrays is not None
        visible, start = np.arange(cache.arrays[0].shape[3]) < layout.size, layout.size
        length = _power_of_two(max(longest, _LONG_READ))
        rows, places, used = [], [], length
        for number, ids in enumerate(targets, 1):
            if used + len(ids) > length:
                rows.append(np.zeros((4, 1, length), np.int32))
                used = 0
            place = slice(used, used + len(ids))
            fields = ([prompt.ids[-1], *ids[:-1]], ids, range(start, start + len(ids)))
            rows[-1][:, 0, place] = [*fields, [number] * len(ids)]
            places.append((len(rows) - 1, place))
            used += len(ids)
        if rows:
            rows[-1] = rows[-1][..., : _power_of_two(max(used, _SHORT_READ))]
        score = functools.partial(programs.score, self._decoder, self._params, cache.arrays)
        found = jax.device_get([score(visible, row) for row in rows])
        return [found[row][place] for row, place in places]

    @functools.cached_property
    def _tower_params(self) -> Any:
        return jax.device_put(self._read_part("tower"))

    @functools.cached_property
    def _params(self) -> Any:
        return jax.device_put(self._read_part("decoder"))

    def _search(
        self,
        contexts: list[list[Encoded]],
        options: decoding.Options,
        cache: KVCache,
        guidance: float,
        seed: int,
    ) -> Search:
        prompts = [prompt for row in contexts for prompt in row]
        self._check_length(max(len(prompt.ids) for prompt in prompts) + options.max_length)
        layout = self._read(prompts, cache, len(prompts) * options.width * options.max_length)
        return Search(
            self._decoder, self.tokenizer, options, contexts, layout, cache, guidance, seed
        )

    def _read(self, prompts: Sequence[Encoded], cache: KVCache, room: int) -> kv_cache.Layout:
        """Brings the cache to hold the prompts, with `room` slots to spare."""
        layout, sizes = kv_cache.pack(cache, prompts), self.config.decoder
        capacity = _power_of_two(max(layout.size + max(room, _LONG_READ // 2), _LEAST_CAPACITY))
        if layout.kept:
            slots = np.pad(np.array(layout.kept, np.int32), (0, capacity - len(layout.kept)))
            arrays = programs.rearrange(cache.arrays, slots)
        else:
            heads = (sizes.num_hidden_layers, 1, sizes.num_key_value_heads)
            arrays = tuple(jnp.zeros((*heads, capacity, sizes.head_dim)) for _ in range(2))
        slot = len(layout.kept)
        while unread := layout.unread[slot - len(layout.kept) :]:
            cancellation.check()
            length = _LONG_READ if len(unread) > _LONG_READ // 2 else _SHORT_READ
            chunk = kv_cache.chunk(unread[:length], length, slot, capacity, sizes.hidden_size)
            arrays = programs.read(self._decoder, self._params, arrays, slot, *chunk)
            slot += length
        cache.arrays, cache.tree, cache.tokens_read = arrays, layout.tree, len(layout.unread)
        return layout

    def _check_length(self, length: int) -> None:
        if length > (limit := self.config.decoder.max_position_embeddings):
            raise UserError(
                f"The prompt and its reply may take {length:,} tokens, and the model reads "
                f"{limit:,}. Shorten the text, or use fewer photos or tiles."
            )


def _contexts(
    prompts: Sequence[Encoded], contrasts: Sequence[Encoded] | None, guidance: float
) -> list[list[Encoded]]:
    if not guidance:
        return [[prompt] for prompt in prompts]
    if contrasts is None:
        raise ValueError("Guidance needs a contrast for each prompt.")
    return [list(pair) for pair in zip(prompts, contrasts, strict=True)]


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _keep_compiled_programs() -> None:
    """Turns on JAX's cache on disk, for the whole process, unless the user has chosen a place."""
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(storage.cache_dir("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        compilation_cache.reset_cache()  # JAX looks for the setting only at its first compilation.
