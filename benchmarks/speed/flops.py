"""The multiplications and additions that a piece of work needs, in its matrix products alone.

Padding counts for nothing, so both sides are credited with the same work.
"""

import numpy as np

_WITH_GRADIENTS = 3


def retrieval_step(model, histories, replies, photo_width):
    """`histories` and `replies` are each text's count of tokens."""
    text = sum(_encoder(model.encoder, lengths) for lengths in (histories, replies))
    inputs = 2 * model.encoder.width + photo_width + (model.photo_layers - 1) * model.width
    heads = 2 * len(replies) * model.width * (inputs + len(replies))
    return _WITH_GRADIENTS * (text + heads)


def generative_step(model, words, sources, targets):
    decoder = _decoder(model, words, sources, targets)
    return _WITH_GRADIENTS * (_encoder(model.encoder, sources) + decoder)


def beam_search(model, words, sources, width, steps):
    targets = np.full(len(sources), steps)
    return _encoder(model.encoder, sources) + _decoder(model, words, sources, targets, width)


def _encoder(sizes, lengths):
    per_token = 4 * sizes.width**2 + 2 * sizes.width * sizes.feed_forward
    return 2.0 * sizes.layers * (per_token * lengths + 2 * sizes.width * lengths**2).sum()


def _decoder(model, words, sources, targets, beams=1):
    width = model.encoder.width
    per_token = 6 * width**2 + 2 * width * model.encoder.feed_forward
    layer = targets * (per_token + width * (targets + 2 * sources))
    each = beams * (model.decoder_layers * layer + targets * width * words)
    return 2.0 * (each + model.decoder_layers * 2 * width**2 * sources).sum()
