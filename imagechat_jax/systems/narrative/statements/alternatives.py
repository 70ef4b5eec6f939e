"""Either/or questions: the statement keeps the alternative that the answer picks."""

from imagechat_jax.errors import StatementError
from imagechat_jax.systems.narrative.statements import nouns, subjects, verbs
from imagechat_jax.systems.narrative.statements import vocabulary as vocab
from imagechat_jax.systems.narrative.statements.lexicon import Tag, entry, tag, tag_at
from imagechat_jax.systems.narrative.statements.tokens import Words


def offers_choice(words: Words) -> bool:
    """False where "or" only widens a yes/no question, as in "any cats or dogs"."""
    if "or" not in words[1:-1]:
        return False
    index = words.index("or")
    widened = {"any", "anyone", "anything", "ever", "either"} & set(words[:index])
    return not widened and words[index + 1] not in ("more", "so", "something")


def convert(words: Words, answer: Words) -> Words:
    if words[1] == "or":
        raise StatementError("its alternatives are unclear")
    index = words.index("or")
    if tag_at(words, index + 1) == Tag.AUXILIARY:
        return _whole_clause([w for w in words[:index] if w != ","], words[index + 1 :], answer)
    clause = subjects.parse(words[0], words[1:])
    if "or" in clause.predicate:
        return clause.having(_choose(clause.predicate, answer)).words()
    return verbs.Clause(_choose(clause.subject, answer), words[0], clause.predicate).words()


def _stems(words: Words) -> set[str]:
    lowered = (word.lower() for word in words if word not in ("a", "an", "the"))
    return {entry(word).verb or entry(word).noun or word for word in lowered}


def _whole_clause(first: Words, second: Words, answer: Words) -> Words:
    left, right = (len(_stems(answer) & _stems(words)) for words in (first, second))
    if left == right:
        raise StatementError("the answer picks neither alternative")
    clause = subjects.parse(first[0], first[1:])
    if right > left:
        other = subjects.parse(second[0], second[1:])
        same = other.subject[0] in vocab.PERSONAL_PRONOUNS
        clause = verbs.Clause(clause.subject if same else other.subject, second[0], other.predicate)
    return clause.words()


def _span(words: Words, middle: int) -> tuple[int, int]:
    """Where the first alternative starts and the last one ends. They mirror each other."""
    first = verbs.skip_adverbs(words, middle + 1)
    kind = Tag.DETERMINER if tag(words[first]) == Tag.POSSESSIVE else tag(words[first])
    last = max(middle - 1 - (words[middle - 1] == ","), 0)
    if kind == Tag.PREPOSITION and tag(words[last]) in (Tag.PREPOSITION, Tag.ADVERB):
        compound = words[first + 2 : first + 3] == ["of"]  # "Behind or in front of the horse".
        return last, first + (3 if compound else 1)
    mirror = next((index for index in range(last, -1, -1) if tag(words[index]) == kind), None)
    if kind == Tag.PREPOSITION or (kind == Tag.DETERMINER and mirror is not None):
        return mirror or 0, _last_alternative_end(words, middle + 1)
    if (kind == Tag.GERUND and tag_at(words, last - 1) != Tag.DETERMINER) or (
        kind == Tag.GERUND and mirror != last and tag_at(words, first + 1) != Tag.NOUN
    ):
        return mirror or 0, len(words)
    start, end = last, max(nouns.phrase_end(words, middle + 1), middle + 2)
    if tag(words[last]) == Tag.NOUN and kind in (Tag.NOUN, Tag.DETERMINER):
        while tag_at(words, start - 1) in (Tag.NOUN, Tag.ADJECTIVE) and words[start - 1] != "more":
            start -= 1
    elif tag(words[last]) == tag(words[end - 1]) == Tag.NOUN and mirror == last - 1 >= 0:
        start = last - 1
    elif end > middle + 2 and tag(words[end - 1]) == Tag.NOUN:
        end -= 1  # The noun is shared: "a busy or quiet street".
    if words[max(start - 2, 0) : start] == ["black", "and"]:
        start -= 2
    return start - (words[start - 1 : start + 1] == ["the", "same"]), end


def _choose(words: Words, answer: Words) -> Words:
    middle = words.index("or")
    if middle in (0, len(words) - 1):
        raise StatementError("its alternatives are unclear")
    start, end = _span(words, middle)
    while start > 1 and words[start - 1] == ",":
        start -= 3 if tag_at(words, start - 3) == tag(words[start]) == Tag.DETERMINER else 2
    options: list[Words] = [[]]
    for word in words[start:end]:
        if word in ("or", ","):
            options.append([])
        else:
            options[-1].append(word)
    options = [option for option in options if option]
    before, after = words[:start], words[end:]
    if answer in (["both"], ["neither"]):
        link = "and" if answer == ["both"] else "nor"
        return [*before, *answer, *(link if w == "or" else w for w in words[start:end]), *after]
    matching = [option for option in options if _stems(answer) <= _stems(option)]
    if matching:
        chosen = min(matching, key=len)
        if before[-1:] == ["more"] and len(options) == 2 and tag(chosen[-1]) == Tag.NOUN:
            chosen = [*chosen, "than", *options[options[0] == chosen]]
        return [*before, *chosen, *after]
    answer = [word for word in answer if word not in before + after] or answer
    if options and tag(options[0][0]) == Tag.PREPOSITION and len(options[0]) > 1:
        answer = answer if tag(answer[0]) == Tag.PREPOSITION else [options[0][0], *answer]
    bare = tag_at(before, len(before) - 1) == Tag.DETERMINER or tag_at(after, 0) == Tag.NOUN
    return [*before, *(answer if bare else nouns.with_articles(answer)), *after]


def _last_alternative_end(words: Words, start: int) -> int:
    """The end of "in front of him" or "a cup of tea"."""
    while tag_at(words, start) in (Tag.PREPOSITION, Tag.ADVERB):
        start += 1
    end = nouns.phrase_end(words, start)
    return _last_alternative_end(words, end) if words[end : end + 1] == ["of"] else end
