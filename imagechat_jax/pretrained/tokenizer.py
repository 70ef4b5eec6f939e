"""A `tokenizer.json`, through either interface of the tokenizers library.

Version 1 changed the interface, and transformers still requires the one before it.
"""

from collections.abc import Sequence
from typing import Any

import tokenizers


class Tokenizer:
    """Never pads or truncates, whatever the file asks for.

    Args:
      description: The text of a `tokenizer.json`.
      plain: Add no special tokens, and take their names in a text for ordinary text.
    """

    def __init__(self, description: str, plain: bool = False):
        inner: Any = tokenizers.Tokenizer.from_str(description)
        self._options: dict[str, Any] = {"add_special_tokens": not plain}
        if hasattr(inner, "compile"):
            inner = inner.compile()
            self._options.update(encode_special_tokens=plain, padding=None, truncation=None)
            added = inner.added_tokens
        else:
            inner.no_padding()
            inner.no_truncation()
            inner.encode_special_tokens = plain
            added = inner.get_added_tokens_decoder()
        self._inner = inner
        self.special = {token.content: number for number, token in added.items() if token.special}
        self.size: int = inner.get_vocab_size()

    def encode(self, text: str) -> list[int]:
        return self._inner.encode(_valid(text), **self._options).ids

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        encodings = self._inner.encode_batch(list(map(_valid, texts)), **self._options)
        return [encoding.ids for encoding in encodings]

    def decode(self, ids: Sequence[int]) -> str:
        return self._inner.decode(list(map(int, ids)))


def _valid(text: str) -> str:
    """The library refuses lone surrogates, which a mistyped command line can hold."""
    return text.encode(errors="replace").decode()
