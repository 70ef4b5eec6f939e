"""A sentence's content words."""

import re

_STOP = """a about above across after against all along also an and another any anyone anything
    are around as at be because been behind being below beside between both but by can could did do
    does doing down during each for from front had has have having he her here hers him his how i
    if in inside into is it its just like many may me might more most much my near next no not of
    off on one onto or other others our out over s several she should side so some someone something
    t than that the their them there these they this those through to together top two three four
    under up us very was we were what when where which while who whose why will with would yes you
    your appear appears image kind look looking looks photo photograph pic picture pictured scene
    see seen show shown showing shows sort stands taken type view visible
    color colors colour colours made sport weather time season activity place background"""
_STOP_WORDS = frozenset(_STOP.split())
# Either word alone would name something else.
_WORD = re.compile(r"hot dogs?|teddy bears?|living room|[^\W\d_]+")
_PRONOUNS = {"he": "man", "his": "man", "she": "woman", "her": "woman", "they": "people"}


def topic_words(text: str) -> list[str]:
    """Returns the words that are no stop words, in lower case and in order."""
    return [word for word in _WORD.findall(text.lower()) if word not in _STOP_WORDS]


def presumed_words(text: str) -> list[str]:
    """Like `topic_words`, with "he", "she" and "they" read as "man", "woman" and "people"."""
    meant = (_PRONOUNS.get(word, word) for word in _WORD.findall(text.lower()))
    return [word for word in meant if word not in _STOP_WORDS]
