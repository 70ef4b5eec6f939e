"""Usage: imagechat ask PHOTO --question=TEXT [--model=DIR]

Answers a question about a photo, and says how likely the answer is to be right.
"""

import dataclasses
from collections.abc import Sequence

from absl import flags

from imagechat_jax.cli import common, model_flags
from imagechat_jax.core import manifest


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    flags.DEFINE_string(
        "model", None, "A model folder or hf:// name. The default is the companion.", values
    )
    flags.DEFINE_string("question", None, "A question in English, in quotes.", values)
    model_flags.define(values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    (photo,) = common.positional(arguments, "PHOTO")
    question = common.required(values, "question")
    from imagechat_jax.conversation.narrator import Narrator
    from imagechat_jax.core import allocator

    allocator.reuse_freed_memory()
    narrator = Narrator(model_flags.load(values.model or manifest.DEFAULT_NARRATOR, values))
    found = narrator.ask(photo, question)
    return common.Output(dataclasses.asdict(found), f"{found.answer} ({found.probability:.0%})")
