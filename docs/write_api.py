"""Writes docs/api.md from the public names' signatures and docstrings: python docs/write_api.py"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagechat_jax

PAGE = Path(__file__).with_name("api.md")
HEAD = """# API reference

Every public name of `imagechat_jax`, with the start of its docstring; `help()` gives the rest.
[Extending](extending.md) shows them in use. `python docs/write_api.py` generates this page.
"""


def signature(value: Any) -> str:
    """Without annotations, and with `...` for a default that has no short, stable spelling."""
    if not callable(value) or (isinstance(value, type) and issubclass(value, Exception)):
        return ""
    if getattr(value, "_is_protocol", False):
        return ""
    words = []
    for name, argument in inspect.signature(value).parameters.items():
        if name == "self" or (name in ("parent", "name") and hasattr(value, "apply")):  # Flax's.
            continue
        if argument.kind == argument.KEYWORD_ONLY and not any(w.startswith("*") for w in words):
            words.append("*")
        plain = str(argument.replace(annotation=argument.empty))
        words.append(plain if re.fullmatch(r"[^<]{,40}", plain) else f"{name}=...")
    return f"({', '.join(words)})"


def summary(value: Any) -> str:
    text = (value.__doc__ or "") if callable(value) or isinstance(value, property) else ""
    is_generated = text.startswith(f"{getattr(value, '__name__', '')}(")  # A dataclass's.
    return "" if is_generated else " ".join(text.partition("\n\n")[0].split())


def entry(name: str, value: Any, indent: str = "") -> Iterator[str]:
    told = summary(value)
    yield f"{indent}- `{name}{signature(value)}`{': ' if told else ''}{told}"
    for member, own in vars(value).items() if isinstance(value, type) else ():
        is_method = inspect.isfunction(own) or isinstance(own, classmethod | property)
        if is_method and not member.startswith("_") and own.__doc__:
            yield from entry(member, getattr(value, member), "  ")


def page() -> str:
    values = {name: getattr(imagechat_jax, name) for name in imagechat_jax.__all__}
    modules = {name: value for name, value in values.items() if inspect.ismodule(value)}
    lines = [HEAD, "## imagechat_jax\n"]
    for name, value in values.items():
        lines += () if name in modules else entry(name, value)
    for name, module in modules.items():
        lines += [f"\n## imagechat_jax.{name}\n", (module.__doc__ or "").partition("\n")[0], ""]
        for member in module.__all__:
            lines += entry(member, getattr(module, member))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
