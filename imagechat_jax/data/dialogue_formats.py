"""Turning a record of Image-Chat, Personality-Captions or IGC into a checked dialogue."""

import dataclasses
import difflib
import functools
import json
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from imagechat_jax.data import photo_files, text_files
from imagechat_jax.data.csv_records import identifier, read_csv_records
from imagechat_jax.data.problems import Problem, RecordError, Report
from imagechat_jax.data.text_files import cell_items, read_json_records, with_plain_keys

MAX_TEXT_CHARACTERS = 10_000
MAX_NAME_CHARACTERS = 1_000
MAX_TURNS = 1_000
MAX_LISTED_TEXTS = 5_000  # Every turn's row is padded to its split's longest list.

_IGC_COLUMNS = ("id", "context", "question", "response")
_KEYS = {"image", "image_hash", "dialog", "candidates", "personality", "comment", "500_candidates"}
_OPTIONAL_KEYS = ("candidates", "additional_comments", "personality")
_SHAPE = '{"image_hash": "...", "dialog": [[style, text], ...]}'


@dataclasses.dataclass(frozen=True)
class Dialogue:
    """A conversation about one photo. `styles` and `texts` have an item for each turn."""

    photo: str  # The image hash or relative path. Empty if there is no photo.
    styles: tuple[str, ...]  # Empty where a turn has no style.
    texts: tuple[str, ...]
    # Nothing, or for each turn the replies to rank, with the true one among them.
    candidates: tuple[tuple[str, ...], ...] = ()
    references: tuple[str, ...] = ()  # Further right answers for the last turn.
    first_target: int = 0  # Earlier turns are context only.
    # Of the last turn, a longer list in which its reply and its references are all right.
    reference_candidates: tuple[str, ...] = ()


def parse_file(path: Path, report: Report) -> Iterator[tuple[str, Dialogue]]:
    """Yields each sound dialogue with its place, and reports all the rest."""
    is_table = text_files.format_suffix(path) == ".csv"
    silent = True

    def note(problem: Problem) -> None:
        nonlocal silent
        silent = silent and problem.severity != "error"
        report(problem)

    rows = read_csv_records(path, _IGC_COLUMNS, note) if is_table else read_json_records(path, note)
    for place, record in rows:
        silent = False
        fields = _Fields()
        dialogue = _igc(record, fields) if is_table else _from_json(with_plain_keys(record), fields)
        for message in fields.errors:
            report(Problem(path, place, message))
        if dialogue and not fields.errors:
            for message in fields.warnings:
                report(Problem(path, place, message, "warning"))
            yield place, dialogue
    if silent:
        report(Problem(path, "", "The file holds no dialogues. Add some, or remove the file."))


def format_name(path: Path) -> str:
    """Returns the data set whose layout the file has. Users' dialogues have Image-Chat's."""
    if text_files.format_suffix(path) == ".csv":
        return "igc"
    _, first = next(read_json_records(path, lambda problem: None), ("", None))
    return "personality_captions" if _is_caption(with_plain_keys(first)) else "image_chat"


class _Fields:
    """Checks one record's values. A faulty one is noted and replaced, so checking goes on."""

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.warnings: list[str] = []

    def wrong(self, what: str, value: Any, expected: str) -> None:
        shown = json.dumps(value)
        shown = shown if len(shown) <= 60 else f"{shown[:60]}..."
        self.errors.append(f"{what} is {shown}. Make it {expected}.")

    def text(self, value: Any, what: str, limit: int = MAX_TEXT_CHARACTERS) -> str:
        """Returns it with accents in one form, so that texts that look equal are equal."""
        return unicodedata.normalize("NFC", self._string(value, what, limit))

    def _string(self, value: Any, what: str, limit: int) -> str:
        if not isinstance(value, str):
            self.wrong(what, value, "text in quotation marks")
        elif len(value) > limit:
            self.errors.append(f"{what} has over {limit:,} characters. Shorten it.")
        elif "\0" in value:
            self.errors.append(f"{what} holds a NUL character. Remove it.")
        else:
            return value.strip()
        return ""

    def texts(self, value: Any, what: str) -> tuple[str, ...]:
        if not isinstance(value, list):
            self.wrong(what, value, "a list of texts")
            return ()
        if len(value) > MAX_LISTED_TEXTS:
            self.errors.append(f"{what}: there are over {MAX_LISTED_TEXTS:,}. Keep fewer.")
            return ()
        each = f"An item of {what[0].lower()}{what[1:]}"
        known = len(self.errors)
        # One faulty item speaks for the list, however long it is.
        return tuple(self.text(item, each) for item in value if len(self.errors) == known)

    def style(self, value: Any, turn: int) -> str:
        what = f"The style of turn {turn}"
        return "" if value is None else self.text(value, what, MAX_NAME_CHARACTERS)

    def utterance(self, value: Any, turn: int) -> str:
        text = self.text(value, f"The text of turn {turn}")
        if not text:
            self.warnings.append(f"The text of turn {turn} is empty.")
        return text

    def photo(self, value: Any) -> str:
        if value is None:
            return ""
        value = str(value) if type(value) is int else value
        name = self._string(value, "The photo's name", MAX_NAME_CHARACTERS).replace("\\", "/")
        if name and not photo_files.stays_inside(name):
            self.wrong("The photo's path", name, "a path within the data or photo folder")
        return name

    def candidates(self, value: Any, reply: str, turn: int) -> tuple[str, ...]:
        what = f"The candidates of turn {turn}"
        if isinstance(value, dict) and "100" in value:
            value = value["100"]
        if not isinstance(value, list) or not value:
            self.wrong(f"The candidate list of turn {turn}", value, '{"100": [text, ...]}')
            return ()
        found = self.texts(value, what)
        if reply in found:
            return found
        self.warnings.append(f"{what} lack the true reply, so it is added to them.")
        return (*found, reply)


