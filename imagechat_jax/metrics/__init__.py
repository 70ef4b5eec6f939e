"""Scores, as percentages. They take plain texts and NumPy arrays.

Example:
  metrics.reply_scores(["a red bus"], [["the bus is red"]])["f1"]
  metrics.recall_summary(metrics.ranks(true_scores, distractor_scores), groups=None)["r@1"]
"""

from imagechat_jax.metrics.captions import summary as caption_scores
from imagechat_jax.metrics.intervals import mean_interval
from imagechat_jax.metrics.ranking import ranks, recall_summary
from imagechat_jax.metrics.records import Record
from imagechat_jax.metrics.replies import summary as reply_scores
from imagechat_jax.metrics.vqa import accuracy as vqa_accuracy

__all__ = [
    "Record",
    "caption_scores",
    "mean_interval",
    "ranks",
    "recall_summary",
    "reply_scores",
    "vqa_accuracy",
]
