"""A copy of a model that holds what it needs, and nothing else of the run that made it."""

import functools
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from imagechat_jax.core import manifest, outputs, storage
from imagechat_jax.core.folders import Folder
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import encoders, hub
from imagechat_jax.scoring import results
from imagechat_jax.sharing import card
from imagechat_jax.training import portable
from imagechat_jax.training.model_folder import ModelFolder, load_model

_NOT_UPLOADED = (".git", ".gitattributes", ".DS_Store")


@storage.writing()
def share(
    model: storage.PathLike,
    repository: str,
    output: storage.PathLike,
    *,
    evaluation: storage.PathLike | None = None,
    data: str = "",
    terms: str = "",
    license: str = "",
    base: Sequence[str] = (),
    with_replies: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes a model and its card to a folder that is ready for the hub. It uploads nothing.

    Args:
      model: A model folder, or any other name of a model.
      repository: Its name on the hub, as owner/name.
      output: A new or empty folder.
      evaluation: A folder that `evaluate` wrote for this model, whose figures go on the card.
      data: What it was trained on, in your words.
      terms: The terms of the model and its data, in your words.
      license: The hub's identifier of a licence, such as "mit". Without it the card names none.
      base: Hub names for the pretrained networks that it reads from local folders.
      with_replies: Whether to include a retrieval model's index, which holds each reply's text.
      overwrite: Whether to replace a model that is in `output`.

    Returns:
      The `files`, sentences on what they hold of the training data (`contents`), and the `upload`
      command.
    """
    if not (named := portable.HUB_NAME.fullmatch(repository)) or "@" in repository:
        raise UserError(f"{repository!r} is no name for a model on the hub. Give it as owner/name.")
    source, folder = ModelFolder(model), manifest.local_path(output)
    weights = [manifest.weights_file(part) for part in source.part_names]
    names, inputs = [*weights, manifest.MANIFEST, manifest.INDEX, card.FILE], [source.path]
    _check_output(folder, names, inputs, overwrite)
    scores = _scores(evaluation, source) if evaluation else {}
    stored = _shareable(source, [base] if isinstance(base, str) else base)
    replies: list[str] = getattr(source.task_class, "indexed_replies", lambda _: [])(source)
    if with_replies and not replies:
        raise UserError(f"{source.name} has no index of replies. Leave out --with_replies.")
    contents = list(_contents(stored, replies, with_replies))
    with outputs.filling(folder, inputs, overwrite) as scratch:
        for name in (*weights, *([manifest.INDEX] if with_replies else [])):
            shutil.copyfile(source.path / name, scratch / name)
        manifest.write_manifest(scratch, ConfigDict(stored["config"]), stored["parts"])
        copy = load_model(scratch)
        for part in copy.part_names:
            source.stored_part(part)  # Refuses damaged weights.
        about = card.About(named[1], data, terms, license, contents, scores)
        text = card.text(copy, about, needs_index=bool(replies) and not with_replies)
        (scratch / card.FILE).write_text(text, "utf-8", "replace")
        files = sorted(os.listdir(scratch))
    upload = ["hf", "upload", named[1], str(folder), "."]
    if replies and not with_replies:  # An earlier copy or upload may hold them.
        storage.remove(folder / manifest.INDEX)
        upload.append(f"--delete={manifest.INDEX}")
    return {"files": files, "contents": contents, "upload": shlex.join(upload)}


def _check_output(folder: Path, names: list[str], inputs: outputs.Inputs, overwrite: bool) -> None:
    if others := [name for name in Folder(folder).names() if name not in (*names, *_NOT_UPLOADED)]:
        raise UserError(
            f"{folder} holds {', '.join(others[:5])}, which would be uploaded with the model. "
            "Name a new folder: not even --overwrite deletes them."
        )
    outputs.check_folder(Folder(folder), names, inputs, overwrite)


def _scores(evaluation: storage.PathLike, model: ModelFolder) -> Mapping[str, Any]:
    result = results.read(evaluation)
    if result.system not in (model.name, storage.user_path(model.name).absolute().name):
        raise UserError(
            f"{evaluation} holds the scores of {result.system}. "
            f"Run `imagechat evaluate --model={model.name} --output=DIR`, and give that folder."
        )
    return result.scores


def _shareable(model: ModelFolder, bases: Sequence[str]) -> dict[str, Any]:
    """Returns the manifest, with hub names for local networks and no other path."""
    if strays := [b for b in bases if not portable.HUB_NAME.fullmatch(b) or os.path.isdir(b)]:
        raise UserError(f"--base is {strays[0]}. Name a model on the hub, as hf://owner/name.")
    digest = functools.cache(hub.weights_digest)

    def rename(network: portable.Network) -> str:
        weights = network.weights or digest(network.name)
        if not (base := next((base for base in bases if digest(base) == weights), None)):
            raise UserError(
                f"{model.name} needs the folder {network.name}, which others lack. Give a model "
                "on the hub with the same weights as --base=owner/name, uploading it first if "
                "it is your own."
            )
        if network.weights:
            network.holder[encoders.REVISION] = hub.revision(base)
        return base

    parts = {name: model.manifest["parts"][name] for name in model.part_names}
    stored = portable.without_paths({**model.manifest, "parts": parts}, rename)
    for holder, key, dotted in portable.fields(stored["parts"]):
        # Base 64 may begin with a slash too, so only a path that exists counts.
        value = holder[key]
        if isinstance(value, str) and portable.is_path(value) and os.path.lexists(value):
            raise UserError(
                f"{model.name} keeps the path {value} in its parts{dotted}. Have its task store "
                "the file's content there, and train again."
            )
    return stored


def _contents(
    stored: Mapping[str, Any], replies: Sequence[str], with_replies: bool
) -> Iterator[str]:
    """Says what the copy gives away of the training data."""
    assets = [entry["assets"] for entry in stored["parts"].values()]
    vocabularies = (own["vocabulary"] for own in assets if isinstance(own.get("vocabulary"), dict))
    words = {word for vocabulary in vocabularies for word in vocabulary.get("words", ())}
    labels = {str(label) for own in assets for label in own.get("labels", ())}
    styles = {str(style) for own in assets for style in own.get("styles", ())}
    counts = {"words with their counts": words, "answers and labels": labels, "style names": styles}
    if lists := [f"{len(found):,} {what}" for what, found in counts.items() if found]:
        yield f"{manifest.MANIFEST} lists, from the training text: {', '.join(lists)}."
    yield (
        "The weights may reproduce training text. Hashes of the training photos and their names "
        "are stored with them, and show whether a given photo was used."
    )
    if with_replies:
        yield f"{manifest.INDEX} holds {len(replies):,} replies word for word, with their styles."
    elif replies:
        yield (
            f"The index of {len(replies):,} replies is left out, so the model ranks replies, and "
            "chats only once it is given some. `share --with_replies` includes their text."
        )
