"""Beam search, greedy search and sampling as one traceable loop over a step callback.

Axes: B rows, W beams or samples of a row, V vocabulary, T `max_length`, S context tokens.
"""

from imagechat_jax.decoding.hypotheses import NO_HYPOTHESIS, Hypotheses
from imagechat_jax.decoding.loop import Shared, State, begin, decode, finish, is_running, resume
from imagechat_jax.decoding.options import Options, SpecialTokens

BEAMS_AT_ONCE = 128  # Rows times beams that suit one batch.

__all__ = [
    "BEAMS_AT_ONCE",
    "NO_HYPOTHESIS",
    "Hypotheses",
    "Options",
    "Shared",
    "SpecialTokens",
    "State",
    "begin",
    "decode",
    "finish",
    "is_running",
    "resume",
]
