"""What the commands share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from absl import flags

from imagechat_jax.errors import UserError


class Output(NamedTuple):
    """A command's result: `data` is printed with --json, and `text` without."""

    data: dict[str, Any]
    text: str
    status: int = 0


def positional(arguments: Sequence[str], *names: str) -> Sequence[str]:
    """Returns the arguments, if there is exactly one for each name."""
    if len(arguments) < len(names):
        raise UserError(f"{names[len(arguments)]} is missing. See --help.")
    if len(arguments) > len(names):
        raise UserError(
            f"Unexpected argument {arguments[len(names)]!r}. Quote text that has spaces, "
            "and write flags as --name=value."
        )
    return arguments


def required(values: flags.FlagValues, name: str) -> Any:
    if not values[name].value:
        raise UserError(f"--{name} is needed: {values[name].help}")
    return values[name].value


def define_overwrite(values: flags.FlagValues) -> None:
    summary = "Replace files that are in the output's way. An input is never replaced."
    flags.DEFINE_bool("overwrite", False, summary, values)


def table(rows: Sequence[Sequence[Any]]) -> str:
    """Lines up rows under the first, with one decimal for floats."""
    cells = [[f"{x:.1f}" if isinstance(x, float) else str(x) for x in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip()
        for name, *rest in cells
    )


def ask(prompt: str) -> str:
    """Returns a typed line, or an empty one once the input has ended."""
    try:
        return input(prompt).strip()
    except EOFError:
        print()
        return ""
