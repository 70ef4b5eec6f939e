"""Learning what a person likes from what they say of themselves, by English patterns.

A wrong interest steers every later story, so a message in doubt teaches nothing.
"""

import re
from collections.abc import Iterator

from imagechat_jax.conversation.profile import Profile, topic_key
from imagechat_jax.text import distress, safety

_VERY = (
    r"(?:(?:really|just|do|still|also|actually|absolutely|totally|always|mostly|so|very|quite"
    r"|oddly|super|kind of|kinda|honestly|truly|much|that|too) )*"
)
_I_AM = r"(?:i'?m|i am|i'?ve (?:always )?been|i have (?:always )?been)"
_KEEN = (
    r"(?:into|obsessed with|fascinated by|interested in|passionate about|keen on|fond of"
    r"|(?:mad|crazy|nuts) (?:about|for)|an? (?:big |huge )?(?:fan|lover) of)"
)
_FAVOURITE = r"my (?:absolute |all[- ]time )?fav(?:ou?rite|e)?s?"
_LIKES = (
    rf"(?:i|we both) {_VERY}(?:love|adore|like|enjoy|collect|restore) (.+)",
    r"(?:i'?ve|i have) always (?:loved|liked|adored|enjoyed) (.+)",
    rf"{_I_AM} {_VERY}(?:{_KEEN}|learning to) (.+)",
    rf"{_I_AM} (?:more of |a bit of |such )?an? (?:big |huge )?(.+) (?:fan|nut|lover|enthusiast)",
    rf"(?:i|we both) {_VERY}(?:play|ride|bake|paint|coach) (?!(?:with|in|on|to|at|for)\b)(.+)",
    rf"(.+) (?:is|are) {_VERY}{_FAVOURITE}(?: (?:animal|food|sport|hobby|thing|flower|bird)s?)?",
    rf"{_FAVOURITE}(?: (?:animal|food|sport|hobby|thing|flower|bird)s?)? (?:is|are) (.+)",
    r"(?:big|huge) fan of (.+)",
)
_DISLIKES = (
    rf"i {_VERY}(?:don'?t|do not|no longer) {_VERY}(?:like|love|enjoy|collect|care for) (.+)",
    rf"i {_VERY}(?:hate|dislike|detest|can'?t stand|cannot stand) (.+)",
    r"(?:i'?ve|i have) (?:gone off|never liked|lost interest in) (.+)",
    rf"(?:{_I_AM} )?{_VERY}(?:not|no longer) {_VERY}{_KEEN} (.+)",
    rf"{_I_AM} {_VERY}(?:sick|tired|bored) (?:of|with) (.+)",
)
_SENTENCE = re.compile(r"[^.!?;\n]+[.!?;]*")
_CLAUSE_END = re.compile(r"(?:,| -| and| so|,? but) (?=(?:i|im|we|it|they|my|not)\b)|:")
_FILLERS = re.compile(
    r"(?:(?:oh+|ye[sa]h?|yep|no|nah|ok(?:ay)?|well|haha\w*|lol|and|but|so|btw|honestly|actually"
    r"|sure|wow|by the way)\b[ ,]*)*"
)
_TOPIC_END = re.compile(
    r"[(]|,? (?:because|but|though|so much|very much|a lot|too|actually|now|any ?more|any longer"
    r"|these days|at all|either|myself|more than|better than|the most|most|best|every|twice|once"
    r"|all (?:the time|day)|on (?:\w+days|weekends)|this year|with my|for my|like (?:this|that)"
    r"|like (?:these|those)|that way|when|whenever|since|to myself|lol|haha)\b"
)
# These point at the photo, the talk or a person, and name nothing that lasts.
_NO_TOPIC = re.compile(
    r"^(?:the (?!(?:mountains|ocean|outdoors|countryside|seaside)$)|to (?:know|think|hear|ask)\b"
    r"|(?:both|every|all|one|some|any|no|not|a (?:lot|bit|little)|being|to be|people|life)\b)"
    r"|\b(?:it|its|this|that|these|those|them|they|him|his|he|her|hers|she|their|you|your|u|ur|i|me"
    r"|my|myself|we|us|our|how|what|why|where|who|which|if|here|there|is|are|was|were|nothing"
    r"|everything|anything)\b"
)
# A profile is a file that lasts and gets shared. Its owner may still add these by hand.
_PRIVATE = re.compile(
    r"\b(?:god|jesus|allah|bible|quran|torah|pray\w*|church|mosque|synagogue|religio\w+|islam\w*"
    r"|christian\w*|muslims?|jew(?:s|ish)?|judaism|hindu\w*|buddhis\w+|catholic\w*|atheis\w+"
    r"|politic\w*|democrats?|republicans?|liberals?|conservatives?|labour|tories|trump|biden"
    r"|socialis\w+|communis\w+|nazi\w*|gay|lesbians?|queer|trans|bisexual|sex\w*|porn\w*|kink\w*"
    r"|bdsm|naked|nudes?|men|women|boys?|girls?|guys|ladies|child(?:ren)?|kids?|teen\w*|blondes?"
    r"|people|drugs?|weed|cannabis|cocaine|heroin|meth|pills|meds|medication|therapy|rehab|chemo\w*"
    r"|drunk|getting high|gambling|starving|cutting|hurting|killing|dying|death|suicide|pain)\b"
)


