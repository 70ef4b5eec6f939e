"""One reader for each format of chats, and telling the formats apart. See docs/data.md."""

import dataclasses
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from imagechat_jax.data import chat_messages, photo_files, text_files
from imagechat_jax.data.annotations import fields
from imagechat_jax.data.chat_records import Chat, Photo, Turn, exchange, from_dialogue
from imagechat_jax.data.csv_records import read_csv_records
from imagechat_jax.data.dialogue_formats import parse_file
from imagechat_jax.data.problems import Problem, RecordError, Report
from imagechat_jax.data.text_files import read_json_records, with_plain_keys

METADATA = re.compile(r"metadata\.(?:jsonl|csv)(?:\.gz)?", re.IGNORECASE)
_CAPTION_COLUMNS = ("caption", "captions", "text")
# Keys that only one format has. Within a JSON text the quotation marks would be escaped.
_SIGNS = {
    "dialogue": rb'"dialog"\s*:\s*\[\s*\[',
    "messages": rb'"(?:messages|conversations|completion)"\s*:\s*\[\s*\{',
    "visdial": rb'"data"\s*:\s*\{\s*"(?:dialogs|questions|answers)"\s*:\s*\[',
    "": rb'^[^{\[]*\{(?s:.*)"(?:questions|annotations)"\s*:\s*\[\s*\{',  # VQA's, with any keys.
    "aokvqa": rb'"(?:correct_choice_idx|difficult_direct_answer)"\s*:',
}
_HEAD = 2**20


def kind_of(path: Path) -> str:
    """Returns the kind of chats that the file holds, or "" if it holds none.

    The file is searched, not parsed, so that a faulty one is still known and gets its errors.
    """
    if text_files.format_suffix(path) in (".json", ".jsonl"):
        try:
            with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
                head = file.read(_HEAD).replace(b"\0", b"").lower()
        except (OSError, EOFError, zlib.error):
            return ""
        if kind := next((kind for kind, sign in _SIGNS.items() if re.search(sign, head)), ""):
            return kind
    if METADATA.fullmatch(path.name):
        return "vqa" if {"question", "answer"} <= set(_columns(path)) else "captions"
    return ""


def _messages(path: Path, split: str, report: Report) -> Iterator[Chat]:
    def convert(record: Any) -> Chat:
        chat = chat_messages.parse(record)
        if split == "train" and not chat.is_answered:
            raise fields.PassedOver("The record does not end with a reply. Not used.")
        return chat

    return fields.converted(read_json_records(path, report), path, report, convert)


def _dialogues(path: Path, split: str, report: Report) -> Iterator[Chat]:
    return (chat for _, dialogue in parse_file(path, report) for chat in from_dialogue(dialogue))


def _aokvqa(path: Path, split: str, report: Report) -> Iterator[Chat]:
    def convert(record: Any) -> Chat:
        photo, question = fields.photo(record, "image_id"), fields.filled(record, "question")
        choices, answer = fields.texts(record, "choices"), ""
        if split == "train" or record.get("correct_choice_idx") is not None:
            answer = _item(choices, record, "correct_choice_idx")
        return dataclasses.replace(
            exchange("aokvqa", photo, question, answer),
            references=tuple(fields.texts(record, "direct_answers")),
            candidates=tuple(choices),
            rationales=tuple(fields.texts(record, "rationales")),
            id=fields.text(record, "question_id") if record.get("question_id") else "",
        )

    return fields.converted(read_json_records(path, report), path, report, convert)


