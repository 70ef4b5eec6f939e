"""Features of many photos: batched, sharded over devices, cached and resumable."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import linen as nn
from jax.sharding import Mesh

from imagechat_jax import progress, sharding, storage
from imagechat_jax.data import photo_contents
from imagechat_jax.data.photos import View, open_photo
from imagechat_jax.errors import PhotoError
from imagechat_jax.features import backbones, precision
from imagechat_jax.features.store import RowStore
from imagechat_jax.models.resnet import ResNet

_CHUNK = 256  # An interruption loses at most about this many photos' work.
# JAX 0.10's default convolutions leave cores idle, which costs a ResNet a tenth of its speed.
_HAS_SLOW_CONVOLUTIONS = jax.__version_info__ < (0, 11)

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class PhotoFeatures:
    """Row i belongs to photo i. Where `present` is False the row is zero."""

    arrays: dict[str, np.ndarray]
    present: np.ndarray


def extract(
    backbone: backbones.Backbone,
    paths: Sequence[Path | None],
    outputs: tuple[str, ...] = ("pooled",),
) -> PhotoFeatures:
    """Returns memory-mapped features: `pooled` as float32 and maps as float16.

    A photo that is None or unreadable is marked absent; an unreadable one is also named.
    """
    kind = storage.digest(backbone.identity)
    kind += precision.cache_suffix() if backbone.siglip_sizes else ""
    folder = storage.cache_dir("photo_features") / kind
    stores = {name: RowStore(folder / name) for name in outputs}

    def is_cached(key: str) -> bool:
        return all(key in store for store in stores.values())

    keys = photo_contents.digests(paths)
    sharding.require_same(storage.digest(kind, keys), "their photos or backbone")
    unique = [(key, path) for key, path in dict(zip(keys, paths, strict=True)).items() if key]
    lacking = sharding.any_host(np.array([not is_cached(key) for key, _ in unique], bool))
    todo = [(key, path) for (key, path), due in zip(unique, lacking, strict=True) if due and path]
    for done, features in _compute(backbone, todo, outputs):
        for name, store in stores.items():
            store.add(done, features[name])

    found = [key if key and is_cached(key) else None for key in keys]
    present = np.array([key is not None for key in found], bool)
    if present.any():
        return PhotoFeatures({name: stores[name].gather(found) for name in outputs}, present)
    shapes = backbone.shapes()
    zeros: dict[str, np.ndarray] = {
        name: np.zeros((len(paths), *shapes[name]), _dtype(name)) for name in outputs
    }
    return PhotoFeatures(zeros, present)


def _dtype(output: str) -> type:
    return np.float32 if output == "pooled" else np.float16


def _decode(view: View, path: Path | None) -> tuple[np.ndarray, bool]:
    if path:
        try:
            return view.pixels(open_photo(path)), True
        except PhotoError as error:
            _log.warning("%s It counts as missing.", error)
    return np.zeros((view.size, view.size, 3), np.uint8), False


@functools.lru_cache(maxsize=8)
def _forward(module: nn.Module, outputs: tuple[str, ...], mesh: Mesh) -> Callable[..., Any]:
    """Every host gets every row's features, and learns whether its photo could be read."""
    options = {}
    # Not with a photo's own statistics, whose rounding error Eigen makes four times larger.
    is_plain_resnet = isinstance(module, ResNet) and not module.own_statistics
    if is_plain_resnet and jax.default_backend() == "cpu" and _HAS_SLOW_CONVOLUTIONS:
        options["xla_cpu_experimental_ynn_fusion_type"] = ""  # Eigen's kernels instead.
    return jax.jit(
        lambda variables, pixels, ok: (backbones.run(module, outputs, variables, pixels), ok),
        out_shardings=sharding.replicated(mesh),
        compiler_options=options,
    )


def _compute(
    backbone: backbones.Backbone, todo: list[tuple[str, Path]], outputs: tuple[str, ...]
) -> Iterator[tuple[list[str], dict[str, np.ndarray]]]:
    """Yields the keys and features of the readable photos, a chunk at a time."""
    if not todo:
        return
    mesh = sharding.make_mesh()
    # Small batches stay in a CPU's cache; accelerators want large ones.
    size = mesh.size * (4 if jax.default_backend() == "cpu" else 32)
    module, variables = backbone.network
    if backbone.siglip_sizes:
        variables = precision.of_weights(variables)
    variables = sharding.to_devices(variables, sharding.replicated(mesh))
    forward = _forward(module, outputs, mesh)
    keys: list[str] = []
    rows: list[dict[str, np.ndarray]] = []
    bar = progress.bar(f"Features from {backbone.name}", total=len(todo), unit="photo")
    with ThreadPoolExecutor() as pool, bar:

        def start_decoding(start: int) -> Iterator[tuple[np.ndarray, bool]]:
            paths = [path for _, path in todo[start : start + size]]
            mine = [*paths, *[None] * size][sharding.host_rows(size)]
            return pool.map(lambda path: _decode(backbone.view, path), mine)

        def started() -> Iterator[Any]:
            upcoming = start_decoding(0)
            for start in range(0, len(todo), size):
                current, upcoming = upcoming, start_decoding(start + size)
                batch = [np.stack(column) for column in zip(*current, strict=True)]
                yield forward(variables, *sharding.from_host_rows(batch, mesh))
            yield None

        # The next batch is queued before this one is fetched, so the device never waits.
        for start, (result, _) in zip(itertools.count(0, size), itertools.pairwise(started())):
            features, ok = jax.device_get(result)
            keys += [todo[start + row][0] for row in np.flatnonzero(ok)]
            rows.append({name: features[name][ok].astype(_dtype(name)) for name in outputs})
            bar.update(min(size, len(todo) - start))
            if keys and (len(keys) >= _CHUNK or start + size >= len(todo)):
                yield keys, {name: np.concatenate([row[name] for row in rows]) for name in outputs}
                keys, rows = [], []
