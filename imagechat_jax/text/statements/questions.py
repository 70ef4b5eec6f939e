"""Brings the many ways of asking into two: an auxiliary first, or a wh-phrase first."""

import dataclasses
import re

from imagechat_jax.text.statements import nouns, tokens
from imagechat_jax.text.statements import vocabulary as vocab
from imagechat_jax.text.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.text.statements.tokens import Words

_OPENERS = (Tag.AUXILIARY, Tag.WH)
_REWORDINGS = [
    (re.compile(pattern, re.IGNORECASE), wording)
    for pattern, wording in (
        (r"^(?:(?:and|but|so|well|ok|okay|hey|please)\b,? )+", ""),
        (r"^(?:about|approximately|roughly|exactly|around) (?=how|what)", ""),
        (r"^(?:(?:can|could) you )?(?:tell me|guess) (?=wh|how)", ""),
        (r"^(?:name|identify) (?=the|an? |one |th[ie])", "what is "),
        (r"^how come\b", "why"),
        (r"^how man (?=\w)", "how many "),
        (r"^what (?:number|amount) of\b", "how many"),
        (r"^(is|are) their (?=an? |any |\w+ (?:on|in) )", r"\1 there "),
        (r",? or not\W*$|, please\W*$", ""),
        (r"(?<= )#(?= )", "number"),
        (r"\b(kind|type|sort)s? if\b", r"\1 of"),
        (
            r"^(wh\w+|how)\b(.*?) (?:do|would) you (?:think|suppose|guess|believe)(?: that)? (?!of|about)",
            r"\1\2 ",
        ),
    )
]
_TAG_QUESTION = re.compile(
    rf", (?:right|correct|(?:{'|'.join(sorted(vocab.AUXILIARIES))})(?: not)? "
    r"(?:it|he|she|they|there)(?: not)?)$"
)


@dataclasses.dataclass(frozen=True)
class Question:
    lead: Words  # An opening phrase that the statement keeps: "besides the boats,".
    words: Words

    @property
    def is_polar(self) -> bool:
        return tag_at(self.words, 0) == Tag.AUXILIARY


def read(text: str) -> Question:
    text = " ".join(text.split())
    for pattern, wording in _REWORDINGS:
        text = pattern.sub(wording, text)
    words = tokens.split(text)
    if found := _TAG_QUESTION.search(" ".join(words).replace(" ,", ",")):
        words = words[: -len(found[0].split())]
    if words and words[0].istitle() and entry(words[0].lower()).common:
        words[0] = words[0].lower()
    start = _question_start(words)
    lead, words = words[:start], words[start:]
    if tag_at(words, 0) == Tag.PREPOSITION and tag_at(words, 1) == Tag.WH:
        words = [*words[1:], words[0]]
    if words and tag(words[0]) not in _OPENERS and not any(tag(w) == Tag.WH for w in words):
        words = invert(words) or words
    return Question(lead, words)


def _question_start(words: Words) -> int:
    def opens(index: int) -> bool:
        fronted = tag_at(words, index) == Tag.PREPOSITION and tag_at(words, index + 1) == Tag.WH
        return fronted or tag_at(words, index) in _OPENERS

    if opens(0) and not (words[0] == "when" and tag_at(words, 1) != Tag.AUXILIARY):
        return 0
    for index, word in enumerate(words):
        if word == "," and opens(index + 1):
            return index + 1
    if tag_at(words, 0) == Tag.PREPOSITION:
        return next((index for index in range(len(words)) if opens(index)), 0)
    return 0


def invert(words: Words) -> Words | None:
    """Puts a clause in question order: "the dog barks" becomes "does the dog bark"."""
    for index, word in enumerate(words[1:], 1):
        if tag(word) == Tag.AUXILIARY and tag(words[index - 1]) != Tag.DETERMINER:
            if word in vocab.HAVE and tag_at(words, index + 1) != Tag.PARTICIPLE:
                support = {"has": "does", "have": "do", "had": "did"}[word]
                return [support, *words[:index], "have", *words[index + 1 :]]
            return [word, *words[:index], *words[index + 1 :]]
        if tag(word) == Tag.AUXILIARY and words[index - 1] in vocab.DEMONSTRATIVES:
            return [word, *words[:index], *words[index + 1 :]]
    for index, word in enumerate(words[1:], 1):
        found = entry(word)
        if found.tag in nouns.VERBAL and tag(words[index - 1]) in (Tag.NOUN, Tag.PRONOUN):
            for form, support in (("VBZ", "does"), ("VB", "do"), ("VBD", "did")):
                if form in found.forms:
                    return [support, *words[:index], found.verb, *words[index + 1 :]]
    return None
