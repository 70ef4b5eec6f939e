"""Finding a model folder and reading its manifest, which needs no JAX."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from imagechat_jax.core import folders, migration, storage
from imagechat_jax.errors import UserError

MANIFEST, INDEX, RUN_RECORD = "model.json", "replies.index", "run.json"
STARTERS = Path(__file__).parents[1] / "starters"
DEFAULT_CHAT = DEFAULT_NARRATOR = "starter:companion"

_FORMAT, _VERSION = "imagechat model", 2


def default_narrator(paper_options: object = None) -> str:
    """Baselines and `narration` settings belong to the narrative system, so they imply it."""
    return "starter:narrative" if paper_options else DEFAULT_NARRATOR


def local_path(folder: storage.PathLike) -> Path:
    if storage.is_url(folder):
        raise UserError(f"{folder} is a URL. Mount the bucket and give the local path.")
    return storage.user_path(folder).absolute()


def model_path(model: storage.PathLike) -> Path:
    """Returns a model's folder, or a local copy of one in a bucket.

    `starter:NAME` is one that ships in the package.
    """
    if storage.is_url(model):
        return _copied(folders.open_folder(model))
    prefix, _, name = os.fspath(model).partition(":")
    if prefix != "starter" or Path(model).exists():
        return folders.open_folder(model).path
    path = STARTERS / (name or "retrieval")
    if not (path / MANIFEST).exists():
        known = ", ".join(f"starter:{p.parent.name}" for p in STARTERS.glob(f"*/{MANIFEST}"))
        raise UserError(f"There is no {model}. Give a model folder, or one of: {known}.")
    return path


def weights_file(part: str) -> str:
    return f"{Path(part).name}.safetensors"


def _copied(folder: folders.Folder) -> Path:
    """Fetches the files that make the model, and not the checkpoints beside them."""
    if not folder.fetch(MANIFEST).is_file():
        raise _no_model(folder)
    for name in (*map(weights_file, read_manifest(folder.path)["parts"]), INDEX):
        folder.fetch(name)
    return folder.path


def _no_model(folder: folders.Folder) -> UserError:
    if folder.path.is_file():
        return UserError(f"{folder} is a file. Give the folder that holds {MANIFEST}.")
    if not (names := folder.names()):
        return UserError(f"{folder} does not exist or is empty. Give a workdir of `train`.")
    remedy = "Repeat its train command." if RUN_RECORD in names else "Give a workdir of `train`."
    return UserError(f"{folder} holds no finished model ({MANIFEST} is absent). {remedy}")


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise _no_model(folders.Folder(folder))
    manifest = storage.read_format(path, _FORMAT, _VERSION)
    if not all(isinstance(manifest.get(name), dict) for name in ("config", "parts")):
        raise UserError(f"{path} lacks its config or its parts. Restore it, or train again.")
    checksum = _checksum(manifest)
    if manifest.pop("checksum", checksum) != checksum:
        raise UserError(
            f"{path} has changed since it was written. Restore it or, if you edited it on "
            'purpose, delete its "checksum".'
        )
    return manifest


def config_of(record: Mapping[str, Any]) -> ConfigDict:
    """Returns the config of a manifest or a run record, with any fields added since."""
    return migration.completed(ConfigDict(record["config"]))


def write_manifest(folder: Path, config: ConfigDict, parts: Mapping[str, Any]) -> None:
    body = {"config": json.loads(config.to_json()), "parts": json.loads(json.dumps(parts))}
    header = {"format": _FORMAT, "format_version": _VERSION, "checksum": _checksum(body)}
    storage.write_json(folder / MANIFEST, {**header, **body}, indent=None)


def _checksum(manifest: Mapping[str, Any]) -> str:
    return storage.digest(manifest["config"], manifest["parts"])
