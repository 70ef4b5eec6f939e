"""Named configs. Each module has `get_config(variant)`, like any ml-collections file."""

import contextlib
import runpy
import traceback
from collections.abc import Iterator

from ml_collections import ConfigDict

from imagechat_jax import registry
from imagechat_jax.core import checks, migration, storage
from imagechat_jax.errors import UserError

registry.register("preset", "finetune")("imagechat_jax.core.finetune:get_config")


def load(spec: str) -> ConfigDict:
    """Returns the config for a bundled name or a Python file, then perhaps `:variant`."""
    name, _, variant = spec.partition(":")
    if name.endswith(".py") and storage.user_path(name).is_file():
        config = _from_file(str(storage.user_path(name)), variant)
    elif registry.has("preset", name):
        get_config = registry.lookup("preset", name)
        config = get_config(variant) if variant else get_config()
    else:
        known = ", ".join(registry.names("preset"))
        raise UserError(f"{name!r} is neither a .py file nor one of {known}.")
    if not isinstance(config, ConfigDict) or not ("task" in config or "parts" in config):
        raise UserError(f"get_config() in {name} must return a preset from load_config().")
    return config.lock()


def _from_file(name: str, variant: str) -> object:
    with running(name):
        get_config = runpy.run_path(name).get("get_config")
        if not callable(get_config):
            raise UserError(f"{name} defines no get_config(). Add one that returns a ConfigDict.")
        return get_config(variant) if variant else get_config()


@contextlib.contextmanager
def running(name: str) -> Iterator[None]:
    """Turns an error in a user's config file into a message that names its line."""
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


def resolved(config: ConfigDict) -> ConfigDict:
    """Returns a checked copy whose paths are absolute, so that it means the same anywhere."""
    config = migration.completed(config)
    if not config.data.source:
        raise UserError("config.data.source is empty. Give --config.data.source=FOLDER.")
    checks.make_paths_absolute(config)
    checks.check(config)
    return config


def parts(config: ConfigDict) -> dict[str, ConfigDict]:
    """Returns each part's config, in the order of training.

    A model of several parts lists them in `parts`, and has a section for each. A part sees
    its own section and all that is outside the sections.
    """
    if "parts" not in config:
        return {config.task: config}
    sections = {k: v for k, v in config.items() if isinstance(v, ConfigDict) and "task" in v}
    shared = {k: v for k, v in config.items() if k not in sections and k != "parts"}
    if unknown := set(config.parts) - set(sections):
        raise UserError(f"config.parts names {unknown.pop()}. Choose from {', '.join(sections)}.")
    return {name: ConfigDict({**shared, **sections[name]}) for name in config.parts}
