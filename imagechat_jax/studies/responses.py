"""A study's answers as one flat table, which reports and exports both read."""

import dataclasses
import datetime
import json
import sqlite3
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from imagechat_jax.errors import UserError
from imagechat_jax.studies.screens import Screen, Value
from imagechat_jax.studies.store import Study

_K = TypeVar("_K", bound=Hashable)
_ANSWERED = """
    SELECT screens.*, split, is_person
    FROM screens JOIN items ON items.id = item JOIN raters ON name = rater
    WHERE answer IS NOT NULL ORDER BY answered_at
"""


@dataclasses.dataclass(frozen=True)
class Response:
    """One field's value, for one of the systems behind its card."""

    rater: str
    is_person: bool
    item: int
    screen: int
    follows: int | None  # The screen before this one in its item.
    split: str
    photo: str
    turn: int
    style: str
    history: tuple[str, ...]
    system: str
    text: str
    position: int  # Of the card on the screen, from 1.
    measure: str
    options: tuple[str, ...]  # In the order shown.
    picked: int | None  # The option's position, from 1.
    value: Value
    seconds: float
    answered_at: str


def read(study: Study, automated: bool) -> list[Response]:
    """Returns people's responses or automated raters'. The two are never pooled."""
    with study.reading() as database:
        rows = database.execute(_ANSWERED).fetchall()
    wanted = [row for row in rows if row["is_person"] != automated]
    if not wanted:
        who = "automated rater" if automated else "person"
        flag = "Leave out" if automated else "Add"
        remedy = f"{flag} --automated for the other {len(rows):,}." if rows else "Serve it first."
        raise UserError(f"No {who} has given an answer in {study.path}. {remedy}")
    return [response for row in wanted for response in _responses(row)]


def grouped(rows: Iterable[Response], key: Callable[[Response], _K]) -> dict[_K, list[Response]]:
    groups: dict[_K, list[Response]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def _responses(row: sqlite3.Row) -> Iterator[Response]:
    screen, answer = Screen.from_json(row["content"]), iter(json.loads(row["answer"]))
    moment = datetime.datetime.fromtimestamp(row["answered_at"], datetime.UTC)
    for position, card in enumerate(screen.cards, 1):
        for field, given in zip(card.fields, answer, strict=False):
            for system in card.systems or [""]:
                yield Response(
                    rater=row["rater"],
                    is_person=bool(row["is_person"]),
                    item=row["item"],
                    screen=row["id"],
                    follows=row["parent"],
                    split=row["split"],
                    photo=screen.photo,
                    turn=screen.turn,
                    style=screen.style,
                    history=tuple(text for _, text in screen.history),
                    system=system,
                    text=card.text,
                    position=position,
                    measure=field.measure,
                    options=tuple(field.options),
                    picked=given + 1 if isinstance(given, int) else None,
                    value=field.value(given),
                    seconds=round(row["answered_at"] - row["shown_at"], 1),
                    answered_at=moment.isoformat(timespec="seconds"),
                )
