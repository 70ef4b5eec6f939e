"""What the model is told, in training and in use. Tuned models rely on these exact words.

A styled reply to the history ["What a sky!", "Is it raining?"] is asked for like this:

    User:<photo>Make a short remark about this photo.
    Reply in this style: Witty.
    Assistant: What a sky!
    User: Is it raining?
    Reply in this style: Witty.

Every user turn ends with the style. So a whole conversation trains as one sequence, and in use a
KV cache outlives a turn. The last one may add a line such as `Draft: Do keep up.`
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imagechat_jax.pretrained.smolvlm_inputs import ChatTokenizer, Encoded, EncodedPhoto, Message
from imagechat_jax.text import styles

_STYLES = styles.Styles(styles.STANDARD)


class Fact(NamedTuple):
    """What one sentence of a story tells."""

    thing: str  # Empty for the whole photo.
    question: str
    answer: str


def reply(
    photo: EncodedPhoto | None, style: str, history: Sequence[str], draft: str = ""
) -> list[Message]:
    """Asks for the turn after `history`. Any words may be a style, and "" is none."""
    turns = list(history)
    if len(turns) % 2 == 0:  # The model spoke first, or is about to.
        turns.insert(0, opening(bool(photo)))
    turns[::2] = [text + style_line(style) for text in turns[::2]]
    turns[-1] += draft_line(draft)
    later = [Message("user" if n % 2 else "assistant", text) for n, text in enumerate(turns[1:])]
    return [_about(photo, turns[0]), *later]


def opening(has_photo: bool) -> str:
    """Stands in for the user, where the model speaks first."""
    return "Make a short remark about this photo." if has_photo else "Make a short remark."


def style_line(style: str) -> str:
    return f"\nReply in this style: {_spell_style(style)}." if style else ""


def draft_line(draft: str) -> str:
    return f"\nDraft: {draft}" if draft else ""


def subject(photo: EncodedPhoto | None) -> list[Message]:
    """Asks for one of `drafts.SUBJECTS`."""
    return [_about(photo, "Name the subject.")]


def sad_news(message: str) -> list[Message]:
    """Asks for "Yes" or "No"."""
    return [Message("user", f"{message}\nIs that sad or worrying news?")]


def long_answer(photo: EncodedPhoto | None, question: str) -> list[Message]:
    return [_about(photo, f"{question}\nAnswer in a sentence.")]


def answer(photo: EncodedPhoto | None, question: str) -> list[Message]:
    """Asks for a word or two. The base model was trained on VQA with this instruction."""
    return [_about(photo, f"{question}\nGive a very brief answer.")]


def spell_answer(text: str) -> str:
    """Writes a VQA answer as the base model does: "yes" is "Yes."."""
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def caption(photo: EncodedPhoto) -> list[Message]:
    return [_about(photo, "Describe this photo in one short sentence.")]


def question(photo: EncodedPhoto | None, thing: str = "") -> list[Message]:
    return [_about(photo, f"Ask a question about {f'the {thing}' if thing else 'this photo'}.")]


def description(photo: EncodedPhoto | None, about: str) -> list[Message]:
    focus = f" Say most about this: {about}" if about else ""
    return [_about(photo, f"Describe this photo in a few sentences.{focus}")]


def presence(thing: str) -> str:
    return f"Is there {indefinite(thing)} in the photo?".replace("Is there some", "Are there any")


def indefinite(thing: str) -> str:
    if thing.endswith("s") and not thing.endswith(("ss", "us")):  # Skis, but not a bus.
        return f"some {thing}"
    return f"{'an' if thing[0] in 'aeiou' else 'a'} {thing}"


def preference(photo: EncodedPhoto | None, choices: Sequence[str]) -> list[Message]:
    """Asks for a question to put to the person, which each of `choices` would answer."""
    return [_about(photo, f"Ask what interests me here: {', '.join(choices)}.")]


def story(
    photo: EncodedPhoto | None,
    style: str,
    facts: Sequence[Fact],
    told: Sequence[str],
    draft: str = "",
) -> list[Message]:
    """Asks for the sentence of the last fact. `told` has those of the others."""
    turns = [f"Tell: {f.thing or 'scene'}. {f.question} {f.answer}" for f in facts]
    turns[0] = f"Write a story, a sentence at a time.\n{turns[0]}"
    history = [text for pair in zip(turns, told, strict=False) for text in pair]
    return reply(photo, style, [*history, turns[-1]], draft)


def example(tokenizer: ChatTokenizer, messages: Sequence[Message], text: str) -> Encoded:
    """Lays out a prompt and its reply. Earlier turns had other styles, so they are no targets."""
    whole = tokenizer.encode([*messages, Message("assistant", text)])
    is_reply = np.arange(len(whole.ids)) >= len(tokenizer.prompt(messages).ids)
    return dataclasses.replace(whole, is_target=whole.is_target & is_reply)


def guarding_endings(tokenizer: ChatTokenizer, prompt: Encoded) -> Encoded:
    """Confines `block_context_ngram` to the model's earlier turns, from their first pause on.

    A small model ends each reply as it ended the last. Facts come first, and may be said again.
    """
    pauses = {tokenizer.text_ids(mark)[0] for mark in ".,!?;:"}
    is_context, is_ending = np.zeros(len(prompt.ids), bool), False
    for place, (token, is_own) in enumerate(zip(prompt.ids, prompt.is_target, strict=True)):
        is_ending = is_own and token != tokenizer.end and (is_ending or token in pauses)
        is_context[place] = is_ending
    return dataclasses.replace(prompt, is_context=is_context)


def _about(photo: EncodedPhoto | None, text: str) -> Message:
    return Message("user", [photo, text] if photo else text)


def _spell_style(style: str) -> str:
    """Gives "aloof" and "Aloof (Detached, Distant)" one spelling, and leaves other words alone."""
    number = _STYLES.find(style)
    return style.rstrip(".") if number is None else styles.short_name(styles.STANDARD[number])
