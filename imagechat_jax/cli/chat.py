"""Usage: imagechat chat PHOTO [--model=DIR] --style=Witty [--history=TEXT]...

Replies about a photo. On a terminal the conversation goes on until an empty line.
"""

import sys
from collections.abc import Sequence

from absl import flags

from imagechat_jax.cli import common, decoding_flags
from imagechat_jax.errors import UserError

_TEXT_FLAGS = {
    "model": "A model folder. The default is the retrieval starter.",
    "style": "The speaker's style, such as Witty.",
    "ranker": "A retrieval model that picks among a generator's samples.",
}


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    for name, summary in _TEXT_FLAGS.items():
        flags.DEFINE_string(name, None, summary, flag_values=values)
    flags.DEFINE_multi_string("history", [], "An earlier turn. Repeat it, oldest first.", values)
    flags.DEFINE_bool(
        "filter_offensive",
        True,
        "Pass over offensive replies. --nofilter_offensive lets them through.",
        flag_values=values,
    )
    decoding_flags.define(values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    from imagechat_jax.conversation.chatbot import Chatbot

    (photo,) = common.positional(arguments, "PHOTO")
    bot = Chatbot(
        values.model,
        ranker=values.ranker,
        decoding=decoding_flags.given(values),
        filter_offensive=values.filter_offensive,
    )
    history = list(values.history)
    reply = bot.reply(photo, values.style, history)
    if values.json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        return common.Output({"reply": reply.text, "alternatives": reply.alternatives}, reply.text)
    print("Type to answer. An empty line ends the chat.")
    while said := common.ask(f"{values.style or 'Model'}: {reply.text}\nYou: "):
        try:
            turns = [*history, reply.text, said]
            reply, history = bot.reply(photo, values.style, turns), turns
        except UserError as error:
            print(error, file=sys.stderr)
    return common.Output({}, "")
