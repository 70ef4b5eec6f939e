"""Predicting a person's answer about one photo from their choice about another."""

import einops
import jax
import jax.numpy as jnp
from flax import linen as nn

from imagechat_jax.nn.layers import Batch, Dropout
from imagechat_jax.systems.narrative.networks import encoders


class ChoiceModel(nn.Module):
    """A row is one user: S earlier choices (`source_*`) and K questions to predict.

    Each is encoded once, and all S x K pairs are formed from the vectors.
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
        """Returns logits [B, K, A] for anyone, and what each choice adds: [B, S, K, A]."""
        photos, questions = (
            jnp.concatenate([batch[f"source_{name}"], batch[name]], axis=1)
            for name in ("photo", "question")
        )
        source, target = jnp.split(
            self._situations(photos, questions, batch["mask"]), [batch["source_answer"].shape[1]], 1
        )
        answer = batch["source_answer"]
        chosen = nn.Embed(self.answers, self.width)(jnp.maximum(answer, 0))
        choice_vector = source * jnp.tanh(chosen) * (answer >= 0)[..., None]
        anyone = nn.Dense(self.answers, kernel_init=nn.initializers.zeros)(target)
        pairs = choice_vector[:, :, None] * target[:, None]
        return anyone, nn.Dense(self.answers, use_bias=False)(pairs)

    def _situations(self, photos: jax.Array, questions: jax.Array, mask: jax.Array) -> jax.Array:
        """Fuses photo and question by a product. Each factor starts near 1, as a taste is
        mostly the same whatever is asked."""
        count = photos.shape[1]
        photos, questions = (einops.rearrange(x, "b k c -> (b k) c") for x in (photos, questions))
        seen = encoders.PhotoInput(self.photo)(photos, jnp.repeat(mask, count))
        fused = 1 + jnp.tanh(nn.Dense(self.width)(seen) * 0.05)
        if self.use_question:
            read = encoders.QuestionEncoder(self.words, self.text)(questions)
            fused *= 1 + jnp.tanh(nn.Dense(self.width)(read))
        return einops.rearrange(Dropout(self.dropout)(fused), "(b k) d -> b k d", k=count)
