"""Usage: imagechat chat PHOTO [--model=DIR] --style=Witty [--history=TEXT]...
                     [--profile=FILE] [--talk=FILE]
       imagechat chat FOLDER|FILE.jsonl [--style=Witty] [--output=FILE]

Talks about a photo. On a terminal it goes on until an empty line, and /help lists its commands.
Elsewhere, or with --json, it gives one reply.
Many photos give JSON Lines. A line of FILE.jsonl has a photo, and may have a style and a history.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags
from PIL.Image import Image

from imagechat_jax.cli import common, decoding_flags, many, model_flags
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.core import manifest, outputs, storage
from imagechat_jax.errors import UserError

_TEXT_FLAGS = {
    "model": "A model folder or hf:// name. The default is the companion.",
    "style": "The speaker's style, such as Witty.",
    "ranker": "A model that scores candidates, to pick among a generator's samples.",
    "profile": "A file of your interests, to follow and add to. It is made if it is absent.",
    "talk": "A file to keep the conversation in. If it exists, it is reopened and needs no PHOTO.",
}


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    for name, summary in _TEXT_FLAGS.items():
        flags.DEFINE_string(name, None, summary, values)
    flags.DEFINE_multi_string("history", [], "An earlier turn. Repeat it, oldest first.", values)
    flags.DEFINE_bool(
        "filter_offensive",
        True,
        "Pass over offensive replies. --nofilter_offensive lets them through.",
        values,
    )
    decoding_flags.define(values)
    model_flags.define(values)
    many.define(values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    if many.is_wanted(arguments, values, "talk", "profile"):
        names = "style", "history", "ranker", "filter_offensive"
        options = {name: values[name].value for name in names}
        options["model"] = model_flags.load(values.model or manifest.DEFAULT_CHAT, values)
        return many.run(
            "chat", arguments[0], values, decoding=decoding_flags.given(values), **options
        )
    is_stored = _check(values.talk, "conversation")
    photo = None if is_stored and not arguments else common.positional(arguments, "PHOTO")[0]
    profile = Profile.load(values.profile) if _check(values.profile, "profile") else None
    if values.talk and values.profile and _real(values.talk) == _real(values.profile):
        raise UserError("--talk and --profile name the same file. Give each its own.")

    from imagechat_jax.cli.terminal_chat import TerminalChat
    from imagechat_jax.conversation.chatbot import Chatbot
    from imagechat_jax.conversation.conversation import Conversation
    from imagechat_jax.core import allocator
    from imagechat_jax.data.photos import open_photo

    allocator.reuse_freed_memory()
    image = None if photo is None else open_photo(photo)
    model = model_flags.load(values.model or manifest.DEFAULT_CHAT, values)
    bot = Chatbot(
        model,
        ranker=values.ranker,
        decoding=decoding_flags.given(values),
        filter_offensive=values.filter_offensive,
    )
    if is_stored:
        talk = Conversation.load(values.talk, model, chatbot=bot)
        if image is not None and not (talk.photo and _pixels(talk.photo) == _pixels(image)):
            talk.show(image)
    else:
        talk = Conversation(image, model=model, chatbot=bot)
    talk.style = talk.style if values.style is None else values.style
    talk.profile = talk.profile if profile is None else profile
    history = [text for text in values.history if text.strip()]
    talk.extend(history[:-1])
    message = history[-1] if history else None
    chat = TerminalChat(talk, values.talk, values.profile)
    if values.json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        reply = talk.say(message)
        chat.keep()
        return common.Output({"reply": reply.text, "alternatives": reply.alternatives}, reply.text)
    chat.run(message)
    return common.Output({}, "")


def _check(name: str | None, kind: outputs.Kind) -> bool:
    """Returns whether the file exists, and otherwise makes sure that it can be written."""
    if name and not storage.user_path(name).exists():
        outputs.check_file(name, kind)
        return False
    return bool(name)


def _real(name: str) -> Path:
    return storage.user_path(name).resolve()


def _pixels(photo: Image) -> tuple[tuple[int, int], bytes]:
    return photo.size, photo.tobytes()
