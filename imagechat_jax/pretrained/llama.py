"""A Llama decoder: grouped-query attention, rotary positions, a KV cache and LoRA.

Axes: B rows, T new tokens, S cached tokens, D width, L layers, H key-value heads,
G query heads for each of them, K a head's width, V vocabulary.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import einops
import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import lax

from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import attention, linear, stack

KeysValues = tuple[jax.Array, jax.Array]  # Each [L, B, H, S, K], or [B, H, S, K] in a block.

PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
_LOGIT_COLUMNS = 64  # Of each row's tokens, how many have logits at one time.


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The names are those of config.json."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    max_position_embeddings: int = 2048
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10000.0


@dataclasses.dataclass(frozen=True)
class Lora:
    """A low-rank update, `alpha / rank * b @ a`, as PEFT defines it.

    Its parameters are `lora/PROJECTION/a` [layers, rank, in] and `b` [layers, out, rank].

    Attributes:
      rank: PEFT's `r`.
      alpha: PEFT's `lora_alpha`.
      projections: Which of `PROJECTIONS` to adapt.
      top_layers: Adapts only so many of the last layers, and the backward pass stops below
        them. 0 adapts all.
    """

    rank: int = 16
    alpha: float = 16.0
    projections: tuple[str, ...] = PROJECTIONS
    top_layers: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "projections", tuple(self.projections))
        if not self.projections or set(self.projections) - set(PROJECTIONS):
            raise UserError(
                f"LoRA's projections are {list(self.projections)}. "
                f"Choose among {', '.join(PROJECTIONS)}."
            )
        if self.rank < 1 or not self.alpha > 0 or self.top_layers < 0:
            raise UserError(f"{self} needs a rank and alpha above 0, and top_layers of 0 or more.")

    @property
    def scale(self) -> float:
        return self.alpha / self.rank

    def layers(self, sizes: Sizes) -> range:
        count = sizes.num_hidden_layers
        return range(max(count - (self.top_layers or count), 0), count)


class Block(nn.Module):
    sizes: Sizes
    dtype: Any

    @nn.compact
    def __call__(
        self, x: jax.Array, turns: jax.Array, mask: jax.Array, past: KeysValues | None
    ) -> tuple[jax.Array, KeysValues]:
        sizes, heads = self.sizes, self.sizes.num_key_value_heads
        dense = functools.partial(linear.Linear, dtype=self.dtype)
        norm = functools.partial(nn.RMSNorm, sizes.rms_norm_eps)

        def split(name: str, count: int) -> jax.Array:
            projected = dense(count * sizes.head_dim, name=name)(y)
            return einops.rearrange(projected, "b t (h k) -> b h t k", h=count)

        y = norm(name="attention_norm")(x)
        queries = _rotate(split("q_proj", sizes.num_attention_heads), turns)
        keys, values = _rotate(split("k_proj", heads), turns), split("v_proj", heads)
        new = both = (keys, values)
        if past is not None:
            both = jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=2), past, new)
        x += dense(sizes.hidden_size, name="o_proj")(attention.attend(queries, *both, mask))

        y = norm(name="mlp_norm")(x)
        gate = nn.silu(dense(sizes.intermediate_size, name="gate_proj")(y))
        y = gate * dense(sizes.intermediate_size, name="up_proj")(y)
        return x + dense(sizes.hidden_size, name="down_proj")(y), new


class Decoder(nn.Module):
    """Maps tokens to final states, which `logits` and `log_likelihoods` read.

    Attributes:
      sizes: The architecture.
      lora: The adapter, if any.
      dtype: Of the linear layers' products. Their sums and all else are float32.
      remat: Whether the backward pass repeats the linear layers: a half slower, in far less memory.
    """

    sizes: Sizes
    lora: Lora | None = None
    dtype: Any = jnp.float32
    remat: bool = True

    @nn.compact
    def __call__(
        self,
        ids: jax.Array,
        positions: jax.Array,
        mask: jax.Array,
        past: KeysValues | None = None,
        inserts: tuple[jax.Array, jax.Array] | None = None,
    ) -> tuple[jax.Array, KeysValues]:
        """Returns the states [B, T, D], and the keys and values of the T tokens.

        Args:
          ids: [B, T].
          positions: [B, T], each token's place in its own text.
          mask: [B, T, S + T], which of the past and new tokens each new one may read.
          past: The KV cache.
          inserts: Where [B, T] other vectors [B, T, D] stand in for the tokens' embeddings.
        """
        sizes, block = self.sizes, Block(self.sizes, self.dtype, parent=None)
        table = self._table("embedding")
        self._table("head")
        x = jnp.asarray(table["kernel"])[ids].astype(jnp.float32)
        if "scale" in table:
            x *= jnp.asarray(table["scale"])[ids][..., None]
        if inserts is not None:
            x = jnp.where(inserts[0][..., None], inserts[1], x)
        turns = _turns(positions, sizes)
        blocks = stack.parameters(self, block, sizes.num_hidden_layers, x, turns, mask, None)

        def layer(x: jax.Array, params: Any, extra: tuple) -> Any:
            adapter, index = extra
            variables = {"params": params, "lora": adapter}
            return block.apply(variables, x, turns, mask, stack.pick(past, index))

        parts = []
        for layers, adapter in self._adapters(blocks):
            x, new = stack.run(layer, x, blocks, layers, (adapter, jnp.array(layers)), self.remat)
            parts.append(new)
        states = nn.RMSNorm(sizes.rms_norm_eps, name="norm")(x)
        return states, jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *parts)

    def logits(self, states: jax.Array) -> jax.Array:
        """Maps [..., D] to [..., V]."""
        return _logits(self.get_variable("params", "head"), states, self.dtype)

    def log_likelihoods(self, states: jax.Array, targets: jax.Array, where: jax.Array) -> jax.Array:
        """Returns the log-probability [B, T] of each target, and 0 outside `where`.

        Each row's wanted tokens move to its front, and get their logits a few at a time, in the
        backward pass too. The rest get none.
        """
        head, length = self.variables["params"]["head"], targets.shape[1]
        size = min(_LOGIT_COLUMNS, length)
        order = jnp.argsort(~where, axis=1, stable=True)

        def in_chunks(values: jax.Array) -> jax.Array:
            values = jax.vmap(lambda row, chosen: row[chosen])(values, order)
            padding = [(0, 0), (0, -length % size)] + [(0, 0)] * (values.ndim - 2)
            return einops.rearrange(jnp.pad(values, padding), "b (n t) ... -> n b t ...", t=size)

        def compute(states: jax.Array, targets: jax.Array, where: jax.Array) -> jax.Array:
            logits = _logits(head, states, self.dtype)
            chosen = jnp.take_along_axis(logits, targets[..., None], axis=-1)[..., 0]
            return jnp.where(where, chosen - nn.logsumexp(logits, axis=-1), 0)

        @jax.checkpoint
        def one(chunk: tuple) -> jax.Array:
            return lax.cond(chunk[2].any(), compute, lambda *_: jnp.zeros(chunk[2].shape), *chunk)

        found = lax.map(one, (in_chunks(states), in_chunks(targets), in_chunks(where)))
        found = einops.rearrange(found, "n b t -> b (n t)")
        return jnp.take_along_axis(found, jnp.argsort(order, axis=1), axis=1)

    def _table(self, name: str) -> Mapping[str, jax.Array]:
        def init() -> dict[str, jax.Array]:
            shape = (self.sizes.vocab_size, self.sizes.hidden_size)
            return {"kernel": linear.kernel_init(self.make_rng("params"), shape)}

        return self.variable("params", name, init).value

    def _adapters(self, blocks: Any) -> list[tuple[range, dict[str, Any]]]:
        """Splits the layers into those below the adapter and those that it covers."""
        if (lora := self.lora) is None:
            return [(range(self.sizes.num_hidden_layers), {})]
        layers = lora.layers(self.sizes)

        def init(name: str) -> dict[str, jax.Array]:
            _, outputs, inputs = blocks[name]["kernel"].shape
            shape, bound = (len(layers), lora.rank, inputs), inputs**-0.5  # As in PEFT.
            a = jax.random.uniform(self.make_rng("params"), shape, minval=-bound, maxval=bound)
            return {"a": a, "b": jnp.zeros((len(layers), outputs, lora.rank))}

        pairs = self.variable("params", "lora", lambda: {n: init(n) for n in lora.projections})
        scaled = {n: {"a": p["a"], "b": p["b"] * lora.scale} for n, p in pairs.value.items()}
        return [(part, a) for part, a in [(range(layers.start), {}), (layers, scaled)] if part]


def packed_mask(segments: jax.Array) -> jax.Array:
    """Lets each token of [B, T] read itself and the earlier ones of its segment: [B, T, T]."""
    return jnp.tril(segments[:, :, None] == segments[:, None, :])


def _logits(head: Mapping[str, jax.Array], states: jax.Array, dtype: Any) -> jax.Array:
    # Or XLA would widen an 8-bit head once, before a search, and read four times the bytes a step.
    rows, head = lax.optimization_barrier((states.reshape(-1, states.shape[-1]), head))
    logits = linear.project(rows, head["kernel"], head.get("scale"), dtype)
    return logits.reshape(*states.shape[:-1], -1)


def _turns(positions: jax.Array, sizes: Sizes) -> jax.Array:
    """The cosines and sines [2, B, 1, T, K / 2] of the rotary angles."""
    rates = 1 / sizes.rope_theta ** (jnp.arange(0, sizes.head_dim, 2) / sizes.head_dim)
    angles = positions[:, None, :, None] * rates
    return jnp.stack([jnp.cos(angles), jnp.sin(angles)])


def _rotate(x: jax.Array, turns: jax.Array) -> jax.Array:
    (first, second), (cos, sin) = jnp.split(x, 2, axis=-1), turns
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
