"""Finding a model folder and reading its manifest, which needs no JAX."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from imagechat_jax import storage
from imagechat_jax.errors import UserError

MANIFEST = "model.json"
STARTERS = Path(__file__).parents[1] / "starters"

_FORMAT, _VERSION = "imagechat model", 1


def local_path(folder: storage.PathLike) -> Path:
    if "://" in os.fspath(folder):
        raise UserError(f"{folder} is a URL. Mount the bucket and give the local path.")
    return Path(folder).expanduser().absolute()


def model_path(model: storage.PathLike) -> Path:
    """Returns a model's folder. `starter:NAME` is one that ships in the package."""
    prefix, _, name = os.fspath(model).partition(":")
    if prefix != "starter" or Path(model).exists():
        return local_path(model)
    path = STARTERS / (name or "retrieval")
    if not (path / MANIFEST).exists():
        known = ", ".join(f"starter:{p.parent.name}" for p in STARTERS.glob(f"*/{MANIFEST}"))
        raise UserError(f"There is no {model}. Give a model folder, or one of: {known}.")
    return path


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        unfinished = (folder / "run.json").exists()
        remedy = "Repeat its train command." if unfinished else "Give a workdir of `train`."
        raise UserError(f"{folder} holds no finished model ({MANIFEST} is absent). {remedy}")
    manifest = storage.read_json(path)
    storage.check_format(manifest, _FORMAT, _VERSION, path)
    if not all(isinstance(manifest.get(name), dict) for name in ("config", "parts")):
        raise UserError(f"{path} lacks its config or its parts. Restore it, or train again.")
    return dict(manifest)


def write_manifest(folder: Path, config: ConfigDict, parts: Mapping[str, Any]) -> None:
    manifest = {"format": _FORMAT, "format_version": _VERSION}
    body = {"config": json.loads(config.to_json()), "parts": parts}
    storage.write_json(folder / MANIFEST, {**manifest, **body}, indent=None)
