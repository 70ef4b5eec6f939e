"""Pretrained files in a folder or on the Hugging Face hub.

A `source` is a folder, `owner/name` or `hf://owner/name[@revision]`. All of a source's files
come from one commit, and files that are already cached need no network.
"""

import contextlib
import dataclasses
import functools
import hashlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import safetensors

from imagechat_jax.core import manifest, storage
from imagechat_jax.core.sections import MINILM, SIGLIP
from imagechat_jax.data.photo_files import stays_inside
from imagechat_jax.errors import UserError

CONFIG, WEIGHTS, SHARDS = "config.json", "model.safetensors", "model.safetensors.index.json"
ADAPTER_CONFIG = "adapter_config.json"

# The starters refuse any other weights, so a later upload must not reach them.
_REVISIONS = {
    SIGLIP: "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    MINILM: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}
_NAME = re.compile(r"(?:hf://)?(\w[\w.-]*/[\w.-]+)(?:@(\w[\w./-]*))?")

Sizes = TypeVar("Sizes")


def revision(source: str) -> str | None:
    """Returns the commit that a source's files come from, or None for a folder."""
    return None if storage.user_path(source).is_dir() else _commit(*_parse(source))


def at(source: str, commit: str | None) -> str:
    """Returns the source held to a commit that `revision` once gave."""
    if commit is None or storage.user_path(source).is_dir():
        return source
    return f"hf://{_parse(source)[0]}@{commit}"


def find(source: str, filename: str) -> Path | None:
    """Returns one of a model's files, or None if the model has no such file."""
    if commit := revision(source):
        if not stays_inside(filename):  # It may come from a downloaded file.
            raise UserError(f"{filename} lies outside {source}. Name another model.")
        return _fetch(_parse(source)[0], commit, filename)
    path = storage.user_path(source) / filename
    return path if path.is_file() else None


def locate(source: str, filename: str) -> Path:
    """Returns one of a model's files."""
    if path := find(source, filename):
        return path
    raise UserError(f"{source} holds no {filename}. Name a model or a folder that does.")


def refuse_adapter(source: str) -> None:
    """transformers applies a folder's adapter, so reading its base alone gives another model."""
    if (storage.user_path(source) / ADAPTER_CONFIG).is_file():
        raise UserError(
            f"{source} holds a PEFT adapter, which imagechat does not read. Name the model that "
            "it was exported from, or merge it into its base with PEFT's merge_and_unload."
        )


def read_json(source: str, filename: str, optional: bool = False) -> Any:
    """Returns a JSON file's value. An `optional` file that the model lacks gives {}."""
    path = find(source, filename) if optional else locate(source, filename)
    return storage.read_json(path) if path else {}


def _parse(source: str) -> tuple[str, str]:
    if ".." in source or not (found := _NAME.fullmatch(source)):
        raise UserError(
            f"{source!r} is neither a folder nor a hub name such as owner/model "
            "or hf://owner/model@revision."
        )
    return found[1], found[2] or _REVISIONS.get(found[1], "main")


@functools.cache
def _commit(name: str, wanted: str) -> str:
    if re.fullmatch("[0-9a-f]{40}", wanted):
        return wanted
    for look in (_cached, _fetch):
        for filename in (CONFIG, WEIGHTS, manifest.MANIFEST):
            if isinstance(path := look(name, wanted, filename), Path):
                return path.parent.name  # The cache is laid out as snapshots/COMMIT/FILE.
    raise UserError(
        f"The hub has no model {name} with a {CONFIG}, {WEIGHTS} or {manifest.MANIFEST}. "
        "Check the name."
    )


def _cached(name: str, wanted: str, filename: str) -> Any:
    """Returns the file's path, None if the cache knows nothing of it, or a mark of absence."""
    import huggingface_hub  # Slow to import, and local folders do without it.

    found = huggingface_hub.try_to_load_from_cache(name, filename, revision=wanted)
    return Path(found) if isinstance(found, str) else found


def _fetch(name: str, wanted: str, filename: str) -> Path | None:
    import huggingface_hub
    from huggingface_hub import errors

    try:
        if known := _cached(name, wanted, filename):
            return known if isinstance(known, Path) else None
        return Path(huggingface_hub.hf_hub_download(name, filename, revision=wanted))
    except errors.GatedRepoError:
        raise UserError(
            f"{name} is gated. Accept its terms at huggingface.co/{name}, "
            "then run `hf auth login` or set HF_TOKEN."
        ) from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise UserError(
            f"The hub has no model {name}, and there is no such folder. Check the name. "
            "If it is private, run `hf auth login` or set HF_TOKEN."
        ) from None
    except errors.RevisionNotFoundError:
        raise UserError(f"{name} has no revision {wanted}. Name another.") from None
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # The hub's errors share no base class with its client's.
        cause = error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status == 404:  # A mirror's answer, without the hub's header for the kind of absence.
            return None
        if isinstance(error, OSError) and error.errno and error.strerror:
            raise  # A full disk or a read-only cache is no fault of the connection.
        if status:
            raise UserError(
                f"The hub refused {filename} of {name} (HTTP {status}). "
                "Check the name and HF_TOKEN, or try again later."
            ) from None
        raise UserError(
            f"Could not reach huggingface.co for {filename} of {name} "
            f"({type(cause).__name__}). It is needed once; a machine that is offline "
            "can use a copy of the Hugging Face cache, named by HF_HOME."
        ) from None


def weight_files(source: str) -> list[Path]:
    """Returns model.safetensors, or its shards."""
    commit = revision(source)
    has_shards = commit and isinstance(_cached(_parse(source)[0], commit, SHARDS), Path)
    if not has_shards and (single := find(source, WEIGHTS)):
        return [single]
    if not (index := find(source, SHARDS)):
        raise UserError(
            f"{source} holds no {WEIGHTS}. Weights in a .bin file are a pickle, and are not read: "
            "save the model again with transformers' `save_pretrained`, and name that folder."
        )
    try:
        names = sorted(set(storage.read_json(index)["weight_map"].values()))
        is_sound = all(Path(name).name == name for name in names)
    except (KeyError, TypeError, AttributeError):
        is_sound = False
    if not (is_sound and names):
        raise UserError(f"{index} does not list shards that lie beside it. Fetch it again.")
    return [locate(source, name) for name in names]


def weights_digest(source: str) -> str:
    """Returns the SHA-256 of the weights file, or of its shards' digests."""
    digests = [_file_digest(path) for path in weight_files(source)]
    return (
        digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    )


def _file_digest(path: Path) -> str:
    stat = path.stat()
    return _digest_once(str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@functools.cache
def _digest_once(path: str, *stamps: int) -> str:
    """Hashes a file once for all processes. The digest is cached as an empty file's name."""
    key = storage.digest(path, stamps)
    with contextlib.suppress(OSError, UserError):  # Chat works without a writable cache.
        for note in storage.cache_dir("weight_digests").glob(f"{key}.*"):
            return note.suffix[1:]
    digest = storage.file_digest(path)
    with contextlib.suppress(OSError, UserError):
        (storage.cache_dir("weight_digests") / f"{key}.{digest}").touch()
    return digest


def check_weights(source: str, expected: str, found: str | None = None) -> None:
    """Refuses weights other than those that a model was trained on. `found` is their digest."""
    found = weights_digest(source) if found is None else found
    if found != expected:
        raise UserError(
            f"The model was trained on features of other weights than {source} holds now "
            f"(SHA-256 {expected[:12]}, not {found[:12]}). Restore those weights, or train again."
        )


def sizes(kind: type[Sizes], config: Mapping[str, Any]) -> Sizes:
    """Returns a dataclass filled from a config.json, which leaves out default values."""
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: config[name] for name in names & config.keys()})


