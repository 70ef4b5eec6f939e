"""Beam search, greedy search and sampling as one traceable loop over a step callback.

Axes: B rows, W beams or samples of a row, V vocabulary, T `max_length`, S context tokens.
"""

from imagechat_jax.decoding.hypotheses import NO_HYPOTHESIS, Hypotheses
from imagechat_jax.decoding.loop import decode
from imagechat_jax.decoding.options import Options, Tokens

__all__ = ["NO_HYPOTHESIS", "Hypotheses", "Options", "Tokens", "decode"]
