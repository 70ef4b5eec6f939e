"""Plain questions that suit a thing, for when the model's own is of no use."""

from imagechat_jax.systems.vlm.thing_names import GROUP_OF

WHERE, COLOUR = "Where is the {}?", "What color is the {}?"
SCENE, BACKGROUND = "What does this photo show?", "What is in the background?"
PLACE, ELSE = "What kind of place is this?", "What else is there?"
_WEARING = "What are they wearing?"
# A word or two would not do for these. The model is asked for a sentence, and given its start.
AT_LENGTH = {
    SCENE: ("Write a long caption for this photo.", ""),
    BACKGROUND: ("Describe the background in one short sentence.", "In the background we see"),
    _WEARING: ("Describe what they wear in one short sentence.", "They wear"),
}

_DOING, _ON, _IN = "What is the {} doing?", "What is on the {}?", "What is in the {}?"
_MADE_OF = "What is the {} made of?"
_BY_GROUP = {
    "person": (_WEARING,),
    "animal": (_DOING, WHERE),
    "furniture": (WHERE,),
    "building": (_MADE_OF, WHERE),
}
_BY_NAME = {
    **dict.fromkeys(("table", "desk", "shelf", "bed", "plate", "tray", "pizza"), (_ON, WHERE)),
    **dict.fromkeys(("cup", "bowl", "wine glass", "vase", "pot", "basket"), (_IN, WHERE)),
}
_DULL_COLOUR = ("person", "food", "plant", "landscape")
_ONE_COLOUR = ("zebra", "giraffe", "elephant", "mirror", "wine glass", "glasses", "window")


def about(name: str) -> tuple[str, ...]:
    """Returns questions with {} for the thing, the most telling first."""
    return _BY_NAME.get(name) or _BY_GROUP.get(GROUP_OF.get(name, ""), (WHERE,))


def has_telling_colour(name: str) -> bool:
    """A green tree is no news. Words that a person chose may hold a colour already."""
    return GROUP_OF.get(name, "person") not in _DULL_COLOUR and name not in _ONE_COLOUR
