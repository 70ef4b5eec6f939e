"""Plain questions that suit a thing, for when the model's own is of no use."""

from imagechat_jax.systems.vlm.thing_names import GROUP_OF

WHERE, COLOUR = "Where is the {}?", "What color is the {}?"
OF_THE_SETTING = ("What kind of place is this?", "What is in the background?")

_DOING, _ON, _IN = "What is the {} doing?", "What is on the {}?", "What is in the {}?"
_MADE_OF = "What is the {} made of?"
_BY_GROUP = {
    "person": ("What is the {} wearing?", _DOING),
    "animal": (_DOING, WHERE),
    "furniture": (WHERE, _MADE_OF),
    "building": (_MADE_OF, WHERE),
}
_BY_NAME = {
    **dict.fromkeys(("table", "desk", "shelf", "bed", "plate", "tray", "pizza"), (_ON, WHERE)),
    **dict.fromkeys(("cup", "bowl", "wine glass", "vase", "pot", "basket"), (_IN, WHERE)),
}
_PLAIN_TO_SEE = ("person", "food", "plant", "landscape")
_ONE_COLOUR = ("zebra", "giraffe", "elephant", "mirror", "wine glass", "glasses", "window")


def about(name: str) -> tuple[str, ...]:
    """Returns questions with {} for the thing, the most telling first."""
    return _BY_NAME.get(name) or _BY_GROUP.get(GROUP_OF.get(name, ""), (WHERE,))


def has_telling_colour(name: str) -> bool:
    """A green tree is no news. Words that a person chose may hold a colour already."""
    return GROUP_OF.get(name, "person") not in _PLAIN_TO_SEE and name not in _ONE_COLOUR
