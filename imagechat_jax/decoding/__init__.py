"""Beam search, greedy search and sampling as one traceable loop over a step callback.

Axes: B rows, W beams or samples of a row, V vocabulary, T `max_length`, S context tokens.
"""

from imagechat_jax.decoding.hypotheses import NO_HYPOTHESIS, Hypotheses
from imagechat_jax.decoding.loop import Shared, State, begin, decode, finish, is_running, resume
from imagechat_jax.decoding.options import Options, Tokens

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
