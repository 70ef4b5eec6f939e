"""What the model is told, in training and in use. Tuned models rely on these exact words.

A styled reply to the history ["What a sky!", "Is it raining?"] is asked for like this:

    User:<photo>Make a short remark about this photo.
    Assistant: What a sky!
    User: Is it raining?
    Reply in this style: Witty.

The photo comes first and the style last, so a KV cache outlives a turn and a change of style.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from imagechat_jax.pretrained.smolvlm_inputs import ChatTokenizer, Encoded, EncodedPhoto, Message
from imagechat_jax.text import styles

_STYLES = styles.Styles(styles.STANDARD)
_OPEN, _OPEN_WITHOUT_PHOTO = "Make a short remark about this photo.", "Make a short remark."


def reply(photo: EncodedPhoto | None, style: str, history: Sequence[str]) -> list[Message]:
    """Asks for the turn after `history`. Any words may be a style, and "" is none."""
    turns = list(history)
    if len(turns) % 2 == 0:  # The model spoke first, or is about to.
        turns.insert(0, _OPEN if photo else _OPEN_WITHOUT_PHOTO)
    if style:
        turns[-1] += f"\nReply in this style: {_spell_style(style)}."
    later = [Message("user" if n % 2 else "assistant", text) for n, text in enumerate(turns[1:])]
    return [_about(photo, turns[0]), *later]


def answer(photo: EncodedPhoto | None, question: str) -> list[Message]:
    """Asks for a word or two. The base model was trained on VQA with this instruction."""
    return [_about(photo, f"{question}\nGive a very brief answer.")]


def spell_answer(text: str) -> str:
    """Writes a VQA answer as the base model does: "yes" is "Yes."."""
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def caption(photo: EncodedPhoto) -> list[Message]:
    return [_about(photo, "Describe this photo in one short sentence.")]


def question(photo: EncodedPhoto) -> list[Message]:
    return [_about(photo, "Ask a question about this photo.")]


def example(tokenizer: ChatTokenizer, messages: Sequence[Message], text: str) -> Encoded:
    """Lays out a prompt and its reply. Earlier turns had other styles, so they are no targets."""
    whole = tokenizer.encode([*messages, Message("assistant", text)])
    is_reply = np.arange(len(whole.ids)) >= len(tokenizer.prompt(messages).ids)
    return dataclasses.replace(whole, is_target=whole.is_target & is_reply)


def _about(photo: EncodedPhoto | None, text: str) -> Message:
    return Message("user", [photo, text] if photo else text)


def _spell_style(style: str) -> str:
    """Gives "aloof" and "Aloof (Detached, Distant)" one spelling, and leaves other words alone."""
    number = _STYLES.find(style)
    return style.rstrip(".") if number is None else styles.short_name(styles.STANDARD[number])
