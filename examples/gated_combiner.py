"""A combiner that learns how much of the photo, history and style to let through.

imagechat train --config=examples/gated_combiner.py:smoke --workdir=runs/gated
"""

from flax import linen as nn

import imagechat_jax


@imagechat_jax.register("combiner", "gated")
class Gated(nn.Module):
    @nn.compact
    def __call__(self, vectors, present):  # [B, inputs, D] and [B, inputs] -> [B, D]
        vectors = vectors * present[..., None]
        gates = nn.sigmoid(nn.Dense(vectors.shape[1])(vectors.reshape(len(vectors), -1)))
        return (gates[..., None] * vectors).sum(axis=1)


def get_config(variant="small"):
    config = imagechat_jax.load_config(f"retrieval:{variant}")
    config.model.combiner = "gated"
    return config
