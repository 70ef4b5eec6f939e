"""Usage: imagechat validate DIR

Checks a folder of dialogues, annotations or chats, or one file of chats. It lists every
problem and prints statistics.
The exit status is 2 if there are errors, and 0 if there are only warnings.
"""

from collections.abc import Sequence
from typing import Any

from absl import flags

from imagechat_jax.cli import common
from imagechat_jax.data.problems import Problem
from imagechat_jax.data.validation import validate

_TURNS_SHOWN = 10


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    flags.DEFINE_string("images", "", "Folder of the photos, if not in DIR.", values)
    flags.DEFINE_bool(
        "decode_photos", False, "Also open every photo, to find damaged ones.", values
    )


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    (source,) = common.positional(arguments, "DIR")
    result = validate(source, values.images, decode_photos=values.decode_photos)
    parts = [_split_text(split, summary) for split, summary in result["splits"].items()]
    parts.append("\n".join(_annotations_text(*item) for item in result["annotations"].items()))
    parts.append("\n".join(f"{p['severity']}: {Problem(**p)}" for p in result["problems"]))
    parts.append(f"Errors: {result['errors']:,}. Warnings: {result['warnings']:,}.")
    return common.Output(result, "\n\n".join(filter(None, parts)), 2 if result["errors"] else 0)


def _annotations_text(split: str, summary: dict[str, Any]) -> str:
    records = ", ".join(f"{count:,} {kind}" for kind, count in summary["records"].items())
    line = (
        f"{split}: {summary['images']:,} photos ({summary['missing_images']:,} missing); "
        f"records: {records}"
    )
    if "files" in summary:
        line += (
            f" ({summary['text_only']:,} name no photo, {summary['unanswered']:,} end without a "
            f"reply, the longest has {summary['max_words']:,} words)"
        )
    return "\n  ".join([line, *summary.get("files", ())])


def _split_text(split: str, summary: dict[str, Any]) -> str:
    lines = [
        f"{split}: {summary['dialogues']:,} dialogues ({summary['dialogues_without_image']:,} "
        f"name no photo), {summary['images']:,} photos ({summary['missing_images']:,} missing)"
    ]
    if rows := [[number, *turn.values()] for number, turn in summary["turns"].items()]:
        header = ["turn", *(name.replace("_", " ") for name in summary["turns"]["1"])]
        lines.append(common.table([header, *rows[:_TURNS_SHOWN]]))
    if len(rows) > _TURNS_SHOWN:
        lines.append(f"--json has the turns up to {len(rows)}.")
    return "\n".join(lines)
