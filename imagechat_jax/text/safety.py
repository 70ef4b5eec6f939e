"""The one safety policy, for everything that a model says or is asked.

No text may be offensive. Questions and answers about a photo may also not guess at a person's
sensitive traits.
"""

import functools

from imagechat_jax.errors import RefusalError
from imagechat_jax.text.offensive import is_offensive
from imagechat_jax.text.sensitive import is_sensitive


def allows_reply(text: str) -> bool:
    return not is_offensive(text)


@functools.lru_cache(maxsize=4096)
def allows_answer(question: str, answer: str = "") -> bool:
    return not is_sensitive(question, answer) and allows_reply(f"{question} {answer}")


def check_question(question: str) -> None:
    if is_sensitive(question):
        raise RefusalError(
            "The model does not guess about a person's body, age, gender, origin, religion, "
            "health or sexuality. Ask about something else."
        )
