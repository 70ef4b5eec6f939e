"""Tasks, presets, encoders and combiners by name: the package's own, and anyone's plug-ins."""

import contextlib
import functools
import importlib
import importlib.metadata
import os
import pkgutil
import re
import runpy
import traceback
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from imagechat_jax.errors import UserError

ENTRY_POINT = "imagechat_jax.plugins"

_PACKAGE = "imagechat_jax"
_entries: dict[str, dict[str, Any]] = {"task": {}, "preset": {}, "encoder": {}, "combiner": {}}

_Value = TypeVar("_Value")


def register(kind: str, name: str) -> Callable[[_Value], _Value]:
    """Returns a decorator that makes a class or function available to configs by `name`.

    Example:
      @imagechat_jax.register("combiner", "mean")
      class Mean(nn.Module):
          def __call__(self, vectors, present):
              return vectors.mean(axis=1, where=present[..., None])

    Registering a name again replaces it, so a notebook cell can be run twice. The package's own
    names cannot be replaced, because stored models rely on them. To put off an import until the
    name is used, register a string: `register("task", "mine")("my_package.task:MyTask")`.

    Args:
      kind: "task" for a `Task` subclass, "preset" for a `get_config(variant)` function,
        "encoder" for a photo or text encoder, or "combiner" for a Flax module.
      name: Letters, digits, `_` and `-`. Model folders store it.
    """
    _check_kind(kind)
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]{0,63}", name, re.ASCII):
        raise UserError(f"{name!r} cannot name a {kind}. Use letters, digits, _ and -.")

    def add(value: _Value) -> _Value:
        if not _is_built_in(value):
            _load_systems()
        if _is_built_in(earlier := _entries[kind].get(name)) and earlier != value:
            raise UserError(f"The {kind} {name!r} is built in. Register yours by another name.")
        _entries[kind][name] = value
        return value

    return add


def lookup(kind: str, name: str) -> Any:
    """Returns what was registered, for instance a built-in task to subclass.

    Example:
      class HardNegatives(imagechat_jax.lookup("task", "retrieval")): ...

      config = imagechat_jax.load_config("generative:smoke")
      task = imagechat_jax.lookup("task", config.task).prepare(config)
      variables = task.module.init(jax.random.key(0), task.blank_batch(2))  # A plain Flax module.
    """
    if not has(kind, name):
        raise UserError(
            f"There is no {kind} {name!r}: the plug-in that registers it is missing. Install it, "
            f"import it, or give its file as --plugin=FILE. Known: {', '.join(names(kind))}."
        )
    value = _entries[kind][name]
    return pkgutil.resolve_name(value) if isinstance(value, str) else value


def has(kind: str, name: str) -> bool:
    _check_kind(kind)
    _load_systems()
    if name not in _entries[kind]:
        _load_installed()
    return name in _entries[kind]


def names(kind: str) -> list[str]:
    _load_systems()
    _load_installed()
    return sorted(_entries[kind])


def load(plugin: str) -> None:
    """Runs a .py file or imports a module, for the names that it registers."""
    with running(plugin):
        if plugin.endswith(".py"):
            runpy.run_path(os.path.expanduser(plugin))
        else:
            importlib.import_module(plugin)


@contextlib.contextmanager
def running(name: str) -> Iterator[None]:
    """Turns an error in a user's own code into a message that names its line."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # The file is the user's own code, and may raise anything.
        lines = [
            at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == name
        ]
        place = f"{name}, line {lines[-1]}" if lines else name
        raise UserError(f"{place}: {type(error).__name__}: {error}. Mend the file.") from None


def _check_kind(kind: str) -> None:
    if kind not in _entries:
        raise UserError(f"{kind!r} is no kind of plug-in. Use one of {', '.join(_entries)}.")


def _is_built_in(value: Any) -> bool:
    """The package registers its own by their import paths, so that listing them is quick."""
    return isinstance(value, str) and value.startswith(f"{_PACKAGE}.")


@functools.cache
def _load_systems() -> None:
    """Each folder in `systems` is a plug-in that comes with the package."""
    systems = importlib.import_module(f"{_PACKAGE}.systems")
    for found in pkgutil.iter_modules(systems.__path__, f"{systems.__name__}."):
        importlib.import_module(found.name)


@functools.cache
def _load_installed() -> None:
    for entry in importlib.metadata.entry_points(group=ENTRY_POINT):
        try:
            entry.load()
        except Exception as error:  # It is someone else's code, and may raise anything.
            raise UserError(
                f"The plug-in {entry.name} ({entry.value}) failed to load: "
                f"{type(error).__name__}: {error}. Mend or uninstall it."
            ) from error
