"""--flagfile=FILE, in absl's format: a flag on each line, with # or // before a comment.

It is expanded before a command sees its flags, since --config decides which flags there are.
absl's own reader takes a byte order mark for part of the first flag.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from imagechat_jax.core import outputs, storage
from imagechat_jax.errors import UserError


def expand(argv: Iterable[str], within: tuple[Path, ...] = ()) -> Iterator[str]:
    """Yields the arguments, with each flagfile's in its place. A later flag wins."""
    rest = iter(argv)
    for argument in rest:
        if not (match := re.fullmatch(r"--?flagfile(?:=(.*))?", argument)):
            yield argument
            if argument == "--":
                yield from rest
            continue
        if not (name := next(rest, "") if match[1] is None else match[1]):
            raise UserError("--flagfile names no file. Write it as --flagfile=FILE.")
        if (path := storage.user_path(name).resolve()) in within:
            raise UserError(f"The flagfile {name} includes itself. Remove that line.")
        outputs.protect(path)
        yield from expand(_read(path), (*within, path))


def _read(path: Path) -> Iterator[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UserError(f"The flagfile {path} is not UTF-8 text. Save it as UTF-8.") from None
    for line in map(str.strip, text.split("\n")):
        if line and not line.startswith(("#", "//")):
            yield re.sub(r"^(--?[\w.]+)\s+(?![\s#-])", r"\1=", line)  # --name value
