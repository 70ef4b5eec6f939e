"""Flax layers and losses. They take typed fields and know nothing of configs or of the mesh.

Example:
  encoder = nn.Stack(nn.Sizes(width=64, layers=2, heads=4, feed_forward=256))
  loss, accuracy = nn.in_batch_loss(contexts, replies, batch["reply_id"], batch["mask"])
"""

from imagechat_jax.nn.layers import Dense, Dropout
from imagechat_jax.nn.losses import in_batch_loss, masked_mean, token_losses
from imagechat_jax.nn.transformer import Attention, Sizes, Stack

__all__ = [
    "Attention",
    "Dense",
    "Dropout",
    "Sizes",
    "Stack",
    "in_batch_loss",
    "masked_mean",
    "token_losses",
]
