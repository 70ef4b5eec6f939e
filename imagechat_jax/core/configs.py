"""Named configs. Each module has `get_config(variant)`, like any ml-collections file."""

import runpy
from typing import Any

from ml_collections import ConfigDict

from imagechat_jax import registry
from imagechat_jax.core import checks, migration, outputs, sections, storage
from imagechat_jax.errors import UserError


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
    outputs.protect(name)
    with registry.running(name):
        get_config = runpy.run_path(name).get("get_config")
        if not callable(get_config):
            raise UserError(f"{name} defines no get_config(). Add one that returns a ConfigDict.")
        return get_config(variant) if variant else get_config()


def resolved(config: ConfigDict) -> ConfigDict:
    """Returns a checked copy whose paths are absolute, so that it means the same anywhere."""
    config = migration.completed(config)
    if not config.data.source:
        raise UserError("config.data.source is empty. Give --config.data.source=FOLDER.")
    checks.make_paths_absolute(config)
    check(config)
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


def task_classes(config: ConfigDict) -> list[Any]:
    """Returns the distinct tasks of the config's parts."""
    names = dict.fromkeys(part.task for part in parts(config).values())
    return [registry.lookup("task", name) for name in names]


def check(config: ConfigDict) -> None:
    """Raises `UserError` for a bad value in the tasks' own fields or the trainer's."""
    for task in task_classes(config):
        task.check(config)
    for part in parts(config).values():
        checks.check_fields(part, like=sections.base_config(part.task))
