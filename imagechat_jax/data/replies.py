"""The replies that a retrieval model may choose from."""

import itertools
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from imagechat_jax.core import storage
from imagechat_jax.data import text_files
from imagechat_jax.data.csv_records import has_header, read_csv_records
from imagechat_jax.data.dialogue_formats import MAX_TEXT_CHARACTERS
from imagechat_jax.data.dialogues import Dialogue, DialogueFolder, read_dialogue_file
from imagechat_jax.data.problems import refuse, refuse_or_warn
from imagechat_jax.errors import UserError

ANY_TURN = 0

_log = logging.getLogger(__name__)


class Candidate(NamedTuple):
    text: str
    turn: int = ANY_TURN
    style: str = ""
    subject: str = ""


def read_replies(source: storage.PathLike) -> list[Candidate]:
    """Returns the distinct replies in a data folder's train split, or in one file.

    The file holds dialogues, or a table with a `text` column and perhaps `turn`, `style` and
    `subject`, or one reply on each line.
    """
    path = storage.user_path(source)
    suffix = text_files.format_suffix(path)
    found: Iterable[Candidate]
    if path.is_dir() or str(source) == "synthetic":
        found = _from_dialogues(DialogueFolder(str(source)).read("train"))
    elif suffix in (".json", ".jsonl"):
        found = _from_dialogues(read_dialogue_file(path))
    elif suffix in (".csv", ".tsv") or has_header(path, "text", Candidate._fields[1:]):
        found = _from_table(path)
    else:
        found = _from_lines(path)
    replies = list(dict.fromkeys(reply for reply in found if reply.text))
    if not replies:
        raise UserError(f"{source} holds no replies. Add some, or check the path.")
    return replies


def _from_dialogues(dialogues: Iterable[Dialogue]) -> Iterator[Candidate]:
    for dialogue in dialogues:
        for turn, (text, style) in enumerate(zip(dialogue.texts, dialogue.styles, strict=True), 1):
            yield Candidate(text, turn, style)


def _from_table(path: Path) -> Iterator[Candidate]:
    row: dict[str, str] = {}
    for place, row in read_csv_records(path, ["text"], refuse_or_warn):
        if text_files.format_suffix(path) == ".csv" and (number := _cut_number(row)):
            raise UserError(
                f"{path}, {place}: the comma in {number} ends the text. Quote the whole text."
            )
        # pandas writes 2 as 2.0 in a column that has empty cells.
        turn = re.fullmatch(r"(\d{1,4})(?:[.,]0+)?", row.get("turn") or str(ANY_TURN))
        if not turn:
            shown = row["turn"][:40]
            raise UserError(f"{path}, {place}: the turn is {shown!r}. Make it 1, 2, 3... or empty.")
        text = _checked(row["text"], path, place)
        yield Candidate(text, int(turn[1]), row.get("style", ""), row.get("subject", ""))
    if unread := [name for name in row if name and name not in Candidate._fields]:
        message = "%s: the column %s is not read. Only %s are."
        _log.warning(message, path, ", ".join(unread[:5]), ", ".join(Candidate._fields))


def _cut_number(row: dict[str, str]) -> str:
    """Returns a number such as 1,000 if its comma has pushed its end into the next column."""
    following = dict(itertools.pairwise(row)).get("text", "")
    start = re.search(r"\b\d{1,3}$", row["text"])
    end = re.match(r"\d{3}\b", row[following]) if following in Candidate._fields[1:] else None
    return f"{start[0]},{end[0]}" if start and end else ""


def _from_lines(path: Path) -> Iterator[Candidate]:
    lines = list(text_files.read_lines(path, refuse))
    tabbed = [place for place, line in lines if "\t" in line]
    if tabbed and 2 * len(tabbed) >= len(lines):  # A stray tab in a long list is only white space.
        raise UserError(
            f"{path}, {tabbed[0]}: tabs make this look like a table. Add a header that names "
            "the column `text`, or remove the tabs."
        )
    for place, line in lines:
        yield Candidate(_checked(line, path, place))


def _checked(text: str, path: Path, place: str) -> str:
    if not text:
        raise UserError(f"{path}, {place}: the text is empty. Fill it in, or delete the row.")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise UserError(
            f"{path}, {place}: the reply has over {MAX_TEXT_CHARACTERS:,} characters. Shorten it."
        )
    return unicodedata.normalize("NFC", text)
