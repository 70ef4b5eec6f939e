"""Settings for decoding. Both classes are hashable, so they can be static arguments of jit."""

import dataclasses
import math
import numbers

from imagechat_jax.errors import UserError

METHODS = ("beam", "greedy", "sample")


@dataclasses.dataclass(frozen=True)
class Options:
    """How to search. The method, width and blocking default to the Image-Chat paper's.

    Attributes:
      method: "beam", "greedy" or "sample".
      width: Beams, or samples for each row. Greedy search sets it to 1.
      max_length: The most steps to take. The end token takes one, so replies are shorter.
      min_length: The end token is banned until a reply has this many tokens.
      block_ngram: No n-gram of this size appears twice in a reply. 0 is off.
      block_context_ngram: No n-gram of this size is copied from the context. 0 is off.
      length_penalty: A reply of n tokens ranks by log-probability / ((n + 3) / 6) ** this.
      top_k: Sample among this many likeliest tokens. 0 is off.
      top_p: Sample among the likeliest tokens that hold this share of what `top_k` leaves.
      temperature: Divides the logits, under every method.
    """

    method: str = "beam"
    width: int = 2
    max_length: int = 32
    min_length: int = 1
    block_ngram: int = 3
    block_context_ngram: int = 0
    length_penalty: float = 0.65
    top_k: int = 0
    top_p: float = 1.0
    temperature: float = 1.0

    def __post_init__(self) -> None:
        self._require("method", self.method in METHODS, f"one of {', '.join(METHODS)}")
        for name in ("width", "max_length"):
            self._require_count(name, least=1)
        for name in ("min_length", "block_ngram", "block_context_ngram", "top_k"):
            self._require_count(name, least=0)
        for name in ("length_penalty", "top_p", "temperature"):
            value = getattr(self, name)
            self._require(
                name, isinstance(value, numbers.Real) and math.isfinite(value), "a finite number"
            )
        self._require(
            "min_length", self.min_length < self.max_length, f"below max_length ({self.max_length})"
        )
        self._require("top_p", 0 < self.top_p <= 1, "above 0 and at most 1 (1 turns it off)")
        self._require("temperature", self.temperature > 0, "above 0")
        if self.method == "greedy":
            object.__setattr__(self, "width", 1)

    def _require_count(self, name: str, least: int) -> None:
        value = getattr(self, name)
        valid = isinstance(value, numbers.Integral) and int(value) >= least
        self._require(name, valid, f"a whole number, {least} or more")

    def _require(self, name: str, valid: bool, remedy: str) -> None:
        if not valid:
            raise UserError(f"Decoding option {name} is {getattr(self, name)!r}. Make it {remedy}.")


@dataclasses.dataclass(frozen=True)
class Tokens:
    """The special ids. Only those in `banned` are never emitted: list `start` and `pad` there."""

    start: int
    end: int
    pad: int
    banned: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "banned", tuple(self.banned))
        if min(self.start, self.end, self.pad, *self.banned) < 0:
            raise UserError(f"Token ids cannot be negative: {self}.")
        if self.end in self.banned:
            raise UserError(f"The end token ({self.end}) is banned, so no reply could finish.")