def open_weights(source: str) -> Iterator[Any]:
    """Yields each safetensors file, which stays open for as long as the caller keeps it."""
    for path in weight_files(source):
        try:
            yield safetensors.safe_open(path, framework="numpy")
        except safetensors.SafetensorError as error:
            raise UserError(f"{path} is damaged ({error}). Delete it and fetch it again.") from None


def has_tensor(source: str, name: str) -> bool:
    return any(name in set(file.keys()) for file in open_weights(source))


def read_weights(source: str, prefix: str = "", dtype: Any = np.float32) -> dict[str, np.ndarray]:
    """Returns the tensors whose names start with `prefix`, without it."""
    return {
        name.removeprefix(prefix): file.get_tensor(name).astype(dtype, copy=False)
        for file in open_weights(source)
        for name in list(file.keys())
        if name.startswith(prefix)
    }


def dense(weights: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    """Returns a PyTorch linear layer as Flax parameters."""
    return {"kernel": weights[f"{name}.weight"].T, "bias": weights[f"{name}.bias"]}


def norm(weights: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    """Returns a PyTorch layer norm as Flax parameters."""
    return {"scale": weights[f"{name}.weight"], "bias": weights[f"{name}.bias"]}


def same_shapes(first: Any, second: Any) -> bool:
    return bool(jax.tree.map(np.shape, first) == jax.tree.map(np.shape, second))
