"""ParlAI's list of styles, which its retrieval checkpoints depend on but do not hold."""

import logging
from pathlib import Path

from imagechat_jax.errors import UserError
from imagechat_jax.parlai.options import OptFile
from imagechat_jax.text.styles import STANDARD

_PLACE = "personality_captions/personalities.txt"

_log = logging.getLogger(__name__)


def locate(checkpoint: Path, options: OptFile) -> Path | None:
    """Looks in the ParlAI data folder that holds the checkpoint, then in the one it trained on."""
    folders = [*checkpoint.absolute().parents[:4], Path(options.get("datapath", "."))]
    return next((folder / _PLACE for folder in folders if (folder / _PLACE).is_file()), None)


def read(path: Path) -> list[str]:
    """Returns a name for each row of ParlAI's table, and "" for a row that no style reaches."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = [line for line in file if "Trait" not in line]
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as that.") from None
    # ParlAI cuts each line's last character, even a letter. Of two alike it uses the later.
    return [
        line[:-1] if line.endswith("\n") and line not in lines[n + 1 :] else ""
        for n, line in enumerate(lines)
    ]


def for_table(path: Path | None, count: int) -> list[str]:
    """Returns the names of a retrieval checkpoint's `count` styles."""
    names = read(path) if path else list(STANDARD)
    if len(names) != count:
        raise UserError(
            f"The checkpoint has {count} styles, but {path or 'the standard list'} has "
            f"{len(names)}. Give the {_PLACE} that it was trained with as --styles."
        )
    if path is None:
        _log.warning(
            "No %s was found, so the styles are taken in the standard order. "
            "If you have the file, give it as --styles.",
            _PLACE,
        )
    return names
