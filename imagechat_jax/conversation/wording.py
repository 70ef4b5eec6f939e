"""How a style, an opener, a story and a brief answer are asked for in chat-completions messages.

Any model can follow these words. Our own server reads them back, so a model gives the same
output through its endpoint as it does directly.
"""

import re
from collections.abc import Sequence

OPEN, OPEN_WITHOUT_PHOTO = "Make a short remark about this photo.", "Make a short remark."
NARRATE = "Tell the story of this photo in a few sentences."

_STYLE, _BRIEFLY = "Reply in this style: ", "\nGive a very brief answer."


def for_style(style: str) -> str:
    return f"{_STYLE}{style}."


def style_of(system_message: str) -> str:
    """Undoes `for_style`. Any other message is itself the style."""
    match = re.fullmatch(rf"{_STYLE}(.*)\.", system_message, re.DOTALL)
    return match[1] if match else system_message


def for_history(history: Sequence[str], has_photo: bool) -> list[str]:
    """Returns turns that begin and end with the user's."""
    request = OPEN if has_photo else OPEN_WITHOUT_PHOTO
    return list(history) if len(history) % 2 else [request, *history]


def history_of(turns: Sequence[str]) -> list[str]:
    """Undoes `for_history`."""
    return list(turns[1:] if turns and turns[0] in (OPEN, OPEN_WITHOUT_PHOTO) else turns)


def for_question(question: str) -> str:
    return question + _BRIEFLY


def question_of(text: str) -> str | None:
    """Undoes `for_question`, or returns None if the text asks for no brief answer."""
    return text.removesuffix(_BRIEFLY) if text.endswith(_BRIEFLY) else None
