"""Brings the many ways of asking into two: an auxiliary first, or a wh-phrase first."""

import dataclasses
import re

from imagechat_jax.systems.narrative.statements import nouns, tokens
from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.systems.narrative.statements.tokens import Words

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
        (r"\b(have|has|of|on|in|with|to|by|from|for|at|\w+ing) it['’]s\b", r"\1 its"),
        (r"^why (?=(?:kind|type) of)", "what "),
        (r"\b(on|to) (left|right)\b(?! (?:of|now))", r"\1 the \2"),
        (r" in (picture|photo|image|background|foreground)\W*$", r" in the \1"),
        (r"\b(kind|type|sort)s? if\b", r"\1 of"),
        (
            r"^(wh\w+|how)\b(.*?) (?:do|would) you (?:think|suppose|guess|believe) (?!of|about)",
            r"\1\2 ",
        ),
    )
]
_TAG_QUESTION = re.compile(
    rf", (?:right|correct|(?:{'|'.join(sorted(vocab.AUXILIARIES))})(?: not)? "
    r"(?:it|he|she|they|there)(?: not)?)$"
)
_REQUESTS = (["guess"], ["name"], ["identify"], ["tell"], ["know"])
_ASKS_ANSWERER = vocab.word_set("do did would will have are were")
_OPINIONS = vocab.word_set("see think like prefer want rather")


@dataclasses.dataclass(frozen=True)
class ParsedQuestion:
    lead: Words  # An opening phrase that the statement keeps: "besides the boats,".
    words: Words

    @property
    def is_polar(self) -> bool:
        return tag_at(self.words, 0) == Tag.AUXILIARY


def read(text: str) -> ParsedQuestion:
    sentences = tokens.sentences(" ".join(text.split()))
    text = next((sentence for sentence in sentences if sentence.endswith("?")), sentences[-1])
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
        words = invert(words) or _completed(words)
    return ParsedQuestion(lead, words)


def _question_start(words: Words) -> int:
    def opens(index: int) -> bool:
        fronted = tag_at(words, index) == Tag.PREPOSITION and tag_at(words, index + 1) == Tag.WH
        return fronted or tag_at(words, index) in _OPENERS

    if opens(0) and not (words[0] == "when" and tag_at(words, 1) != Tag.AUXILIARY):
        return 0
    for index, word in enumerate(words):
        if word == "," and opens(index + 1):
            return index + 1
    if tag_at(words, 0) not in (Tag.PREPOSITION, Tag.SUBORDINATOR, Tag.PARTICIPLE, Tag.WH):
        return 0
    for index, word in enumerate(words[1:], 1):
        if word in ("what", "which", "how", "who"):
            return index
        if tag(word) == Tag.WH and tag_at(words, index + 1) == Tag.AUXILIARY:
            return index
    auxiliaries = (index for index, word in enumerate(words) if tag(word) == Tag.AUXILIARY)
    return next(auxiliaries, 0) if words[0] in ("in", "on", "at") and words[-1] != "what" else 0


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


def _completed(words: Words) -> Words:
    """Supplies the start of a question that has no verb, as in "fork or spoon?"."""
    if "or" in words:
        return ["is", "it", *words]
    if words[0].startswith("any"):
        return ["are" if nouns.is_plural(words) else "is", "there", *words]
    if "of" in words[1:3] and tag(words[0]) in nouns.NOMINAL:
        return ["what", "is", "the", *words]
    return words


def embedded(words: Words) -> Words | None:
    """The real question in "can you name the bird?" or "do you know where this is?"."""
    if words[1:2] != ["you"] or words[2:3] not in _REQUESTS:
        return None
    rest = words[4:] if words[3:4] == ["me"] else words[3:]
    return rest if tag_at(rest, 0) == Tag.WH else ["what", "is", *rest]


def from_answerer(words: Words) -> Words:
    """Turns the "you" of "would you eat this" into "I". That of "can you park here" is anybody."""
    if "you" not in words[1:]:
        return words
    index = words.index("you", 1)
    personal = index == 1 or _OPINIONS & set(words[index + 1 : index + 3])
    if not personal or words[index - 1] not in _ASKS_ANSWERER or "need" in words or embedded(words):
        return words
    result = [{"your": "my", "yours": "mine", "yourself": "myself"}.get(w, w) for w in words]
    for place in range(index, len(words)):
        if words[place] == "you":
            governed = tag(words[place - 1]) in (Tag.PREPOSITION, *nouns.VERBAL)
            result[place] = "me" if governed and words[place - 1] != "think" else "i"
        elif result[place - 1] == "i":
            result[place] = {"are": "am", "were": "was"}.get(words[place], result[place])
    return result
