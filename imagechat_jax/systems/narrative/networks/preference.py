"""Predicting a person's answer about one photo from their choice about another."""

import einops
import jax
import jax.numpy as jnp
from flax import linen as nn

from imagechat_jax.nn.layers import Batch, Dropout
from imagechat_jax.systems.narrative.networks import encoders


class ChoiceModel(nn.Module):
    """A row is one user: their earlier choices (`source_*`) and Q questions to predict.

    Each is encoded once, and all pairs are formed from the vectors.
    """

    words: int
    answers: int
    width: int
    dropout: float
    text: encoders.TextSizes
    photo: encoders.PhotoSettings
    use_question: bool

    @nn.compact
    def __call__(self, batch: Batch) -> tuple[jax.Array, jax.Array]:
        """Returns logits [B, Q, A] for any user, and what each choice adds: [B, choices, Q, A]."""
        photos, questions = (
            jnp.concatenate([batch[f"source_{name}"], batch[name]], axis=1)
            for name in ("photo", "question")
        )
        answer, fused = batch["source_answer"], self._situations(photos, questions, batch["mask"])
        source, target = jnp.split(fused, [answer.shape[1]], 1)
        chosen = nn.Embed(self.answers, self.width)(jnp.maximum(answer, 0))
        choice_vector = source * jnp.tanh(chosen) * (answer >= 0)[..., None]
        anyone = nn.Dense(self.answers, kernel_init=nn.initializers.zeros)(target)
        pairs = choice_vector[:, :, None] * target[:, None]
        return anyone, nn.Dense(self.answers, use_bias=False)(pairs)

    def _situations(self, photos: jax.Array, questions: jax.Array, mask: jax.Array) -> jax.Array:
        """Multiplies photo and question vectors. Both start near 1, as tastes vary little."""
        count = photos.shape[1]
        photos, questions = (einops.rearrange(x, "b k c -> (b k) c") for x in (photos, questions))
        seen = encoders.PhotoInput(self.photo)(photos, jnp.repeat(mask, count))
        fused = 1 + jnp.tanh(nn.Dense(self.width)(seen) * 0.05)
        if self.use_question:
            read = encoders.QuestionEncoder(self.words, self.text)(questions)
            fused *= 1 + jnp.tanh(nn.Dense(self.width)(read))
        return einops.rearrange(Dropout(self.dropout)(fused), "(b k) d -> b k d", k=count)
