"""The official accuracy of the VQA challenge."""

import re
from collections.abc import Sequence

from imagechat_jax.metrics.ngrams import check_references

_MARKS = ';/[]"{}()=+\\_-><@`,?!'
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten"
_NUMBERS = {"none": "0"} | {word: str(value) for value, word in enumerate(_NUMBER_WORDS.split())}
# The official list leaves out those that could be another word (it's, she'd, we'll), and its
# entries for "I" never match lower-case text.
_CONTRACTIONS = """
ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't
haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am mightn't mightn't've
might've mustn't must've needn't not've o'clock oughtn't 'ow's'at shan't she'd've should've
shouldn't shouldn't've somebody'd somebody'd've somebody'll somebody's someone'd someone'd've
someone'll someone's something'd something'd've something'll that's there'd there'd've there're
there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're
what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're
why's won't would've wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're
you've
"""
_SPELLINGS = _NUMBERS | {
    word[:index] + word[index + 1 :]: word
    for word in _CONTRACTIONS.split()
    for index, letter in enumerate(word)
    if letter == "'"
}


def normalise(answer: str) -> str:
    """The form in which answers are compared. It is not for display: "none" becomes "0"."""
    answer = _trim(answer)
    has_thousands = re.search(r"\d,\d", answer)
    replacements = {
        ord(mark): "" if has_thousands or f"{mark} " in answer or f" {mark}" in answer else " "
        for mark in _MARKS
        if mark in answer
    }
    words = re.sub(r"\.(?!\d)", "", answer.translate(replacements)).lower().split()
    return " ".join(_SPELLINGS.get(word, word) for word in words if word not in ("a", "an", "the"))


def accuracy(answer: str, human_answers: Sequence[str]) -> float:
    """From 0 to 1. Of ten people, 1, 2, 3 and 4 who agree give 0.3, 0.6, 0.9 and 1.

    Pass answers as written, since normalising twice can change them. As in the official script,
    nothing is normalised when several people all wrote the same: "Yes" then misses "yes". With
    one human answer, the score is an exact match after normalisation.
    """
    check_references(human_answers)
    if len(human_answers) == 1:
        return float(normalise(answer) == normalise(human_answers[0]))
    form = _trim if len(set(map(_trim, human_answers))) == 1 else normalise
    guess = form(answer)
    agrees = [form(human) == guess for human in human_answers]
    # Each person is left out in turn, and three of the rest make full marks.
    return sum(min(3, sum(agrees) - own) for own in agrees) / (3 * len(agrees))


def _trim(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()
