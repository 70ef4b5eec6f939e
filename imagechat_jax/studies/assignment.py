"""Handing screens to raters, and taking their answers.

Nobody gets two items of one photo, since the first would give the second away: a later turn's
history holds the reference, and so does every pair. People and automated raters never fill each
other's places, or continue each other's dialogues.
"""

import json
import secrets
import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from imagechat_jax.errors import UserError
from imagechat_jax.studies import kinds, layouts
from imagechat_jax.studies.screens import Screen, Value
from imagechat_jax.studies.store import Study

# After this long, an unanswered screen's place is offered to others. A late answer still counts.
HELD_SECONDS = 30 * 60

_ALIKE = "(SELECT name FROM raters WHERE is_person = :is_person)"
_UNFINISHED = f"""
    SELECT last.item, last.id AS parent, last.step + 1 AS step
    FROM screens AS last JOIN items ON items.id = last.item
    WHERE last.answer IS NOT NULL AND last.step + 1 < items.steps AND NOT EXISTS (
        SELECT 1 FROM screens
        WHERE parent = last.id AND (answer IS NOT NULL OR shown_at > :held_since))
    AND last.rater IN {_ALIKE}
"""
_OWN_NEXT_STEP = f"{_UNFINISHED} AND last.rater = :name"
_NEXT_TURN = f"""
    {_UNFINISHED} AND NOT EXISTS (
        SELECT 1 FROM screens WHERE rater = :name AND item = last.item
        AND (step % 2 = last.step % 2 OR step > last.step))
    ORDER BY last.step DESC, random()
"""
# Begun items come first, so that a study that stops early can still measure agreement.
_NEW_ITEM = f"""
    WITH taken AS (
        SELECT item, count(DISTINCT rater) AS places FROM screens JOIN items ON items.id = item
        WHERE rater IN {_ALIKE} AND (:in_turns = 0 OR step = 0) AND CASE
            WHEN answer IS NULL THEN shown_at > :held_since ELSE :in_turns OR step + 1 = steps END
        GROUP BY item)
    SELECT id AS item, NULL AS parent, 0 AS step FROM items LEFT JOIN taken ON item = id
    WHERE coalesce(places, 0) < :raters AND photo NOT IN (
        SELECT photo FROM screens JOIN items ON items.id = item WHERE rater = :name)
    ORDER BY places DESC, random()
"""


class UnknownRater(UserError):
    """A code that this study did not give out."""


class Assignments:
    def __init__(self, study: Study) -> None:
        self._study, self._kind = study, kinds.find(study.settings["kind"])
        self._tokens = study.photo_tokens()
        with study.reading() as database:
            query = "SELECT count(DISTINCT photo), max(steps) FROM items"
            photos, steps = database.execute(query).fetchone()
        self._share = 1 if self._kind.photos_each else study.settings["per_rater"] or photos
        self._most_screens = min(self._share, photos) * steps
        if self._kind.in_turns:
            self._most_screens = study.settings["per_rater"] or photos * -(-steps // 2)

    def introduction(self) -> dict[str, Any]:
        return {
            "study": self._study.settings["id"],
            "title": self._kind.title,
            "instruction": self._kind.instruction,
            "most": self._most_screens,
        }

    def join(self, is_person: bool) -> str:
        """Returns a new rater's secret code. Exports know them by a name that is no secret."""
        name = f"{'person' if is_person else 'automated'}-{secrets.token_hex(5)}"
        code = secrets.token_hex(16)
        with self._study.writing() as database:
            database.execute("INSERT INTO raters VALUES (?, ?, ?)", [name, code, is_person])
        return code

    def current(self, code: str) -> dict[str, Any]:
        """Returns the rater's screen, which stays the same until it is answered, or none."""
        with self._study.writing() as database:
            return self._state(database, _rater(database, code))

    def answer(self, code: str, screen: int, answer: Sequence[Value]) -> dict[str, Any]:
        """Stores a screen's first answer and no other, then returns what `current` does."""
        with self._study.writing() as database:
            rater = _rater(database, code)
            query = "SELECT content, answer FROM screens WHERE id = ? AND rater = ?"
            if not (row := database.execute(query, [screen, rater["name"]]).fetchone()):
                raise UserError("This page is out of date. Please reload it.")
            if row["answer"] is None:
                checked = json.dumps(Screen.from_json(row["content"]).check(answer))
                query = "UPDATE screens SET answer = ?, answered_at = ? WHERE id = ?"
                database.execute(query, [checked, time.time(), screen])
            return self._state(database, rater)

    def _state(self, database: sqlite3.Connection, rater: sqlite3.Row) -> dict[str, Any]:
        query = "SELECT count(answer), count(DISTINCT item) FROM screens WHERE rater = ?"
        done, items = database.execute(query, [rater["name"]]).fetchone()
        query = "SELECT id, content FROM screens WHERE rater = ? AND answer IS NULL"
        if not database.execute(query, [rater["name"]]).fetchone() and done < self._most_screens:
            self._assign(database, rater, may_begin=items < self._share)
        state = {"name": rater["name"], "done": done, "screen": None}
        if row := database.execute(query, [rater["name"]]).fetchone():
            database.execute("UPDATE screens SET shown_at = ? WHERE id = ?", [time.time(), row[0]])
            screen = Screen.from_json(row["content"])
            state["screen"] = screen.blinded() | {
                "id": row["id"],
                "photo": self._tokens[screen.photo],
                "earlier_photo": self._tokens.get(screen.earlier_photo),
            }
        return state

    def _assign(self, database: sqlite3.Connection, rater: sqlite3.Row, may_begin: bool) -> None:
        terms = {
            **dict(rater),
            "held_since": time.time() - HELD_SECONDS,
            "in_turns": self._kind.in_turns,
            "raters": self._study.settings["raters"],
        }
        going_on = _NEXT_TURN if self._kind.in_turns else _OWN_NEXT_STEP
        place = database.execute(f"{going_on} LIMIT 1", terms).fetchone()
        if not place and may_begin:
            place = database.execute(f"{_NEW_ITEM} LIMIT 1", terms).fetchone()
        if place:
            item = database.execute("SELECT content FROM items WHERE id = ?", place[:1]).fetchone()
            screen = self._kind.layout(json.loads(item[0]), _earlier(database, place["parent"]))
            database.execute(
                "INSERT INTO screens (item, parent, step, rater, shown_at, content) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                [*place, rater["name"], time.time(), screen.to_json()],
            )


def _rater(database: sqlite3.Connection, code: str) -> sqlite3.Row:
    if not (row := database.execute("SELECT * FROM raters WHERE code = ?", [code]).fetchone()):
        raise UnknownRater("This link belongs to another study. Please start again.")
    return row


def _earlier(database: sqlite3.Connection, last: int | None) -> layouts.Earlier:
    found = []
    while last is not None:
        query = "SELECT parent, content, answer FROM screens WHERE id = ?"
        last, content, answer = database.execute(query, [last]).fetchone()
        screen = Screen.from_json(content)
        found.append((screen, screen.fields[0].value(json.loads(answer)[0])))
    return found[::-1]
