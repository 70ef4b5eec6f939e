"""Tense and agreement, and the clause that a question turns back into."""

import dataclasses

from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, inflections, tag, tag_at
from imagechat_jax.systems.narrative.statements.tokens import Words

_PLURAL_OF = {"is": "are", "was": "were", "has": "have", "does": "do"}
_SINGULAR_OF = {plural: singular for singular, plural in _PLURAL_OF.items()}


def conjugate(verb: str, auxiliary: str) -> str:
    """The verb in the tense and person of "do", "does" or "did"."""
    form = {"does": "VBZ", "did": "VBD"}.get(auxiliary)
    if form is None or "VB" not in entry(verb).forms:
        return verb
    regular = verb + ("s" if form == "VBZ" else "ed")
    return inflections(verb.lower(), "VERB").get(form, (regular,))[0]


def gerund(verb: str) -> str:
    return inflections(verb.lower(), "VERB").get("VBG", (verb + "ing",))[0]


def agree(verb: str, plural: bool) -> str:
    """The finite verb for a singular or plural subject."""
    if verb in vocab.AUXILIARIES:
        return (_PLURAL_OF if plural else _SINGULAR_OF).get(verb, verb)
    found = entry(verb)
    if plural:
        return found.verb if "VBZ" in found.forms else verb
    return verb if "VBD" in found.forms else conjugate(verb, "does")


def expects_plural(auxiliary: str) -> bool | None:
    return False if auxiliary in _PLURAL_OF else True if auxiliary in _SINGULAR_OF else None


def skip_adverbs(words: Words, start: int = 0) -> int:
    """The index of the first word that is neither an adverb nor a floating "all"."""
    while start < len(words) - 1 and (
        tag(words[start]) == Tag.ADVERB
        or words[start] in ("all", "both", "each")
        or (words[start] in ("most", "more") and tag_at(words, start + 1) == Tag.ADVERB)
    ):
        start += 1
    return start


@dataclasses.dataclass(frozen=True)
class Clause:
    subject: Words
    auxiliary: str
    predicate: Words

    def having(self, predicate: Words) -> "Clause":
        return dataclasses.replace(self, predicate=predicate)

    def words(self) -> Words:
        """Statement order. A "do" that only made the question gives its tense to the verb."""
        auxiliary, predicate = self.auxiliary, list(self.predicate)
        if self.subject == ["i"]:
            auxiliary = {"are": "am", "were": "was"}.get(auxiliary, auxiliary)
        if auxiliary not in vocab.DO or predicate[:1] == ["not"] or not predicate:
            return [*self.subject, auxiliary, *predicate]
        first = skip_adverbs(predicate)
        for index, word in enumerate(predicate):
            has_object = index > first and tag_at(predicate, index + 1) == Tag.DETERMINER
            joined = (index == first + 2 or has_object) and predicate[index - 1] in ("and", "or")
            joined = joined and "to" not in predicate[:index]
            if index == first or joined:
                predicate[index] = conjugate(word, auxiliary)
        return [*self.subject, *predicate]
