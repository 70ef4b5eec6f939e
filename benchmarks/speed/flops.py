"""The multiplications and additions that a piece of work needs, in its matrix products alone.

Padding counts for nothing, so it lowers the share of the matrix-product rate.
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


def lora_step(sizes, lora, tokens, targets):
    """Frozen kernels need no gradient, and the backward pass stops below the adapted layers.

    Attention's own products and the adapters are left out.
    """
    heads = sizes.num_attention_heads + sizes.num_key_value_heads
    layer = sizes.hidden_size * (2 * heads * sizes.head_dim + 3 * sizes.intermediate_size)
    passes = sizes.num_hidden_layers + min(lora.top_layers or np.inf, sizes.num_hidden_layers)
    return 2.0 * (passes * layer * tokens + 2 * sizes.hidden_size * sizes.vocab_size * targets)


def _encoder(sizes, lengths):
    per_token = 4 * sizes.width**2 + 2 * sizes.width * sizes.feed_forward
    return 2.0 * sizes.layers * (per_token * lengths + 2 * sizes.width * lengths**2).sum()


def _decoder(model, words, sources, targets):
    width = model.encoder.width
    per_token = 6 * width**2 + 2 * width * model.encoder.feed_forward
    layer = targets * (per_token + width * (targets + 2 * sources))
    each = model.decoder_layers * layer + targets * width * words
    return 2.0 * (each + model.decoder_layers * 2 * width**2 * sources).sum()
