"""Usage: imagechat download NAME DIR

Fetches image_chat or personality_captions, with the photos. Repeat the command to go on.
It first asks you to accept the terms of the photos' source, YFCC100M.
The exit status is 1 if some photos failed and are worth another try.
"""

import sys
from collections.abc import Sequence

from absl import flags

from imagechat_jax.cli import common
from imagechat_jax.data import yfcc
from imagechat_jax.data.dialogues import SPLITS
from imagechat_jax.data.download import download

_COLUMNS = ("photos", "present", "dead", "failed", "coverage")


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    flags.DEFINE_list("splits", list(SPLITS), "Splits whose photos to fetch, with commas.", values)
    flags.DEFINE_integer(
        "max_photos", None, "Fetch only each split's first N photos.", flag_values=values
    )
    flags.DEFINE_string("images", "", "Folder for the photos, in place of DIR/yfcc_images.", values)
    flags.DEFINE_integer("workers", 16, "Photos to fetch at once.", flag_values=values)
    flags.DEFINE_string("archive_url", "", "A mirror of the text's archive.", values)
    flags.DEFINE_string("photo_url", "", "A mirror of the photo host.", values)
    common.define_overwrite(values)
    flags.DEFINE_bool("accept_terms", False, "Accept YFCC100M's terms without being asked.", values)


def _accepts() -> bool:
    question = f"{yfcc.TERMS}\nDo you have permission, and accept these terms? [y/N] "
    return sys.stdin.isatty() and common.ask(question).lower() in ("y", "yes")


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    name, folder = common.positional(arguments, "NAME", "DIR")
    names = ("splits", "max_photos", "images", "workers", "archive_url", "photo_url", "overwrite")
    accepted = values.accept_terms or (values.max_photos != 0 and _accepts())
    options = {option: getattr(values, option) for option in names}
    result = download(name, folder, accept_terms=accepted, **options)
    rows = [
        [split, *(counts[column] for column in _COLUMNS)]
        for split, counts in (result["splits"] | {"all": result}).items()
    ]
    lines = [common.table([["split", *_COLUMNS], *rows]), f"The data is in {result['folder']}."]
    if result["dead"]:
        lines.append("Dead photos are gone from the host. dead_photos.json lists them.")
    if result["failed"]:
        lines.append("Repeat the command to try the failed photos again.")
    return common.Output(result, "\n".join(lines), 1 if result["failed"] else 0)
