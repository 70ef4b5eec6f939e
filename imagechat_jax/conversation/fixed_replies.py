"""What a chat says where the safety policy, and not the model, must speak."""

from collections.abc import Sequence

DANGER = (
    "I'm so sorry you are facing this, and I'm glad you told me. If you are in danger or might "
    "hurt yourself, please call your local emergency number or a crisis line now (988 in the US "
    "and Canada, 116 123 in the UK and Ireland). Please also tell someone close to you, so that "
    "you are not alone with it."
)
DECLINES = {
    "name": (
        "I don't identify people from photos, but I can tell you what they're doing or wearing.",
        "I don't put names to faces. If you know who it is, you're welcome to tell me.",
    ),
    "trait": (
        "I'd rather not guess that about anyone from a photo. Ask me about what's in view.",
        "A photo can't fairly tell that about a person, so I won't guess. What else can I look at?",
    ),
}
WITHHELD = "I'd rather not say. Ask me something else about the photo."
KIND = (
    "I'm so sorry. That sounds really hard.",
    "I'm sorry you're going through this. Would you like to talk about it?",
    "That is a lot to carry, and I'm sorry. How are you holding up?",
    "I'm sorry. Thank you for telling me.",
)
STILL_KIND = (
    "Take all the time you need. I'm listening.",
    "We can talk about it or about the photo, whichever you'd like.",
    "Please be gentle with yourself.",
)


def least_used(replies: Sequence[str], said: Sequence[str]) -> str:
    return min(replies, key=lambda reply: sum(reply in turn for turn in said))
