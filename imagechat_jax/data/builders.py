"""The TFDS builder of a schema. It needs no TensorFlow. Use it through `records`."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from imagechat_jax.data.records import Record, Schema

_FEATURES = {
    "text": lambda: tfds.features.Text(),
    "texts": lambda: tfds.features.Sequence(tfds.features.Text()),
    "int": lambda: tfds.features.Scalar(np.int64),
    "ints": lambda: tfds.features.Sequence(tfds.features.Scalar(np.int64)),
    "floats": lambda: tfds.features.Sequence(tfds.features.Scalar(np.float32)),
}


def write(
    schema: Schema, split: str, generate: Callable[[], Iterable[Record]], folder: Path
) -> None:
    class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        name = schema.name
        code_path = None  # TFDS would look for download checksums there, with an undeclared import.
        VERSION = tfds.core.Version(f"{schema.version}.0.0")

        def _info(self) -> tfds.core.DatasetInfo:
            features = {name: _FEATURES[kind]() for name, kind in schema.fields.items()}
            return tfds.core.DatasetInfo(
                builder=self,
                description=schema.description,
                features=tfds.features.FeaturesDict(features),
                disable_shuffling=True,
            )

        def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
            return {split: self._generate_examples()}

        def _generate_examples(self) -> Iterator[tuple[int, Record]]:
            yield from enumerate(generate())

    with (
        tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as root,
        contextlib.redirect_stdout(io.StringIO()),
        tfds.core.utils.disable_progress_bar() or contextlib.nullcontext(),
    ):
        builder = Builder(data_dir=root, file_format="array_record")
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
        Path(builder.data_dir).rename(folder)


def read(folder: Path) -> Iterator[Record]:
    (source,) = tfds.builder_from_directory(folder).as_data_source().values()
    for start in range(0, len(source), 256):
        for record in source.__getitems__(range(start, min(start + 256, len(source)))):
            yield {name: _plain(value) for name, value in record.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value
