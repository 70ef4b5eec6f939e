"""Visual question answering: the product of a question's vector and a photo's."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from imagechat_jax.nn.layers import Batch, Dropout
from imagechat_jax.systems.narrative.networks import encoders

_LABEL_RANK = 64


class Answerer(nn.Module):
    """Returns calibrated logits [B, A].

    The batch has `question` ids, `named` (the answer that each word spells, or -1), `photo`, and
    perhaps `sentence`, a pretrained vector of the question.
    """

    words: int
    answers: int
    width: int
    dropout: float
    text: encoders.TextSizes
    photo: encoders.PhotoSettings
    use_photo: bool
    shortcuts: bool  # The question also acts alone, and can favour or rule out its own words.
    zero_shot: bool
    unlisted: bool  # A last logit stands for all answers that have no label.

    @nn.compact
    def __call__(self, batch: Batch) -> jax.Array:
        photo, named = batch["photo"] * self.use_photo, batch["named"]
        marks = None
        if self.zero_shot:
            scores, labels = encoders.ZeroShot(self.answers, name="zero_shot")(photo, batch["mask"])
            # Each question word gets its zero-shot score, which decides many yes/no questions.
            marks = jnp.take_along_axis(scores, jnp.maximum(named, 0), axis=1) * (named >= 0)
            marks = 0.3 * marks[..., None]
        read = encoders.QuestionEncoder(self.words, self.text)(batch["question"], marks)
        if "sentence" in batch:
            read = jnp.concatenate([read, 10 * batch["sentence"]], axis=-1)
        question = jnp.tanh(nn.Dense(self.width)(Dropout(self.dropout / 2)(read)))
        seen = encoders.PhotoInput(self.photo)(photo, batch["mask"])
        seen = jnp.tanh(nn.Dense(self.width)(seen * (0.25 if self.photo.standardise else 1)))
        fused = Dropout(self.dropout)(question * (seen + 0.5 if self.shortcuts else seen))
        logits = nn.Dense(self.answers)(fused)
        if self.shortcuts:
            is_named = (named[..., None] == jnp.arange(self.answers)).any(axis=1)
            logits += nn.Dense(1)(question) * is_named
        if self.zero_shot:
            logits += nn.softplus(nn.Dense(1)(question)) * scores
            logits += nn.Dense(_LABEL_RANK)(fused) @ nn.Dense(_LABEL_RANK)(4 * labels).T
        if self.unlisted:
            logits = jnp.concatenate([logits, nn.Dense(1, name="unlisted")(fused)], axis=1)
        return logits / self.variable("calibration", "temperature", jnp.ones, (1,)).value
