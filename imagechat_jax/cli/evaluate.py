"""Usage: imagechat evaluate [--model=DIR] [--source=DIR] [--split=test]

Scores a model beside its baselines. Scores are percentages, with 95% intervals.
--parts=conversation scores what any model says about annotated photos, as it is served.
"""

from collections.abc import Sequence

from absl import flags

from imagechat_jax import api
from imagechat_jax.cli import common, decoding_flags, host_flags, model_flags, scores

_TEXT_FLAGS = {
    "model": "A model folder, hf:// name or chat-completions URL. The default is a starter.",
    "source": "A data folder. The default is the one that the model trained on.",
    "images": "A folder of photos, if they are not in the data folder.",
    "missing_photos": "mask, skip or refuse. The default is the model's setting.",
    "shuffle": "photo, style or history: permute it, to see whether the model uses it.",
    "judge": "A retrieval model that scores the relevance of generated replies.",
    "ranker": "A model that scores candidates, to pick among a generator's samples.",
    "predictions": "A file to write the model's outputs to. For answers, the VQA server's format.",
    "narratives": "A file of another system's narratives, to score alone or beside --model.",
    "replies": "A file of another system's replies, to score in place of a model.",
    "answers": "A file of another system's brief answers, such as one for the VQA server.",
    "styled": "Dialogues that teach the style judge. The default is image_chat beside --source.",
    "pope": "POPE's questions, as a file or a folder. The default is pope beside --source.",
    "phrases": "A file of phrases with their boxes, for the conversation table to locate.",
    "output": "A folder for the scores, a record of each example and an HTML report.",
}


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    for name, summary in _TEXT_FLAGS.items():
        flags.DEFINE_string(name, None, summary, values)
    flags.DEFINE_string("split", "test", "train, valid or test.", values)
    flags.DEFINE_integer("limit", 0, "Score a seeded sample of this size.", 0, flag_values=values)
    flags.DEFINE_list(
        "parts", [], "Score only these, as in answers,narration or replies,ranking.", values
    )
    flags.DEFINE_list("rows", [], "Of the conversation table, only these, as in ask,pope.", values)
    decoding_flags.define(values)
    model_flags.define(values)
    common.define_overwrite(values)
    host_flags.define(values)


@host_flags.on_all_hosts
def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    from imagechat_jax.conversation.endpoint import open_model  # It imports JAX.

    common.positional(arguments)
    given = {name: values[name].value for name in _TEXT_FLAGS}
    has_file = bool(values.narratives or values.replies or values.answers)
    if name := values.model or api.default_model(values.parts, has_file):
        given["model"] = open_model(name, precision=values.precision, tiled=values.tiled)
    result = api.evaluate(
        **given,
        split=values.split,
        limit=values.limit,
        parts=values.parts,
        rows=values.rows,
        decoding=decoding_flags.given(values),
        overwrite=values.overwrite,
    )
    return common.Output(result, scores.report(result))
