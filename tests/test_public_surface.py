"""Pins the public interface. A line of public_surface.txt may be added, and never removed.

After a deliberate addition: python tests/test_public_surface.py > tests/public_surface.txt
"""

import dataclasses
import functools
import importlib
import inspect
import runpy
from pathlib import Path

from absl import flags
from flax import traverse_util

import imagechat_jax
from imagechat_jax.cli import main
from imagechat_jax.conversation import results
from imagechat_jax.web import api

PRESETS = {
    **dict.fromkeys(("retrieval", "generative", "narrative"), ("paper", "small", "best", "smoke")),
    "pretrain": ("paper", "small", "small_generative", "smoke"),
    "vlm": ("small", "best", "full", "smoke"),
}
RETURNED = (results.Answer, results.Narrative, results.Question, results.Sentence)


def _call(name, function):
    yield name
    for place, argument in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if argument.kind == argument.KEYWORD_ONLY else place
        default = "" if argument.default is argument.empty else f"={argument.default!r}"
        default = "=..." if " at 0x" in default else default
        if argument.name != "self":
            yield f"{name}({where}: {argument.name}{default})"


def _members(name, kind):
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
    for member, value in vars(kind).items():
        if member.startswith("_"):
            continue
        if isinstance(value, property | functools.cached_property):
            yield f"{name}.{member}"
        elif inspect.isroutine(value):
            yield from _call(f"{name}.{member}", getattr(kind, member))


def _names(module, prefix=""):
    for name in module.__all__:
        name, value = prefix + name, getattr(module, name)
        if inspect.ismodule(value):
            yield from _names(value, f"{name}.")
        elif isinstance(value, type) and issubclass(value, Exception):
            yield f"{name} is a {value.__base__.__name__}"
        else:
            has_arguments = callable(value) and not getattr(value, "_is_protocol", False)
            yield from _call(name, value) if has_arguments else [name]
            yield from _members(name, value) if isinstance(value, type) else ()


def python_names():
    yield from _names(imagechat_jax)
    for kind in RETURNED:
        yield from _members(kind.__name__, kind)


def commands():
    for name in main.COMMANDS:
        values = flags.FlagValues()
        importlib.import_module(f"imagechat_jax.cli.{name}").define(values, [name])
        yield from (f"{name} --{flag}" for flag in (*values, "json", "cache_dir", "plugin"))


def config_fields():
    for model, variants in PRESETS.items():
        for variant in variants:
            yield f"{model}:{variant}"
            fields = imagechat_jax.load_config(f"{model}:{variant}").to_dict()
            yield from (f"{model} {name}" for name in traverse_util.flatten_dict(fields, sep="."))


def routes():
    for route in api.form_routes(None).routes:
        name = f"{' '.join(route.methods)} /api{route.path}"
        yield name
        yield from (f"{name} {field}" for field in inspect.signature(route.endpoint).parameters)


def surface():
    kinds = {"python": python_names, "command": commands, "config": config_fields, "route": routes}
    return {f"{kind} {line}" for kind, lines in kinds.items() for line in lines()}


def test_the_surface_is_the_pinned_one():
    pinned = set(Path(__file__).with_name("public_surface.txt").read_text().splitlines())
    found = surface()
    assert not pinned - found, "Released programs may use these."
    assert not found - pinned, "Pin these if they are meant to stay for good."


def test_the_api_reference_is_current():
    script = runpy.run_path(str(Path(__file__).parents[1] / "docs/write_api.py"))
    assert script["PAGE"].read_text() == script["page"](), "Run python docs/write_api.py."


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
