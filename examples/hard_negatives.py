"""The retrieval model with another loss: a softmax over each batch's hardest negatives.

imagechat train --config=examples/hard_negatives.py:smoke --workdir=runs/hard
"""

import jax
import jax.numpy as jnp

import imagechat_jax


@imagechat_jax.register("task", "hard_negatives")
class HardNegatives(imagechat_jax.lookup("task", "retrieval")):
    def loss(self, variables, batch, key):
        (contexts, replies), updated = self.apply_in_training(variables, key, batch)
        scores, ids, mask = contexts @ replies.T, batch["reply_id"], batch["mask"]
        negatives = jnp.where(mask & (ids[:, None] != ids), scores, -1e30)
        hardest, _ = jax.lax.top_k(negatives, min(self.config.negatives, len(ids)))
        losses = jax.nn.softplus(jax.nn.logsumexp(hardest, axis=1) - scores.diagonal())
        return imagechat_jax.LossOutput(imagechat_jax.nn.masked_mean(losses, mask), {}, updated)


def get_config(variant="small"):
    config = imagechat_jax.load_config(f"retrieval:{variant}").unlock()
    config.update(task="hard_negatives", negatives=16)
    return config
