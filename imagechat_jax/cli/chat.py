"""Usage: imagechat chat PHOTO [--model=DIR] --style=Witty [--history=TEXT]...

Replies about a photo. On a terminal the conversation goes on until an empty line.
"""

import sys
from collections.abc import Iterable, Sequence

from absl import flags

from imagechat_jax.cli import common, decoding_flags, model_flags
from imagechat_jax.errors import UserError

_TEXT_FLAGS = {
    "model": "A model folder or hf:// name. The default is the retrieval starter.",
    "style": "The speaker's style, such as Witty.",
    "ranker": "A model that scores candidates, to pick among a generator's samples.",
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


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    from imagechat_jax.conversation.chatbot import Chatbot
    from imagechat_jax.core import allocator

    (photo,) = common.positional(arguments, "PHOTO")
    allocator.reuse_freed_memory()
    bot = Chatbot(
        model_flags.load(values.model or "starter:retrieval", values),
        ranker=values.ranker,
        decoding=decoding_flags.given(values),
        filter_offensive=values.filter_offensive,
    )
    history, speaker = list(values.history), values.style or "Model"
    if values.json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        reply = bot.reply(photo, values.style, history)
        return common.Output({"reply": reply.text, "alternatives": reply.alternatives}, reply.text)
    print("Type to answer. An empty line ends the chat.")
    history.append(_show(speaker, bot.stream(photo, values.style, history)))
    while said := common.ask("You: "):
        try:
            history += [said, _show(speaker, bot.stream(photo, values.style, [*history, said]))]
        except UserError as error:
            print(error, file=sys.stderr)
    return common.Output({}, "")


def _show(speaker: str, pieces: Iterable[str]) -> str:
    """Prints a reply as it comes, and returns it."""
    text = ""
    for piece in pieces:
        print(piece if text else f"{speaker}: {piece}", end="", flush=True)
        text += piece
    print()
    return text