def learn(profile: Profile, message: str) -> Profile:
    """Returns the profile with what the message says that its writer likes, or no longer does."""
    if is_troubled(message):
        return profile
    for is_liked, topic in stated(message):
        if is_liked:
            profile = profile.add(topic)
            continue
        for known in profile.topics:  # Tiring of cars is tiring of old cars too.
            if f" {topic_key(known)}".endswith(f" {topic_key(topic)}"):
                profile = profile.forget(known)
    return profile


def stated(message: str) -> Iterator[tuple[bool, str]]:
    """Yields each topic that the writer takes a side on, after whether they like it."""
    text = re.sub(r'["\u201c][^"\u201c\u201d]*["\u201d]', " it ", message)  # Others' words.
    for sentence in _SENTENCE.findall(text.lower().replace("\u2019", "'")):
        if len(sentence) > 300:
            continue
        *clauses, last = _CLAUSE_END.split(" ".join(sentence.split()))
        for clause in (*clauses, *([] if "?" in last else [last])):
            clause = _FILLERS.sub("", clause.rstrip(".!;"), count=1)
            yield from ((False, topic) for topic in _topics(clause, _DISLIKES))
            yield from (
                (True, topic) for topic in _topics(clause, _LIKES) if not _is_private(topic)
            )


def _topics(clause: str, patterns: tuple[str, ...]) -> list[str]:
    if not (found := next(filter(None, (re.fullmatch(p, clause) for p in patterns)), None)):
        return []
    phrase = _TOPIC_END.split(f" {found[1]}", maxsplit=1)[0].strip()
    parts = re.split(r",? (?:and|or) |, ", phrase)
    # "Cats and dogs" are two topics, and "black and white photos" one.
    is_list = all(re.search(r"(?:s|ing)$", part) for part in parts)
    topics = (re.sub(r"\W+$", "", part) for part in (parts if is_list else phrase.split(",")[:1]))
    fit = (topic for topic in topics if not _NO_TOPIC.search(topic) and len(topic.split()) <= 7)
    return [re.sub(r"^(?:an? (?:good )?|to )", "", topic) for topic in fit if topic]


def is_troubled(message: str) -> bool:
    """Wider than the safety policy's test, since a false alarm here only leaves a profile alone."""
    mentions_a_loss = re.search(r"\b(?:died|passed away|funeral)\b", message.lower())
    return bool(mentions_a_loss) or distress.is_distress(message) or distress.is_danger(message)


def _is_private(topic: str) -> bool:
    return bool(_PRIVATE.search(topic)) or not safety.allows_answer("What is this?", topic)
