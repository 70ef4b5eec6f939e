"""A KV cache that holds a tree of tokens.

Each slot holds one token's keys and values, and has a parent: the slot of the token before it.
A token reads only its ancestors. So one cache serves a conversation's turns, a search's beams,
guidance's second prompt and several questions about one photo. What they have in common is read
once, and nothing moves when beams change places.
"""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from imagechat_jax.pretrained import llama
from imagechat_jax.pretrained.smolvlm_inputs import Encoded

ROOT = -1  # The parent of a first token.

Tree = dict[tuple[int, Hashable], int]  # From a parent and a token to the token's slot.


@dataclasses.dataclass
class KVCache:
    """What the model read and wrote in the last call that was given this object.

    A call reuses whatever its prompts begin with, and drops the rest. So any prompt may go with
    any cache of the same engine, and only the speed differs. `copy.copy` makes a cheap branch.

    Attributes:
      tokens_read: How many prompt tokens the last call had to read.
    """

    arrays: llama.KeysValues | None = dataclasses.field(default=None, repr=False)
    tree: Mapping[tuple[int, Hashable], int] = dataclasses.field(default_factory=dict, repr=False)
    tokens_read: int = 0


class Unread(NamedTuple):
    """A prompt's token that the cache lacks."""

    token: int
    vector: np.ndarray | None  # A photo token's.
    position: int
    path: list[int]  # The slots of its prompt.


class Layout(NamedTuple):
    """Where some prompts go in a new cache: first the slots that are kept, then the unread."""

    kept: list[int]  # Slots of the old cache.
    unread: list[Unread]
    paths: list[list[int]]  # Each prompt's slots.
    tree: Tree

    @property
    def size(self) -> int:
        return len(self.tree)


def pack(cache: KVCache, prompts: Sequence[Encoded]) -> Layout:
    """Places all but each prompt's last token, which is read when its logits are wanted."""
    texts = [_tokens(prompt)[:-1] for prompt in prompts]
    tree: Tree = {}
    kept = []
    for text in texts:
        old = new = ROOT
        for key, _, _ in text:
            if (old, key) not in cache.tree:
                break
            old = cache.tree[old, key]
            if (new, key) not in tree:
                tree[new, key] = len(tree)
                kept.append(old)
            new = tree[new, key]

    unread, paths = [], []
    for text in texts:
        path: list[int] = []
        for position, (key, token, vector) in enumerate(text):
            edge = (path[-1] if path else ROOT, key)
            if edge not in tree:
                tree[edge] = len(tree)
                unread.append(Unread(token, vector, position, path))
            path.append(tree[edge])
        paths.append(path)
    return Layout(kept, unread, paths, tree)


def chunk(unread: Sequence[Unread], length: int, slot: int, capacity: int, width: int) -> tuple:
    """Returns the decoder's ids, positions, mask and inserts for tokens that go from `slot` on."""
    ids, positions = np.zeros((2, 1, length), np.int32)
    reads = np.zeros((1, length, capacity), bool)
    is_photo, vectors = np.zeros((1, length), bool), np.zeros((1, length, width), np.float32)
    for n, (token, vector, position, path) in enumerate(unread):
        ids[0, n], positions[0, n] = token, position
        reads[0, n, path[: position + 1]] = True
        if vector is not None:
            is_photo[0, n], vectors[0, n] = True, vector
    past, new = reads & (np.arange(capacity) < slot), reads[..., slot : slot + length]
    return ids, positions, np.concatenate([past, new], axis=-1), (is_photo, vectors)


def grow(tree: Tree, slots: range, parents: np.ndarray, tokens: np.ndarray) -> Tree:
    """Returns the tree with the slots that a search wrote. Of equal branches, the first stays."""
    tree = dict(tree)
    same: dict[int, int] = {}
    for slot in slots:
        parent = int(parents[slot])
        same[slot] = tree.setdefault((same.get(parent, parent), int(tokens[slot])), slot)
    return tree


def _tokens(prompt: Encoded) -> list[tuple[Hashable, int, np.ndarray | None]]:
    """Each token's key in the tree, id and vector. A photo's tokens are known by their content."""
    vectors = (vector for photo in prompt.photos for vector in photo.tokens)
    return [
        ((vector := next(vectors)).tobytes(), token, vector) if is_photo else (token, token, None)
        for token, is_photo in zip(prompt.ids.tolist(), prompt.is_photo, strict=True)
    ]
