"""A sweep's folder. Each run writes files of its own, so runs on many machines need no lock."""

import json
from collections.abc import Mapping
from typing import Any

from imagechat_jax.core import folders, outputs, storage
from imagechat_jax.errors import UserError

_FORMAT, _VERSION = "imagechat sweep", 1
_LAYOUT = "sweep.json"
# What every version has written in these files.
_MARKS = {"tables.md": b"\n- From --config=", "plot.png": b"Software\0Matplotlib"}


class Workdir:
    def __init__(self, location: storage.PathLike) -> None:
        self._folder = folders.open_folder(location, writing=True)
        if self._folder.path.is_file():
            raise UserError(f"{location} is a file. Name a folder as the workdir.")

    def make_room(self, overwrite: bool) -> None:
        """Applies the rule of `outputs`. Each run's training applies it to its own folder."""
        is_sweep = outputs.has_format(self._folder.fetch(_LAYOUT), _FORMAT)
        foreign = [] if is_sweep else [_LAYOUT]
        for name, mark in _MARKS.items():
            path = self._folder.fetch(name)
            if path.exists() and not (is_sweep and path.is_file() and mark in path.read_bytes()):
                foreign.append(name)
        outputs.make_room(self._folder, foreign, overwrite=overwrite)

    def model(self, run: str) -> str:
        return f"{self._folder}/runs/{run}"

    def save_layout(self, layout: Mapping[str, Any]) -> None:
        self._write(_LAYOUT, layout)

    def begun(self) -> dict[str, Any] | None:
        """Returns the layout of the latest `run`, if there was one."""
        return self._read(_LAYOUT)

    def layout(self) -> dict[str, Any]:
        if (layout := self.begun()) is None:
            raise UserError(f"{self._folder} holds no {_LAYOUT}. Give the workdir of `sweep run`.")
        return layout

    def save_outcome(self, scoring: str, outcome: Mapping[str, Any]) -> None:
        """Keeps `scores` or an `error`. They lie apart, so that an error never replaces scores."""
        self._write(f"{'scores' if 'scores' in outcome else 'errors'}/{scoring}.json", outcome)

    def outcome(self, scoring: str) -> dict[str, Any]:
        """Returns what `save_outcome` kept, or nothing if the scoring has not been tried."""
        return self._read(f"scores/{scoring}.json") or self._read(f"errors/{scoring}.json") or {}

    def save_file(self, name: str, content: bytes) -> str:
        """Returns where the file now is."""
        storage.write_bytes(self._folder.path / name, content)
        self._folder.publish(name)
        return f"{self._folder}/{name}"

    def _write(self, name: str, body: Mapping[str, Any]) -> None:
        record = {"format": _FORMAT, "format_version": _VERSION, **body}
        self.save_file(name, json.dumps(record, indent=1).encode())

    def _read(self, name: str) -> dict[str, Any] | None:
        if not (path := self._folder.fetch(name)).exists():
            return None
        record = storage.read_json(path)
        storage.check_format(record, _FORMAT, _VERSION, f"{self._folder}/{name}")
        return dict(record)
