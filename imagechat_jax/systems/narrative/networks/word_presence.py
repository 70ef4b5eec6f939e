"""Which words people would use about a photo: a logistic regression for each."""

import jax
from flax import linen as nn

from imagechat_jax.nn.layers import Batch
from imagechat_jax.systems.narrative.networks.encoders import PhotoInput, PhotoSettings, ZeroShot


class WordClassifier(nn.Module):
    words: int
    width: int  # The rank of the weights.
    photo: PhotoSettings
    zero_shot: bool

    @nn.compact
    def __call__(self, batch: Batch) -> jax.Array:
        x = PhotoInput(self.photo)(batch["photo"], batch["mask"])
        x = nn.Dense(self.width, use_bias=False)(0.25 * x)
        logits = nn.Dense(self.words, kernel_init=nn.initializers.zeros, name="output")(x)
        if self.zero_shot:
            scores, _ = ZeroShot(self.words, name="zero_shot")(batch["photo"], batch["mask"])
            logits += self.param("trust", nn.initializers.constant(0.7), (1,)) * scores
        return logits
