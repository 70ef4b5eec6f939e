"""Style names, and finding one as people type it."""

import difflib
import json
import unicodedata
from collections.abc import Iterable
from importlib import resources

from imagechat_jax.errors import UserError

CLASSES = json.loads(resources.files("imagechat_jax.text").joinpath("styles.json").read_bytes())

# The papers' 215 styles: the positive ones, then the neutral, then the negative.
STANDARD: tuple[str, ...] = tuple(name for names in CLASSES.values() for name in names)


def short_name(name: str) -> str:
    """Returns "Aloof" for "Aloof (Detached, Distant)"."""
    return name.partition("(")[0].strip() or name.strip()


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


class Styles:
    """An ordered list of styles. A style's id is its position."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(names)
        # Later entries win: a full name over a short one, and the first of two alike.
        numbered = list(enumerate(self.names))[::-1]
        self._ids = {_key(short_name(name)): number for number, name in numbered}
        self._ids |= {_key(name): number for number, name in numbered}

    def find(self, name: str) -> int | None:
        """Returns the id of a long or short name in any case, or None."""
        return self._ids.get(_key(name))

    def index(self, name: str) -> int:
        """Like `find`, but answers an unknown name with the nearest ones."""
        number = self.find(name)
        if number is not None:
            return number
        if not self.names:
            raise UserError(f"There is no style {name[:80]!r}, nor any other. Leave the style out.")
        raise UserError(
            f"There is no style {name[:80]!r}. The nearest of the {len(self.names)} styles: "
            f"{', '.join(self.nearest(name, 5))}."
        )

    def nearest(self, name: str, count: int, likeness: float = 0) -> list[str]:
        """Returns the short names most like this one, with at least that likeness from 0 to 1."""
        short = {_key(short_name(known)): short_name(known) for known in self.names}
        keys = difflib.get_close_matches(_key(short_name(name[:80])), short, count, likeness)
        return [short[key] for key in keys]

    def extended(self, found: Iterable[str]) -> "Styles":
        """Returns these styles, then in sorted order the names in `found` that they lack."""
        added: dict[str, str] = {}
        for name in sorted({name.strip() for name in found}):
            if name and self.find(name) is None:
                added.setdefault(_key(name), name)
        return Styles([*self.names, *added.values()])
