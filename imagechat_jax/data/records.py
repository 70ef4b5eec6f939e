"""Checked records, cached as TFDS data sets. They need no TensorFlow.

A reader describes its records with a `Schema` and hands `prepare` a generator of them.
TFDS takes seconds to import, so it is loaded only when records are written or read.
"""

import contextlib
import dataclasses
import functools
import io
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from imagechat_jax.core import caches, progress, storage

Record = dict[str, Any]
# A plural is a list of any length.
Kind = Literal["text", "texts", "int", "ints", "floats"]

_BATCH = 256


@dataclasses.dataclass(frozen=True)
class Schema:
    name: str  # The TFDS data set's name, in snake case.
    version: int  # Raise it when the same file would give other records.
    description: str
    fields: Mapping[str, Kind]


def prepare(schema: Schema, split: str, key: str, generate: Callable[[], Iterable[Record]]) -> Path:
    """Returns the folder of a one-split TFDS data set, which is written if it is not cached.

    `key` is a digest of whatever `generate` reads. It must yield at least one record.
    If it raises, nothing is left behind.
    """
    write = functools.partial(_write, schema, split, generate)
    name = f"{schema.name}-{schema.version}-{split}-{key}"
    return caches.folder(storage.cache_dir("records") / name, write)


def read(folder: Path) -> Iterator[Record]:
    """Yields a prepared folder's records in the order written, as plain Python values."""
    import tensorflow_datasets as tfds

    (source,) = tfds.builder_from_directory(folder).as_data_source().values()
    for start in range(0, len(source), _BATCH):
        for record in source.__getitems__(range(start, min(start + _BATCH, len(source)))):
            yield {name: _plain(value) for name, value in record.items()}


def _write(
    schema: Schema, split: str, generate: Callable[[], Iterable[Record]], folder: Path
) -> None:
    import tensorflow_datasets as tfds

    kinds = {
        "text": tfds.features.Text(),
        "texts": tfds.features.Sequence(tfds.features.Text()),
        "int": tfds.features.Scalar(np.int64),
        "ints": tfds.features.Sequence(tfds.features.Scalar(np.int64)),
        "floats": tfds.features.Sequence(tfds.features.Scalar(np.float32)),
    }

    class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
        name = schema.name
        # Or else TFDS looks for download checksums, with a package that it does not declare.
        code_path = None
        VERSION = tfds.core.Version(f"{schema.version}.0.0")

        def _info(self) -> tfds.core.DatasetInfo:
            features = {name: kinds[kind] for name, kind in schema.fields.items()}
            return tfds.core.DatasetInfo(
                builder=self,
                description=schema.description,
                features=tfds.features.FeaturesDict(features),
                disable_shuffling=True,
            )

        def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
            return {split: self._generate_examples()}

        def _generate_examples(self) -> Iterator[tuple[int, Record]]:
            label = f"Reading {split}"
            yield from enumerate(progress.bar(label, generate(), unit=" records", delay=2))

    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as root, _quiet():
        builder = Builder(data_dir=root, file_format="array_record")
        offline = tfds.download.DownloadConfig(try_download_gcs=False)
        try:
            builder.download_and_prepare(download_config=offline)
        except RuntimeError as error:  # This is how ArrayRecord reports a full disk.
            if failure := re.search(r"\w+\(\) failed: ([^;]+)", str(error)):
                raise OSError(failure[1]) from None
            raise
        Path(builder.data_dir).rename(folder)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Silences TFDS's progress bars and its download messages."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import tqdm_utils

    was_active = not isinstance(tqdm_utils.tqdm(disable=True), tqdm_utils.EmptyTqdm)
    tfds.display_progress_bar(False)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        tfds.display_progress_bar(was_active)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value
