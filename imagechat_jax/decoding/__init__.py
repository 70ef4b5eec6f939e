"""Beam search, greedy search and sampling as one traceable loop over a step callback.

Example:
  def step(cache, last, position):  # A bigram model, whose `table` [V, V] holds logits.
      return table[last], cache

  tokens = decoding.Tokens(start=1, end=2, pad=0, banned=(0, 1))
  found = jax.jit(lambda: decoding.decode(step, (), 1, decoding.Options(width=4), tokens))()
  best = found.tokens[0, 0, : found.lengths[0, 0]]
"""

from imagechat_jax.decoding.hypotheses import NO_HYPOTHESIS, Hypotheses
from imagechat_jax.decoding.loop import Shared, State, begin, decode, finish, is_running, resume
from imagechat_jax.decoding.options import Options, Tokens

BEAMS_AT_ONCE = 128  # Rows times beams that suit one batch.

__all__ = [
    "NO_HYPOTHESIS",
    "Hypotheses",
    "Options",
    "Shared",
    "State",
    "Tokens",
    "begin",
    "decode",
    "finish",
    "is_running",
    "resume",
]
