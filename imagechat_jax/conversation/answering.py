"""Whether an English message answers the question that was put to a person, and with what."""

import re
from collections.abc import Sequence

from imagechat_jax.conversation.profile import topic_key

_ORDINALS = {"first": 0, "1st": 0, "second": 1, "2nd": 1, "third": 2, "3rd": 2, "fourth": 3}
_NUMBERED = re.compile(r"(?:the |number |option |choice |no\.? ?|#)?(\w{1,6})[.)]?(?: one)?")
_HEDGES = re.compile(
    r"(?:(?:oh+|u+m+|h+m+|well|ok(?:ay)?|yes|yeah|so|honestly|probably|definitely|maybe|mostly"
    r"|just|for me|i (?:think|guess|suppose|noticed?|pick|choose)|(?:i'?d|i would|i'?ll) "
    r"(?:say|pick|choose|go with)|(?:it'?s|it is|it has to be|has to be|got to be|gotta be)"
    r"(?= (?:an?|the|that|those) ))\b[ ,.!]*)*"
)
_LIKING = re.compile(r"i (?:really )?(?:like|love|prefer) ")
_REST = re.compile(
    r"[,.!;:(]| - | (?:because|since|please|for sure|of course|obviously|i (?:think|guess)"
    r"|stands? out|(?:catches|caught) my eye)\b"
)
# A phrase with one of these is a sentence of its own, small talk, a request or a refusal.
_NO_ANSWER = re.compile(
    r"\b(?:i|im|ive|me|my|we|our|you|your|he|she|they|it|its|is|are|was|were|am|has|have|had|do"
    r"|does|did|can|could|will|would|got|gotta|went|lost|won|died|dead|passed|\w+n't|dont"
    r"|cant|what|whats|who|why|how|where|when|which|today|yesterday|tomorrow|tonight|ago|feeling"
    r"|last (?:night|week|month|year)|no|nope|nah|not|none|nothing|neither|never|dunno|idk|skip"
    r"|whatever|everything|anything|both|all|thanks?|sorry|hi|hello|hey|bye|goodbye|lol|haha\w*"
    r"|wow|tell|describe|say|ask|stop|help|let|lets|please|sure)\b"
    r"|^(?:good|nice|cool|great|bad|hard|tough|interesting|beautiful|lovely|go on|wait|pass)"
    r"(?: (?:one|question|photo|picture|morning|evening|night|day|news))?$"
)


def offered(text: str, choices: Sequence[str]) -> str:
    """Returns the choice that a text names, in its words or by its place, or ""."""
    if named := [choice for choice in choices if topic_key(choice) == topic_key(text)]:
        return named[0]
    if not (choices and (numbered := _NUMBERED.fullmatch(text.strip().casefold()))):
        return ""
    places = _ORDINALS | {"last": len(choices) - 1} | {str(n + 1): n for n in range(len(choices))}
    place = places.get(numbered[1], len(choices))
    return choices[place] if place < len(choices) else ""


def answer_in(message: str, choices: Sequence[str]) -> str:
    """Returns a choice, or the person's own short phrase. Questions and news give ""."""
    if choice := offered(message, choices):
        return choice
    text = " ".join(message.lower().replace("\u2019", "'").split())
    text = _HEDGES.sub("", text, count=1)
    likes = _LIKING.match(text)
    phrase = _REST.split(text[likes.end() if likes else 0 :], maxsplit=1)[0].strip()
    if "?" in phrase:
        return ""
    if choice := offered(re.sub("^(?:that|those|this|these) ", "", phrase), choices):
        return choice
    if likes and not re.match("(?:the|that|those|this|these) ", phrase):
        return ""  # "I love old cars" is not about this photo.
    is_short = len(phrase.split()) <= 8 and len(phrase) <= 80
    has_words = any(map(str.isalpha if choices else str.isalnum, phrase))
    return phrase if is_short and has_words and not _NO_ANSWER.search(phrase) else ""


def is_question(message: str) -> bool:
    """People often leave out the question mark."""
    opening = r"(?:wh(?:at|o|ere|en|y|ich)s?|how|is|are|was|were|do|does|did|can|could)\b"
    return "?" in message or bool(re.match(opening, message.strip(), re.IGNORECASE))
