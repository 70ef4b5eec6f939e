"""TransResNet-GEN: a sequence-to-sequence Transformer with the photo as one more source token."""

import einops
import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import struct

from imagechat_jax.data.packing import PackedTokens
from imagechat_jax.nn import transformer
from imagechat_jax.nn.layers import Batch, Dense, Dropout, PhotoEncoder
from imagechat_jax.nn.losses import MASKED
from imagechat_jax.nn.transformer import KeysValues
from imagechat_jax.text.vocabulary import NEWLINE, START, UNKNOWN

_WORD_BLOCK = 2048  # Word vectors that stay in a CPU's cache.


@struct.dataclass
class Context:
    """What the decoder reads."""

    memories: list[KeysValues]  # One for each layer.
    source: PackedTokens  # [R, S]
    is_readable: jax.Array  # bool [R, S]
    summary: jax.Array | None  # [B, D], added to every decoder input.
    has_word: jax.Array | None  # [B, V]: 1 for the words of the source.
    word_columns: jax.Array  # [D, V]. A search would otherwise transpose them at every step.

    def as_one_row(self) -> "Context":
        """Joins packed rows, so that a decoding step reads them in one matrix product."""
        memories = jax.tree.map(
            lambda x: einops.rearrange(x, "r h s k -> 1 h (r s) k"), self.memories
        )
        source, is_readable = jax.tree.map(
            lambda x: x.reshape(1, -1), (self.source, self.is_readable)
        )
        return Context(
            memories, source, is_readable, self.summary, self.has_word, self.word_columns
        )


