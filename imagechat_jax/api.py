"""The functions behind the commands. Heavy layers are imported when they are first needed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ml_collections import ConfigDict

from imagechat_jax.core import configs, outputs
from imagechat_jax.core.manifest import DEFAULT_CHAT
from imagechat_jax.core.storage import PathLike, writing
from imagechat_jax.errors import UserError

if TYPE_CHECKING:
    from imagechat_jax.training.model_folder import ModelFolder


def load_config(name: str) -> ConfigDict:
    """Returns a bundled config or a file's, such as "retrieval:small", ready to be changed."""
    return configs.load(name)


@writing()
def train(
    config: str | ConfigDict, workdir: PathLike, *, overwrite: bool = False
) -> dict[str, Any]:
    """Trains or resumes a model in `workdir`, which becomes its model folder.

    Returns at least `step`, the last `loss` and `resumed_from`. A retrieval model also gets
    an index of its training replies, so that it can chat at once. Other files with the names
    that a run writes are refused, or with `overwrite` replaced.
    """
    from imagechat_jax.training import run

    return run.train(load_config(config) if isinstance(config, str) else config, workdir, overwrite)


@writing()
def evaluate(
    model: "PathLike | ModelFolder | None" = None,
    source: PathLike | None = None,
    split: str = "test",
    *,
    images: PathLike | None = None,
    missing_photos: str | None = None,
    shuffle: str | None = None,
    limit: int = 0,
    judge: PathLike | None = None,
    ranker: PathLike | None = None,
    decoding: Mapping[str, Any] | None = None,
    predictions: PathLike | None = None,
    parts: Sequence[str] = (),
    narration: Mapping[str, Any] | None = None,
    narratives: PathLike | None = None,
    replies: PathLike | None = None,
    answers: PathLike | None = None,
    rows: Sequence[str] = (),
    styled: PathLike | None = None,
    pope: PathLike | None = None,
    phrases: PathLike | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Scores a model on a split.

    Example:
      imagechat_jax.evaluate("my_model", split="valid", limit=500)["r@1"]

    Args:
      model: A model's name, what `load_model` gave, or a chat-completions endpoint's URL.
        The default is the retrieval starter or, for the conversation table, the default chat.
      source: A data folder. The default is the one that the model trained on.
      split: train, valid or test.
      images: A folder of photos, if they are not in the data folder.
      missing_photos: mask, skip or refuse. The default is the model's setting.
      shuffle: photo, style or history: permute it, to see whether the model uses it.
      limit: Score a seeded sample of this size.
      judge: A retrieval model that scores the relevance of generated replies.
      ranker: A model that scores candidates, to pick among a generator's samples.
      decoding: Changes to the model's `config.decoding`.
      predictions: A file to write the model's outputs to.
      parts: Of a narrative or vision-language model's scores, only these. `["conversation"]`
        is the table of what any model says about annotated photos, as it is served.
      narration: Changes to the model's `config.narration`.
      narratives: A file of another system's narratives, to score alone or beside `model`.
      replies: A file of another system's replies, to score in place of a model.
      answers: The same for brief answers, such as a file for the VQA server.
      rows: Of the conversation table, only these.
      styled: Dialogues that teach its style judge. The default is `image_chat` beside `source`.
      pope: Its POPE questions, as a file or a folder. The default is `pope` beside `source`.
      phrases: A file of phrases with their boxes, for it to locate.
      output: A folder for the scores, a record of each example and an HTML report.
      overwrite: Whether `predictions` and `output` may replace other files than earlier ones.

    Returns:
      The scores as percentages, each perhaps with its `NAME_interval`, and any `baselines`.
    """
    from imagechat_jax.conversation.endpoint import open_model
    from imagechat_jax.core import sharding
    from imagechat_jax.scoring import results, systems, table
    from imagechat_jax.training.model_folder import load_model
    from imagechat_jax.training.task import EvalOptions

    if missing_photos not in (None, "mask", "skip", "refuse"):
        raise UserError(f"missing_photos is {missing_photos!r}. Make it mask, skip or refuse.")
    files = {kind: file for kind, file in {"replies": replies, "answers": answers}.items() if file}
    model = model or default_model(parts, bool(files or narratives))
    scored = open_model(model) if model else None
    judging, ranking = (load_model(name) if name else None for name in (judge, ranker))
    inputs = [source, images, narratives, styled, pope, phrases, *files.values()]
    local = [found for found in (scored, judging, ranking) if found and found.part_names]
    inputs += [path for found in local for path in _files_of(found)]
    if target := predictions:
        predictions = sharding.on_lead(
            lambda: str(outputs.check_file(target, "predictions", inputs, overwrite))
        )
    if folder := output:
        output = sharding.on_lead(lambda: results.check_folder(folder, inputs, overwrite))
    options = EvalOptions(
        shuffle=shuffle or "",
        limit=limit,
        judge=judging.only_part() if judging else None,
        ranker=ranking,
        decoding=decoding or {},
        predictions=str(predictions or ""),
        parts=parts,
        narration=narration or {},
        narratives=str(narratives or ""),
    )
    changes = {"source": source, "images": images, "missing_photos": missing_photos}
    data = {name: str(value) for name, value in changes.items() if value}
    split = "valid" if split == "val" else split
    request = table.Request(rows, *(str(path or "") for path in (styled, pope, phrases)))
    result = systems.evaluate(scored, files, split, data, options, request, bool(output))
    if output and sharding.is_lead():
        results.write(Path(output), result)
    return result.scores


def default_model(parts: Sequence[str], has_file: bool) -> str:
    """Returns the model that `evaluate` scores if none is named."""
    return "" if has_file else DEFAULT_CHAT if "conversation" in parts else "starter:retrieval"


def compare(results: Sequence[PathLike], *, parts: Sequence[str] = ()) -> dict[str, Any]:
    """Sets each result against the first. Results on different examples are refused.

    Args:
      results: Two or more folders that `evaluate` wrote as its `output`.
      parts: Compare only these. The default is all that a result shares with the first.

    Returns:
      `differences`: for each result, part and measure, the `baseline`, the `score`, their paired
      `difference` and its 95% `difference_interval`.
    """
    from imagechat_jax.scoring import comparison
    from imagechat_jax.scoring.results import read

    if isinstance(results, str) or len(set(map(str, results))) < 2:
        raise UserError("Give two or more results: folders that evaluate --output wrote.")
    return comparison.compare({str(name): read(name).records for name in results}, parts)


@writing()
def index(
    model: PathLike | None = None,
    *,
    replies: PathLike | None = None,
    output: PathLike | None = None,
    add: bool = False,
    subjects: PathLike | None = None,
    style_bonus: float | None = None,
    restore: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Encodes the replies that a retrieval model chooses from.

    Args:
      model: A model folder. The default is the retrieval starter, which needs `output`.
      replies: A data folder, a file of dialogues, a table, or a text file with a reply a line.
      output: A folder to copy the model to, leaving the original as it is.
      add: Whether the model's replies stay beside these.
      subjects: A JSON file of examples for the subjects that the replies name.
      style_bonus: What a reply gains in the style asked for. The default is the model's.
      restore: The number of an earlier index to go back to.
      overwrite: Whether to replace other files that are in the way.

    Returns:
      The count of `replies`, the `model`, and as `earlier` the number of any replaced index.
    """
    from imagechat_jax.training.model_folder import ModelFolder

    folder = ModelFolder(model or "starter:retrieval")
    if not (edit := getattr(folder.task_class, "edit_index", None)):
        raise UserError(f"{folder.name} is a {folder.kind} model. Give a retrieval model to index.")
    change = {"replies": replies, "add": add, "subjects": subjects, "style_bonus": style_bonus}
    return edit(folder, output, overwrite, restore=restore, **change)


def _files_of(model: "ModelFolder") -> list[PathLike]:
    """Returns a model's folder, and the data and encoders that its config names."""
    return [model.path, *outputs.named_in(model.manifest["config"])]
