"""Usage: imagechat ask PHOTO --question=TEXT [--model=DIR]
       imagechat ask FOLDER|FILE.jsonl [--question=TEXT] [--output=FILE]

Answers a question about a photo, and says how likely the answer is to be right.
Many photos give JSON Lines. A line of FILE.jsonl has a photo, and may have its own question.
"""

import dataclasses
from collections.abc import Sequence

from absl import flags

from imagechat_jax.cli import common, many, model_flags
from imagechat_jax.core import manifest


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    flags.DEFINE_string(
        "model", None, "A model folder or hf:// name. The default is the companion.", values
    )
    flags.DEFINE_string("question", None, "A question in English, in quotes.", values)
    model_flags.define(values)
    many.define(values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    if many.is_wanted(arguments, values):
        model = model_flags.load(values.model or manifest.DEFAULT_NARRATOR, values)
        return many.run("ask", arguments[0], values, model=model, question=values.question)
    (photo,) = common.positional(arguments, "PHOTO")
    question = common.required(values, "question")
    from imagechat_jax.conversation.narrator import Narrator
    from imagechat_jax.core import allocator

    allocator.reuse_freed_memory()
    narrator = Narrator(model_flags.load(values.model or manifest.DEFAULT_NARRATOR, values))
    found = narrator.ask(photo, question)
    return common.Output(dataclasses.asdict(found), f"{found.answer} ({found.probability:.0%})")
