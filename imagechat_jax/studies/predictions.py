"""Systems whose outputs are read from a file. docs/studies.md describes the records."""

import collections
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from imagechat_jax.data.annotations import fields
from imagechat_jax.data.csv_records import read_records
from imagechat_jax.data.problems import RecordError, refuse
from imagechat_jax.errors import UserError
from imagechat_jax.studies.sources import StudyData
from imagechat_jax.text.styles import short_name


class Lacking(UserError):
    """A photo lacks something that its item needs, so the study passes over it."""


class StoredReplies:
    def __init__(self, path: Path, source: StudyData) -> None:
        self._path, self._source = path, source
        self._by_turn: dict[tuple[Any, ...], dict[str, str]] = collections.defaultdict(dict)
        for turn, style, reply in _records(path, self._parse):
            self._by_turn[turn].setdefault(style, reply)

    def _parse(self, record: Any) -> tuple[tuple[Any, ...], str, str]:
        photo = self._source.name_in(record, "image", "image_hash", "photo")
        # `evaluate` cuts the history to what the model saw, so its true reply tells the turn.
        said = _optional(record, "true_reply") or tuple(fields.texts(record, "history", "|"))
        return (photo, said), _optional(record, "style"), fields.text(record, "reply")

    def _replies(self, photo: str, turn: int) -> dict[str, str]:
        texts = [" ".join(text.split()) for text in self._source.dialogues[photo].texts]
        for said in (texts[turn], tuple(texts[:turn])):
            if (photo, said) in self._by_turn:
                return self._by_turn[photo, said]
        raise Lacking(f"{self._path} has no reply to its dialogue.")

    def styles(self, photo: str, turn: int) -> Sequence[str]:
        return list(self._replies(photo, turn))

    def reply(self, photo: str, turn: int, style: str) -> str:
        replies = {short_name(s).casefold(): r for s, r in self._replies(photo, turn).items()}
        if (reply := replies.get(short_name(style).casefold(), replies.get(""))) is None:
            raise Lacking(f"{self._path} has no reply to its dialogue in the wanted style.")
        return reply


class StoredNarratives:
    def __init__(self, path: Path, source: StudyData) -> None:
        self._path, self._source = path, source
        self._by_photo: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)
        for record in _records(path, self._parse):
            self._by_photo[record["photo"]].append(record)

    def _parse(self, record: Any) -> dict[str, Any]:
        parsed: dict[str, Any] = {"photo": self._source.name_in(record, "photo", "image_id")}
        parsed |= {name: _optional(record, name) for name in ("question", "answer", "new_photo")}
        if parsed["new_photo"]:
            parsed["new_photo"] = self._source.name_in(record, "new_photo")
        key = next((name for name in ("narrative", "caption") if name in record), None)
        if not key and not parsed["question"]:
            raise RecordError('The record has no "narrative" and no "question". Add one.')
        return parsed | {
            "choices": fields.texts(record, "choices", "|"),
            "narrative": " ".join(fields.texts(record, key)) if key else None,
        }

    def questions(self, photo: str) -> dict[str, list[str]]:
        """Returns each question with its choices, or with the answers that have a narrative."""
        found: dict[str, list[str]] = {}
        for record in self._by_photo[photo]:
            if record["question"]:
                offered = record["choices"] or filter(None, [record["answer"]])
                found.setdefault(record["question"], []).extend(offered)
        if not found:
            raise Lacking(f"{self._path} has no question about it.")
        return {question: list(dict.fromkeys(choices)) for question, choices in found.items()}

    def new_photo(self, photo: str) -> str:
        for record in self._by_photo[photo]:
            if record["new_photo"] in self._source.paths:
                return str(record["new_photo"])
        raise Lacking(f'{self._path} gives it no "new_photo" that the source has.')

    def narrative(
        self, photo: str, question: str = "", answer: str = "", new_photo: str = ""
    ) -> str:
        wanted = {"question": question, "answer": answer, "new_photo": new_photo}
        matching = (r for r in self._by_photo[photo] if wanted.items() <= r.items())
        if texts := [r["narrative"] for r in matching if r["narrative"] is not None]:
            return " ".join(dict.fromkeys(texts))  # Some systems write a record for each region.
        raise Lacking(f"{self._path} has no narrative of it{' for a choice' if answer else ''}.")


def _records(path: Path, parse: Callable[[Any], Any]) -> Iterator[Any]:
    return fields.converted(read_records(path, ["photo"], refuse), path, refuse, parse)


def _optional(record: dict[str, Any], name: str) -> str:
    return "" if record.get(name) is None else fields.text(record, name)
