"""Running an encoder over many inputs: sharded, cached by content and resumable."""

import dataclasses
import functools
import itertools
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from flax import linen as nn
from jax.sharding import Mesh

from imagechat_jax.core import progress, sharding, storage
from imagechat_jax.core.caches import RowStore
from imagechat_jax.data import photo_files
from imagechat_jax.data.photos import View, open_photo
from imagechat_jax.errors import PhotoError
from imagechat_jax.pretrained import encoders, precision
from imagechat_jax.pretrained.encoders import Encoder

if TYPE_CHECKING:
    from imagechat_jax.pretrained.photo_encoders import Backbone

# Given a batch's items, padded with None, and this host's share of them, returns that share
# as the network's input, and which of its rows could be read.
Read = Callable[[Sequence[Any], slice], tuple[np.ndarray, np.ndarray]]

_CHUNK, _CHUNK_SECONDS = 256, 60  # An interruption loses at most about so much work.

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class PhotoFeatures:
    """Row i belongs to photo i. Where `present` is False the row is zero."""

    arrays: dict[str, np.ndarray]
    present: np.ndarray


def extract(
    backbone: "Backbone",
    paths: Sequence[Path | None],
    outputs: tuple[str, ...] = ("pooled",),
) -> PhotoFeatures:
    """Returns memory-mapped features: `pooled` as float32 and maps as float16.

    A photo that is None or unreadable is marked absent; an unreadable one is also named.
    """
    keys = photo_files.digests(paths)
    unique = {key: path for key, path in zip(keys, paths, strict=True) if key}

    def read(batch: Sequence[Path | None], mine: slice) -> tuple[np.ndarray, np.ndarray]:
        pixels, ok = zip(*pool.map(lambda p: _decode(backbone.view, p), batch[mine]), strict=True)
        return np.stack(pixels), np.array(ok)

    with ThreadPoolExecutor() as pool:
        stores = cached(backbone, unique, read, "photo", outputs)
    found = [key if key and all(key in s for s in stores.values()) else None for key in keys]
    present = np.array([key is not None for key in found], bool)
    if present.any():
        return PhotoFeatures({name: stores[name].gather(found) for name in outputs}, present)
    shapes = backbone.shapes()
    zeros: dict[str, np.ndarray] = {
        name: np.zeros((len(paths), *shapes[name]), _dtype(name)) for name in outputs
    }
    return PhotoFeatures(zeros, present)


def cached(
    encoder: Encoder,
    items: Mapping[str, Any],
    read: Read,
    unit: str,
    outputs: tuple[str, ...] = ("pooled",),
    lengths: Callable[[Sequence[Any]], np.ndarray] | None = None,
) -> dict[str, RowStore]:
    """Returns a store for each output, which holds every readable item under its key."""
    kind = encoder.cache_key + (precision.cache_suffix() if encoder.can_narrow else "")
    sharding.require_same(storage.digest(kind, list(items)), f"their {unit}s or encoder")
    folder = storage.cache_dir(f"{unit}_features") / kind
    stores = {name: RowStore(folder / name) for name in outputs}
    lacking = [not all(key in store for store in stores.values()) for key in items]
    todo = list(itertools.compress(items, sharding.any_host(np.array(lacking, bool))))
    if not todo:
        return stores
    if lengths:  # Neighbours of like length waste little on padding.
        todo = [todo[n] for n in np.argsort(lengths([items[key] for key in todo]), kind="stable")]
    keys: list[str] = []
    rows: list[dict[str, np.ndarray]] = []
    done, saved = 0, time.monotonic()
    with progress.bar(f"Features from {encoder.name}", total=len(todo), unit=unit) as bar:
        batches = computed(encoder, [items[key] for key in todo], read, outputs, narrowed=True)
        for features, ok in batches:
            keys += itertools.compress(todo[done : done + len(ok)], ok)
            rows.append({name: features[name][ok].astype(_dtype(name)) for name in outputs})
            done += len(ok)
            bar.update(len(ok))
            is_due = len(keys) >= _CHUNK or time.monotonic() - saved > _CHUNK_SECONDS
            if keys and (is_due or done == len(todo)):
                for name, store in stores.items():
                    store.add(keys, np.concatenate([row[name] for row in rows]))
                keys, rows, saved = [], [], time.monotonic()
    return stores


def computed(
    encoder: Encoder,
    items: Sequence[Any],
    read: Read,
    outputs: tuple[str, ...] = ("pooled",),
    narrowed: bool = False,
) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray]]:
    """Yields each batch's features, and which of its items could be read, on every host."""
    mesh = sharding.make_mesh()
    size = mesh.size * encoder.batch_size
    module, variables = encoder.network
    if narrowed and encoder.can_narrow:
        variables = precision.of_weights(variables)
    if mesh.size > 1:
        variables = sharding.to_devices(variables, sharding.replicated(mesh))
    forward = _forward(module, outputs, mesh)
    # Several devices must all meet their batches in the same order.
    overlaps = encoder.leaves_cores_idle and jax.default_backend() == "cpu" and mesh.size == 1
    starts = range(0, len(items), size)

    def read_from(start: int) -> tuple[np.ndarray, np.ndarray]:
        batch = [*items[start : start + size], *[None] * size][:size]
        return read(batch, sharding.host_rows(size))

    def started() -> Iterator[Any]:
        upcoming = reader.submit(read_from, 0)
        for start in starts:
            batch = upcoming.result()
            if start + size < len(items):
                upcoming = reader.submit(read_from, start + size)
            run = functools.partial(forward, variables, *sharding.from_host_rows(batch, mesh))
            # The first batch compiles, which two threads would both do.
            yield runners.submit(run) if overlaps and start else run()
        yield None

    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(2) as runners:
        # The next batch is queued before this one is fetched, so the device never waits.
        for start, (result, _) in zip(starts, itertools.pairwise(started()), strict=True):
            features, ok = jax.device_get(result.result() if isinstance(result, Future) else result)
            count = len(items) - start
            yield {name: rows[:count] for name, rows in features.items()}, ok[:count]


def _dtype(output: str) -> type:
    """Returns the dtype that an output is cached in. Feature maps are large, so float16."""
    return np.float32 if output == "pooled" else np.float16


@functools.lru_cache(maxsize=8)
def _forward(module: nn.Module, outputs: tuple[str, ...], mesh: Mesh) -> Callable[..., Any]:
    def forward(variables: Any, inputs: jax.Array, ok: jax.Array) -> Any:
        features = encoders.run(module, variables, inputs)
        return {name: features[name] for name in outputs}, ok

    return jax.jit(forward, out_shardings=sharding.replicated(mesh))


def _decode(view: View, path: Path | None) -> tuple[np.ndarray, bool]:
    if path:
        try:
            return view.pixels(open_photo(path)), True
        except PhotoError as error:
            _log.warning("%s It counts as missing.", error)
    return np.zeros((view.size, view.size, 3), np.uint8), False
