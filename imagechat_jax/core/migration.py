"""Giving a config the fields that its task has gained since the config was stored."""

import copy
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from imagechat_jax import registry


class NewDefault(NamedTuple):
    """In `Task.added_fields`: a field whose presets do not keep the earlier behaviour."""

    was: Any  # What a config that lacks the field means.
    now: Any  # What the presets give.


def completed(config: ConfigDict) -> ConfigDict:
    """Returns a copy in which each field that was lacking keeps the behaviour it had."""
    config = copy.deepcopy(config)
    with config.unlocked():
        for section, name, values in _added(config):
            if name not in section:
                section[name] = values.was
    return config


def essentials(config: ConfigDict) -> ConfigDict:
    """Returns a copy without the added fields that change nothing, so that its digest lasts."""
    config = completed(config)
    with config.unlocked():
        for section, name, values in _added(config):
            if name in section and section[name] == ConfigDict({name: values.was})[name]:
                del section[name]
    return config


def with_earlier_defaults(config: ConfigDict, begun: ConfigDict) -> ConfigDict:
    """Returns a copy with the new defaults undone that the `begun` run lacks."""
    config = completed(config)
    theirs = [section[name] for section, name, _ in _added(completed(begun))]
    ours = list(_added(config))
    if len(theirs) != len(ours):  # Another kind of model, which the caller refuses.
        return config
    for place, (section, name, values) in enumerate(ours):
        if section[name] == values.now and theirs[place] == values.was:
            section[name] = values.was
    return config


def earlier_versions(config: ConfigDict) -> Iterator[ConfigDict]:
    """Yields a copy for each set of new defaults undone, all first. Their order is not known."""
    config = completed(config)
    names = {name for at, name, values in _added(config) if values.was != values.now == at[name]}
    for count in range(len(names), 0, -1):
        for undone in itertools.combinations(sorted(names), count):
            for section, name, values in _added(earlier := copy.deepcopy(config)):
                if name in undone and section[name] == values.now:
                    section[name] = values.was
            yield earlier


def _added(config: ConfigDict) -> Iterator[tuple[ConfigDict, str, NewDefault]]:
    """Yields each added field's section, name and values. A section that is absent gains none."""
    parts = [part for part in config.values() if isinstance(part, ConfigDict) and "task" in part]
    for part in parts if "parts" in config else [config]:
        for path, value in registry.lookup("task", part.task).all_added_fields().items():
            *sections, name = path.split(".")
            # A part also sees the sections that lie outside all parts.
            section = config if sections and sections[0] not in part else part
            for step in sections:
                section = section.get(step) if isinstance(section, ConfigDict) else None
            if isinstance(section, ConfigDict):
                values = value if isinstance(value, NewDefault) else NewDefault(value, value)
                yield section, name, values
