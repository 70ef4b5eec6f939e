"""Word-level tokens: text to ids, and ids back to ordinary text."""

import collections
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

PAD, START, END, UNKNOWN, NEWLINE = range(5)
SPECIALS = ("__null__", "__start__", "__end__", "__unk__", "\n")
# ParlAI's generator may end its input with one of these. No text splits into them.
PHOTO_MARKS = ("<no photo>", "<a photo>")

_PATTERNS = {
    "parlai": re.compile(r"\w+|[^\w\s]|\n"),
    # Keeps contractions, decimals and ellipses whole.
    "words": re.compile(r"\d+(?:[.,:]\d+)+|\w+(?:'\w+)*|\.\.\.|[^\w\s]"),
}
_SENTENCE_ENDS = (".", "!", "?")


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """`prefix` > 0 cuts words to that many letters, a crude stemmer for any language."""

    pattern: str = "words"
    lowercase: bool = True
    prefix: int = 0

    def pieces(self, text: str) -> list[str]:
        """Returns the tokens as they are written."""
        if self.pattern == "words":
            text = unicodedata.normalize("NFC", text).replace("’", "'")
        return _PATTERNS[self.pattern].findall(text)

    def fold(self, piece: str) -> str:
        return (piece.lower() if self.lowercase else piece)[: self.prefix or None]

    def __call__(self, text: str) -> list[str]:
        return [self.fold(piece) for piece in self.pieces(text)]


@dataclasses.dataclass(frozen=True, eq=False)
class Vocabulary:
    """`words` are in id order, each spelled as it usually is in mid-sentence."""

    tokenizer: Tokenizer
    words: tuple[str, ...]
    counts: tuple[int, ...]

    @classmethod
    def build(
        cls,
        tokenizer: Tokenizer,
        texts: Iterable[str],
        min_count: int = 1,
        always: Iterable[str] = (),
    ) -> "Vocabulary":
        """Keeps the words seen `min_count` times, and those of the `always` texts."""
        written: collections.Counter[tuple[str, bool]] = collections.Counter()
        for text in texts:
            pieces = tokenizer.pieces(text)
            opens = (before in _SENTENCE_ENDS for before in (".", *pieces))
            written.update(zip(pieces, opens, strict=False))
        counts: collections.Counter[str] = collections.Counter()
        spellings: dict[str, str] = {}
        for (piece, is_opening), count in written.most_common():
            counts[tokenizer.fold(piece)] += count
            if not is_opening and not (len(piece) > 3 and piece.isupper()):
                spellings.setdefault(tokenizer.fold(piece), piece)
        kept = {word for word, count in counts.items() if count >= min_count}
        kept.update(word for text in always for word in tokenizer(text))
        ordered = sorted(kept - set(SPECIALS), key=lambda word: (-counts[word], word))
        if tokenizer.prefix or not tokenizer.lowercase:
            spellings = {}
        return cls(
            tokenizer,
            (*SPECIALS, *(spellings.get(word, word) for word in ordered)),
            (*[0] * len(SPECIALS), *(counts[word] for word in ordered)),
        )

    @classmethod
    def of_size(cls, size: int) -> "Vocabulary":
        """Returns made-up words, "0" among them, for compiling without data."""
        return cls(Tokenizer(), (*SPECIALS, *map(str, range(size - len(SPECIALS)))), (1,) * size)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Vocabulary":
        tokenizer = Tokenizer(**stored["tokenizer"])
        return cls(tokenizer, tuple(stored["words"]), tuple(stored["counts"]))

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __len__(self) -> int:
        return len(self.words)

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        """Maps tokens to ids. Text that spells a marker such as `__end__` is no marker."""
        fold = self.tokenizer.fold
        return {fold(word): n for n, word in enumerate(self.words) if n >= NEWLINE}

    @property
    def photo_marks(self) -> np.ndarray | None:
        """The ids that say "no photo" and "a photo", in a vocabulary that has them."""
        if PHOTO_MARKS[0] not in self.ids:
            return None
        return np.array([self.ids[mark] for mark in PHOTO_MARKS], np.int32)

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """Returns this vocabulary with the other's new words at its end."""
        new = [n for word, n in other.ids.items() if word not in self.ids]
        return Vocabulary(
            self.tokenizer,
            (*self.words, *(other.words[n] for n in new)),
            (*self.counts, *(other.counts[n] for n in new)),
        )

    def encode(self, texts: Sequence[str], length: int) -> np.ndarray:
        """Returns int32 ids [len(texts), length], cut or padded at the end."""
        ids = np.full((len(texts), length), PAD, np.int32)
        for row, text in zip(ids, texts, strict=True):
            tokens = self.tokenizer(text)[:length]
            row[: len(tokens)] = [self.ids.get(token, UNKNOWN) for token in tokens]
        return ids

    def decode(self, ids: Iterable[int]) -> str:
        """Returns ordinary text, without markers."""
        words = (self.words[n] for n in ids if n > NEWLINE)
        return detokenize([word for word in words if word not in PHOTO_MARKS])


def detokenize(tokens: Sequence[str]) -> str:
    """Joins tokens with the usual spacing, and capitalises sentences and "I"."""
    text = " ".join(tokens)
    text = re.sub(r"(?<=\w) ?(['’]) (?=(?:s|t|m|d|re|ve|ll)\b)", r"\1", text, flags=re.IGNORECASE)
    text = re.sub(r'" ([^"]*?) "', r'"\1"', text)
    text = re.sub(r"(?<=\w) ([-/]) (?=\w)", r"\1", text)
    text = re.sub(r"(?<=\d) ([.:](?= \d)|,(?= \d{3}\b)) ", r"\1", text)
    text = re.sub(r" ([.,!?;:%)\]])", r"\1", text)
    text = re.sub(r"([(\[$#]) ", r"\1", text)
    text = re.sub(r"\bi\b(?!\.\w)", "I", text)
    return re.sub(r"(?:^|(?<!\.)[.!?] )\"?\w", lambda opening: opening[0].upper(), text)