def _visdial(path: Path, split: str, report: Report) -> Iterator[Chat]:
    """Rounds point into the file's lists of questions and of answers."""
    faults: list[Problem] = []
    questions, answers = (
        [] if faults else [text for _, text in read_json_records(path, faults.append, key)]
        for key in ("data.questions", "data.answers")
    )
    if faults:
        report(faults[0])
        return

    def convert(record: Any) -> Chat:
        photo = Photo(fields.photo(record, "image_id"))
        rounds = [with_plain_keys(one) for one in fields.items(record, "dialog")]
        if not rounds:
            raise RecordError('"dialog" is empty. Add a round, or remove the record.')
        turns: list[Turn] = []
        for number, one in enumerate(rounds, 1):
            question = _item(questions, one, "question")
            question += "" if question.endswith("?") else "?"  # The files leave it out.
            turns.append(Turn("user", (question,) if turns else (0, question)))
            if split == "train" or number < len(rounds) or one.get("answer") is not None:
                turns.append(Turn("assistant", (_item(answers, one, "answer"),)))
        if not all(turn.text.strip("?") for turn in turns):
            raise fields.PassedOver("A question or an answer is empty. Not used.")
        last = rounds[-1]
        options = fields.items(last, "answer_options") if last.get("answer_options") else []
        candidates = (_item(answers, {"answer_options": n}, "answer_options") for n in options)
        caption = fields.text(record, "caption") if record.get("caption") else ""
        return Chat("visdial", (photo,), tuple(turns), candidates=(*candidates,), caption=caption)

    rows = read_json_records(path, report, "data.dialogs")
    yield from fields.converted(((f"dialogs {p}", row) for p, row in rows), path, report, convert)


def _item(texts: list[Any], record: Any, name: str) -> str:
    """Returns the text at the place that a field gives."""
    if (place := fields.whole_number(record, name)) >= len(texts):
        raise RecordError(
            f'"{name}" is {place}, in a list of {len(texts):,} texts. Count them from 0.'
        )
    return fields.text({name: texts[place]}, name)


def _rows(path: Path, columns: tuple[str, ...], report: Report) -> Iterator[tuple[str, Any]]:
    if text_files.format_suffix(path) == ".csv":
        return read_csv_records(path, ("file_name", *columns), report)
    return read_json_records(path, report)


def _columns(path: Path) -> list[str]:
    rows = (row for _, row in _rows(path, (), lambda problem: None) if isinstance(row, dict))
    return list(with_plain_keys(next(rows, {})))


def _imagefolder(path: Path, split: str, report: Report) -> Iterator[Chat]:
    """Reads Hugging Face's metadata file, whose rows have captions, or a question and answer."""
    columns = _columns(path)
    caption = next((name for name in _CAPTION_COLUMNS if name in columns), "")
    is_question = {"question", "answer"} <= set(columns)
    if columns and not (caption or is_question):
        message = (
            f"No column holds the text (there are {', '.join(columns)[:200]}). Name one text or "
            "caption, or two question and answer."
        )
        report(Problem(path, "", message))
        return

    def convert(row: Any) -> list[Chat]:
        photo = chat_messages.photo(fields.field(row, "file_name", "image_file_name")).name
        if split == "train" and photo_files.split_of(str(row.get("split"))) in ("valid", "test"):
            raise RecordError(
                f"The row is of the {row['split']} split, and this file is trained on. Give each "
                "split a subfolder with its own metadata file."
            )
        if is_question:
            question, answer = fields.filled(row, "question"), fields.texts(row, "answer")
            chat = exchange("vqa", photo, question, next(iter(answer), ""))
            chats = [dataclasses.replace(chat, references=tuple(filter(None, answer)))]
        else:
            name = next((name for name in _CAPTION_COLUMNS if name in row), caption)
            chats = [exchange("captions", photo, "", text) for text in fields.texts(row, name)]
        may_lack_answer = is_question and split != "train"
        if not (chats := [chat for chat in chats if chat.is_answered or may_lack_answer]):
            raise fields.PassedOver("The text is empty. Not used.")
        return chats

    needed = ("question", "answer") if is_question else (caption,) if caption else ()
    for chats in fields.converted(_rows(path, needed, report), path, report, convert):
        yield from chats


READERS: dict[str, Callable[[Path, str, Report], Iterator[Chat]]] = {
    "messages": _messages,
    "dialogue": _dialogues,
    "visdial": _visdial,
    "aokvqa": _aokvqa,
    "captions": _imagefolder,
    "vqa": _imagefolder,
}