def _is_caption(record: Any) -> bool:
    return isinstance(record, dict) and "comment" in record and "dialog" not in record


@functools.lru_cache(maxsize=256)
def _nearest_key(key: str) -> str:
    return next(iter(difflib.get_close_matches(key, _OPTIONAL_KEYS, 1, 0.7)), "")


def _from_json(record: Any, fields: _Fields) -> Dialogue | None:
    if not isinstance(record, dict):
        fields.wrong("The record", record, _SHAPE)
        return None
    name = record.get("image")
    photo = fields.photo(record.get("image_hash") if name in (None, "") else name)
    if not photo and (unused := record.keys() - _KEYS):
        fields.warnings.append(
            f'The record has no "image_hash" or "image", and its key {min(unused)[:40]!r} '
            "is not read."
        )
    for key in sorted(record.keys() - _KEYS):
        if (meant := _nearest_key(key[:40])) and meant not in record:
            fields.warnings.append(
                f'The key {key[:40]!r} is not read. Is it meant to be "{meant}"?'
            )
    if _is_caption(record):
        return _caption(record, photo, fields)
    if "dialog" not in record:
        keys = ", ".join(repr(key[:40]) for key in list(record)[:8]) or "none"
        fields.errors.append(f'The record has no "dialog" (its keys: {keys}). Make it {_SHAPE}.')
        return None
    return _image_chat(record, photo, fields)


def _image_chat(record: dict[str, Any], photo: str, fields: _Fields) -> Dialogue | None:
    turns = record["dialog"]
    if not isinstance(turns, list) or not turns:
        fields.wrong('"dialog"', turns, "a list of one or more [style, text] pairs")
        return None
    if len(turns) > MAX_TURNS:
        fields.errors.append(f"The dialogue has over {MAX_TURNS:,} turns. Split it.")
        return None
    styles, texts = [], []
    for number, turn in enumerate(turns, 1):
        if not isinstance(turn, list) or len(turn) != 2:
            fields.wrong(f"Turn {number}", turn, "[style, text], with null for no style")
            turn = [None, ""]
        styles.append(fields.style(turn[0], number))
        texts.append(fields.utterance(turn[1], number))
    lists = record.get("candidates") or []
    if lists and (not isinstance(lists, list) or len(lists) != len(turns)):
        fields.wrong('"candidates"', lists, f"a list with an item for each turn ({len(turns)})")
        return None
    candidates = (fields.candidates(item, texts[i], i + 1) for i, item in enumerate(lists))
    return Dialogue(photo, tuple(styles), tuple(texts), tuple(candidates))


def _caption(record: dict[str, Any], photo: str, fields: _Fields) -> Dialogue:
    text = fields.utterance(record["comment"], 1)
    listed = record.get("candidates")
    return Dialogue(
        photo,
        styles=(fields.style(record.get("personality"), 1),),
        texts=(text,),
        candidates=(fields.candidates(listed, text, 1),) if listed else (),
        references=fields.texts(record.get("additional_comments") or [], '"additional_comments"'),
        reference_candidates=fields.texts(record.get("500_candidates") or [], '"500_candidates"'),
    )


def _igc(row: dict[str, str], fields: _Fields) -> Dialogue:
    """Returns the response task: the context and the question are given."""
    texts = tuple(fields.utterance(row[name], i) for i, name in enumerate(_IGC_COLUMNS[1:], 1))
    photo, listed = "", []
    try:
        photo = fields.photo(identifier(row["id"]))
        listed = cell_items(row.get("multiref_responses", ""), "***")
    except RecordError as error:
        fields.errors.append(str(error))
    others = fields.texts(listed, "multiref_responses")
    references = tuple(text for text in others if text and text != texts[-1])
    return Dialogue(photo, ("",) * 3, texts, (), references, first_target=2)
