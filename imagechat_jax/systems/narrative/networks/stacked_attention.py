"""Stacked attention (Yang et al.): a phrase attends to a feature map in two hops."""

import einops
import jax
import jax.numpy as jnp
from flax import linen as nn

from imagechat_jax.nn.layers import Batch, Dropout
from imagechat_jax.systems.narrative.networks.encoders import QuestionEncoder, TextSizes

HOPS = 2

_SMALL = nn.initializers.normal(0.05)


class StackedAttention(nn.Module):
    words: int
    answers: int
    width: int
    attention_width: int
    dropout: float
    text: TextSizes
    dot_product: bool  # Adds the product of query and cell to the score. It learns far sooner.

    @nn.compact
    def __call__(self, batch: Batch) -> tuple[jax.Array, jax.Array]:
        """Returns the answers' logits [B, A] and the last hop's log weights [B, cells]."""
        cells = einops.rearrange(batch["map"].astype(jnp.float32), "b y x c -> b (y x) c")
        cells = jnp.tanh(nn.Dense(self.width)(cells))
        query = nn.Dense(self.width)(QuestionEncoder(self.words, self.text)(batch["question"]))
        for hop in range(HOPS):
            asked = nn.Dense(self.attention_width)(query)[:, None]
            hidden = jnp.tanh(nn.Dense(self.attention_width, use_bias=False)(cells) + asked)
            scores = (hidden * self.param(f"score_{hop}", _SMALL, hidden.shape[-1:])).sum(axis=-1)
            if self.dot_product:
                scores += (cells * nn.Dense(self.width)(query)[:, None]).sum(-1) * self.width**-0.5
            log_weights = nn.log_softmax(scores)
            query += (jnp.exp(log_weights)[..., None] * cells).sum(axis=1)
        return nn.Dense(self.answers)(Dropout(self.dropout)(query)), log_weights
