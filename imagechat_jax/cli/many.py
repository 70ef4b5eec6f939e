"""What `chat`, `ask` and `narrate` do with a folder or a JSON Lines file."""

import contextlib
import json
import sys
from collections.abc import Sequence
from typing import Any

from absl import flags

from imagechat_jax.batch import inputs
from imagechat_jax.cli import common
from imagechat_jax.errors import UserError


def define(values: flags.FlagValues) -> None:
    summary = "A JSON Lines file for many photos' results. Repeat the command to resume it."
    flags.DEFINE_string("output", None, summary, values)
    common.define_overwrite(values)


def is_wanted(arguments: Sequence[str], values: flags.FlagValues, *single: str) -> bool:
    """Whether the command is for a batch. If so, it refuses the flags that are for one photo."""
    if not (values.output or (arguments and inputs.is_batch(arguments[0]))):
        return False
    common.positional(arguments, "FOLDER or FILE.jsonl")
    if given := [name for name in single if values[name].value]:
        raise UserError(f"--{given[0]} is for one photo, and no --output. Leave it out.")
    return True


def run(command: str, source: str, values: flags.FlagValues, **options: Any) -> common.Output:
    """The status is 1 if any line failed."""
    from imagechat_jax.batch.runner import run_batch
    from imagechat_jax.core import allocator

    allocator.reuse_freed_memory()
    stdout, kept = sys.stdout, list[dict[str, Any]]()

    def show(record: dict[str, Any]) -> None:
        print(json.dumps(record), file=stdout, flush=True)

    output = values.output or (kept.append if values.json else show)
    with contextlib.redirect_stdout(sys.stderr):  # Libraries print too.
        counts = run_batch(command, source, output, overwrite=values.overwrite, **options)
    lines, failed, resumed = counts["lines"], counts["failed"], counts["resumed"]
    message = f"{lines - failed:,} of {lines:,} lines done"
    message += f", {resumed:,} of them earlier." if resumed else "."
    message += f' {failed:,} failed: see "error" in their lines.' if failed else ""
    print(message, file=sys.stderr)
    rest = {"output": values.output} if values.output else {"results": kept}
    return common.Output({**counts, **rest}, "", int(failed > 0))
