"""A ParlAI `.dict` file as a vocabulary, with the embedding row of each of its words."""

import dataclasses
from pathlib import Path

import numpy as np

from imagechat_jax.errors import UserError
from imagechat_jax.parlai.options import OptFile
from imagechat_jax.text.vocabulary import PHOTO_MARKS, SPECIALS, Tokenizer, Vocabulary

_ROLES = ("null", "start", "end", "unk")  # ParlAI gives them ids 0 to 3, as we do.
_ZOO_PAD, _ZOO_UNKNOWN = "<PAD>", "<UNK>"
_IMAGE_TOKENS = ("__no_image__", "__image__")


@dataclasses.dataclass(frozen=True)
class Dictionary:
    vocabulary: Vocabulary
    rows: np.ndarray  # For each of our ids, its row in ParlAI's embeddings.


def read(path: Path, options: OptFile, embedding_rows: int, is_generator: bool) -> Dictionary:
    specials = [options.get(f"dict_{role}token", f"__{role}__") for role in _ROLES]
    counts = _read_counts(path, specials)
    has_marks = is_generator and options.get("include_image_token", True)
    # The agent adds these as it loads, so the file may lack them.
    counts |= {token: 1 for token in _IMAGE_TOKENS[::-1] if has_marks and token not in counts}
    words = list(counts)
    # With --pretrained, ParlAI drops its own specials and every id falls by four.
    is_shifted = not is_generator and embedding_rows == len(words) - len(_ROLES)
    if is_shifted and {_ZOO_PAD, _ZOO_UNKNOWN} <= counts.keys():
        words, specials = words[len(_ROLES) :], [*[_ZOO_PAD] * 3, _ZOO_UNKNOWN]
    is_padded = options.get("fp16", False) or options.get("force_fp16_tokens", False)
    padding = -len(words) % 8 if is_generator and is_padded else 0
    if embedding_rows not in (len(words), len(words) + padding):
        raise UserError(
            f"{path} has {len(words):,} words, but the checkpoint has vectors for "
            f"{embedding_rows:,}. Give it the .dict that it was trained with."
        )

    ids = {word: n for n, word in enumerate(words)}
    # A retrieval dictionary has no newline, so ParlAI joins turns with the unknown word.
    rows = [ids[word] for word in specials] + [ids.get("\n", ids[specials[-1]])]
    lowercase = options.get("dict_lower", False)
    # A lower-casing ParlAI never reaches a word with capitals, whereas our look-up would.
    kept = [
        word
        for word in words
        if word not in (*specials, "\n", *PHOTO_MARKS) and not (lowercase and word != word.lower())
    ]
    spellings = dict(zip(_IMAGE_TOKENS, PHOTO_MARKS, strict=True)) if has_marks else {}
    vocabulary = Vocabulary(
        Tokenizer("parlai", lowercase),
        (*SPECIALS, *(spellings.get(word, word) for word in kept)),
        (*[0] * len(SPECIALS), *(counts[word] for word in kept)),
    )
    return Dictionary(vocabulary, np.array(rows + [ids[word] for word in kept]))


def _read_counts(path: Path, specials: list[str]) -> dict[str, int]:
    """Returns the words in the order of ParlAI's ids."""
    if not path.is_file():
        raise UserError(f"{path} is missing. Keep the .opt and .dict beside the checkpoint.")
    counts = dict.fromkeys(specials, 0)
    folded = {word.upper(): word for word in SPECIALS} if specials[0].islower() else {}
    with path.open(encoding="utf-8-sig", errors="ignore") as file:
        for number, line in enumerate(file, 1):
            word, count, *_ = *line.rstrip("\n").split("\t"), "0"
            word = word.replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\r")
            try:
                counts[folded.get(word, word)] = max(int(count), 0)
            except ValueError:
                raise UserError(
                    f"{path}, line {number}: expected a word, a tab, a count."
                ) from None
    return counts
