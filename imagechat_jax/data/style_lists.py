"""A data folder's own list of styles."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from imagechat_jax.data import text_files
from imagechat_jax.data.dialogue_formats import MAX_NAME_CHARACTERS
from imagechat_jax.data.problems import Problem, Report
from imagechat_jax.data.text_files import read_json_records

FILES = ("personalities.json", "personalities.txt")

# Such as "Positive Traits". ParlAI drops every line with these letters, "Traitor" too.
_HEADING = re.compile(r"\btraits?\b", re.IGNORECASE)


def read_styles(path: Path, report: Report) -> tuple[str, ...]:
    """Returns the distinct names in a JSON file, or in a text file that has one on each line."""
    if text_files.format_suffix(path) == ".json":
        found = _in_json(path, report)
    else:
        lines = text_files.read_lines(path, report)
        found = ((place, line) for place, line in lines if not _HEADING.search(line))
    names = []
    for place, name in found:
        if len(name) > MAX_NAME_CHARACTERS:
            message = f"A style has over {MAX_NAME_CHARACTERS:,} characters. Shorten it."
            report(Problem(path, place, message))
        elif name.strip():
            names.append(unicodedata.normalize("NFC", name.strip()))
    return tuple(dict.fromkeys(names))


def _in_json(path: Path, report: Report) -> Iterator[tuple[str, str]]:
    for place, value in read_json_records(path, report):
        for group in value.values() if isinstance(value, dict) else [[value]]:
            if not isinstance(group, list) or not all(isinstance(name, str) for name in group):
                report(Problem(path, "", "Make it a list of names, or an object of such lists."))
                return
            yield from ((place, name) for name in group)