class Generator(nn.Module):
    """Reads `source` [B, S], which must end in padding, and predicts `target` [B, T].

    With the options after `photo_encoder` left as they are, this is ParlAI's `image_seq2seq`.
    """

    vocabulary: int
    encoder_sizes: transformer.Sizes
    decoder_sizes: transformer.Sizes
    photo_encoder: PhotoEncoder | None
    sentence_encoder: nn.Module | None = None  # Maps a batch to [B, D], for the summary.
    summary: bool = False  # Adds the photo and the source's mean to every decoder input.
    copying: bool = False  # Lets the decoder raise the odds of the source's words.
    output_bias: bool = False
    word_dropout: float = 0.0
    context_dropout: float = 0.0  # Trains it unconditionally too, for classifier-free guidance.
    dtype: str = "float32"

    def setup(self) -> None:
        width = self.decoder_sizes.width
        shape = (self.vocabulary, width)
        self.words = self.param("words", nn.initializers.normal(width**-0.5), shape)
        if self.output_bias:
            self.word_bias = self.param("word_bias", nn.initializers.zeros, shape[:1])
        if self.copying:
            self.copy_rates = self.param("copy_rates", nn.initializers.ones, shape[:1])
        self.encoder = transformer.Stack(self.encoder_sizes)
        self.decoder = transformer.Stack(self.decoder_sizes)
        self.summarise = Dense(width)
        self.copy_gate = Dense(1, kernel_init=nn.initializers.zeros)
        self.drop_words = Dropout(self.word_dropout)
        self.drop_context = Dropout(self.context_dropout)

    def __call__(self, batch: Batch) -> tuple[jax.Array, PackedTokens]:
        """Returns logits [R, T, V] and the target tokens that they predict."""
        ids, indices = batch["target"], batch.get("target_indices")
        context = self.encode(batch, self.drop_context.keep((len(ids),)))
        target = PackedTokens.pack(ids, indices)
        previous = jnp.where(self.drop_words.keep(ids.shape), ids, UNKNOWN)
        previous = jnp.pad(previous[:, :-1], ((0, 0), (1, 0)), constant_values=START)
        x = self._embed(PackedTokens.pack(previous, indices).ids, target.positions, ids.shape[1])
        if context.summary is not None:
            x += target.broadcast_to_tokens(context.summary)
        is_earlier = target.positions[:, :, None] >= target.positions[:, None, :]
        mask = target.segment_mask(target, target.is_real) & is_earlier
        memory_mask = target.segment_mask(context.source, context.is_readable)
        x = self.decoder(x, mask, context.memories, memory_mask)
        has_word = jax.tree.map(target.broadcast_to_tokens, context.has_word)
        scores = word_scores(x.reshape(-1, x.shape[-1]), self.words.astype(x.dtype))
        return self._logits(scores, x, has_word), target

    def encode(self, batch: Batch, keep_context: jax.Array) -> Context:
        """Encodes the source and the photo. A row without `keep_context` sees neither."""
        ids = batch["source"] * keep_context[:, None]
        source = PackedTokens.pack(ids, batch.get("source_indices"))
        x = self._embed(source.ids, source.positions, ids.shape[1])
        x = self.encoder(x, source.segment_mask(source, source.is_real))

        photo, has_photo = jnp.zeros((len(ids), x.shape[-1]), x.dtype), jnp.zeros_like(keep_context)
        if self.photo_encoder is not None:
            photo, has_photo = self.photo_encoder(batch), batch["has_photo"] & keep_context
            photo *= has_photo[:, None]
        # The photo takes the place after the text. With neither, that place is read as zeros.
        lengths = jnp.count_nonzero(ids, axis=1)
        is_next = (source.positions == source.broadcast_to_tokens(lengths)) & (source.segments > 0)
        reads_next = source.broadcast_to_tokens(has_photo | (lengths == 0))
        is_readable = source.is_real | (is_next & reads_next)
        memory = jnp.where(is_next[..., None], source.broadcast_to_tokens(photo), x)

        summary = has_word = None
        if self.summary:
            mean = source.mean_by_text(x, source.is_real, len(ids)).astype(x.dtype)
            summary = self.summarise(jnp.concatenate([mean, photo], axis=1))
            if self.sentence_encoder is not None:
                summary += self.sentence_encoder(batch).astype(x.dtype) * keep_context[:, None]
        if self.copying:
            # The style comes before the first newline, and is not for repeating.
            is_said = ((ids == NEWLINE).cumsum(axis=1) > 0) | ~batch["has_style"][:, None]
            has_word = jnp.zeros((len(ids), self.vocabulary), jnp.int8)
            rows = jnp.arange(len(ids))[:, None]
            has_word = has_word.at[rows, ids].max(is_said & (ids > NEWLINE))
        columns = jax.lax.optimization_barrier(self.words.astype(x.dtype).T)
        return Context(
            self.decoder.project(memory), source, is_readable, summary, has_word, columns
        )

    def step(
        self, context: Context, caches: list[KeysValues], last: jax.Array, position: jax.Array
    ) -> tuple[jax.Array, list[KeysValues]]:
        """Returns the next logits [B, W, V] after tokens [B, W]. The context has B rows, or one."""
        x = self._embed(last, position, caches[0][0].shape[3])
        if context.summary is not None:
            x += context.summary[:, None]
        mask = context.is_readable[:, None]
        if len(mask) < len(last):
            readers = jnp.repeat(jnp.arange(len(last)) + 1, last.shape[1])
            mask &= context.source.segments[:, None] == readers[:, None]
        x, caches = self.decoder.step(x, caches, position, context.memories, mask)
        has_word = None if context.has_word is None else context.has_word[:, None]
        return self._logits(x.reshape(-1, x.shape[-1]) @ context.word_columns, x, has_word), caches

    @nn.nowrap
    def empty_caches(self, rows: int, length: int) -> list[KeysValues]:
        sizes = self.decoder_sizes
        empty = jnp.zeros((rows, sizes.heads, length, sizes.width // sizes.heads), self.dtype)
        return [(empty, empty)] * sizes.layers

    def _embed(self, ids: jax.Array, positions: jax.Array, length: int) -> jax.Array:
        width = self.words.shape[1]
        codes = transformer.position_codes(length, width)[positions]
        return (self.words[ids] * width**0.5 + codes).astype(self.dtype)

    def _logits(self, scores: jax.Array, x: jax.Array, has_word: jax.Array | None) -> jax.Array:
        logits = scores.reshape(*x.shape[:-1], -1).astype(jnp.float32)
        if has_word is not None:
            logits += has_word * self.copy_rates * (1 + self.copy_gate(x))
        bias = self.word_bias if self.output_bias else jnp.zeros(self.vocabulary)
        return logits + bias.at[START].set(MASKED)


@jax.custom_vjp
def word_scores(x: jax.Array, words: jax.Array) -> jax.Array:
    """Maps [N, D] to [N, V]. The gradient sums over the vocabulary a block at a time."""
    return x @ words.T


def _scores_backward(saved: tuple, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, words = saved
    # XLA's CPU backend does not block so long a sum itself, and loses a third of its speed.
    size = _WORD_BLOCK if jax.default_backend() == "cpu" else len(words)
    blocks = (slice(start, start + size) for start in range(0, len(words), size))
    of_x = sum(jnp.dot(gradient[:, b], words[b], preferred_element_type="float32") for b in blocks)
    return jnp.asarray(of_x, x.dtype), jnp.einsum("nv,nd->vd", gradient, x)


word_scores.defvjp(lambda x, words: (x @ words.T, (x, words)), _scores_backward)
