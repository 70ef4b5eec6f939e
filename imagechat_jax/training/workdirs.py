"""Telling a run's own files from other files of the same names, before a run replaces them."""

from ml_collections import ConfigDict

from imagechat_jax.core import configs, folders, manifest, outputs, storage
from imagechat_jax.core.folders import Folder

_CURVES, _CURVES_START = "metrics.jsonl", b'{"part": "'


def make_room(config: ConfigDict, workdir: storage.PathLike, overwrite: bool) -> None:
    """Applies the rule of `outputs` to all that training writes."""
    # Opened as a reader, since a live run may be working on the writer's copy of a bucket.
    folder, parts = folders.open_folder(workdir), list(configs.parts(config))
    records = {manifest.RUN_RECORD: "imagechat run", manifest.MANIFEST: "imagechat model"}
    foreign = [name for name, kind in records.items() if not _is(folder, name, kind)]
    is_run = len(foreign) < len(records) or any(
        _is(folder, f"checkpoints/{part}/{step}/checkpoint.json", "imagechat checkpoint")
        for part in parts
        for step in folder.names(f"checkpoints/{part}")
    )
    if not is_run:
        foreign += [manifest.INDEX, *map(manifest.weights_file, parts)]
        foreign += [f"checkpoints/{part}" for part in parts]
    if not (is_run and _has_own_curves(folder)):
        foreign.append(_CURVES)
    outputs.make_room(folder, foreign, outputs.named_in(config.to_dict()), overwrite)


def _is(folder: Folder, name: str, kind: str) -> bool:
    return outputs.has_format(folder.fetch(name), kind)


def _has_own_curves(folder: Folder) -> bool:
    if not (path := folder.fetch(_CURVES)).is_file():
        return False
    with path.open("rb") as file:  # A kill or a power cut can leave less than a line.
        return _CURVES_START.startswith(file.read(len(_CURVES_START)).rstrip(b"\0"))
