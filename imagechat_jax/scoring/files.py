"""Scoring a file of anyone's replies or answers, with the measures that our models get."""

import dataclasses
import logging
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.data import problems
from imagechat_jax.data.annotations import fields
from imagechat_jax.data.chats import ChatFolder
from imagechat_jax.data.csv_records import identifier, read_records
from imagechat_jax.errors import UserError
from imagechat_jax.text.styles import short_name
from imagechat_jax.training import answer_scores, evaluation, reply_scores
from imagechat_jax.training.task import EvalOptions, Scores

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Covered(EvalOptions):
    """Options whose sample is the examples that a file has."""

    rows: Sequence[int] = ()

    def sample(self, count: int) -> np.ndarray:
        return np.array(self.rows, int)


def replies(file: Path, split: str, data: ConfigDict, options: EvalOptions) -> Scores:
    """A record is tied to its turn by its `true_reply`, or else by its whole `history`."""
    evaluation.check_options(options, ("limit", "judge"), "--replies scores a file")

    def parse(record: Any) -> tuple[Hashable, str]:
        reply = _output(record, "reply")
        photo = next((n for n in ("image", "image_hash", "photo") if record.get(n)), None)
        true, history = _optional(record, "true_reply"), fields.texts(record, "history", "|")
        said = true or tuple(history)
        return _turn_key(fields.photo(record, photo) if photo else "", record, said), reply

    turns, _ = reply_scores.read_turns(split, data)
    corpus, keys = turns.corpus, []
    for row, true in enumerate(corpus.replies()):
        _, style, history = turns.inputs(row)
        photo = corpus.photos[corpus.photo[row]] if corpus.photo[row] >= 0 else ""
        ways = (_spaced(true), tuple(map(_spaced, history)))
        keys.append([_turn_key(photo, {"style": s}, w) for w in ways for s in (style, "")])
    written, lacking = _matched(file, "reply", parse, keys, options)
    covered = _Covered(judge=options.judge, keep=options.keep, rows=list(written))
    judges = reply_scores.Judges(turns, covered)
    return {**reply_scores.score_all(judges, list(written.values())), "not_in_file": lacking}


def answers(file: Path, split: str, data: ConfigDict, options: EvalOptions) -> Scores:
    """A record is tied to its question by `question_id`, or else by `image` and `question`."""
    evaluation.check_options(options, ("limit", "parts"), "--answers scores a file")

    def parse(record: Any) -> tuple[Hashable, str]:
        answer = _output(record, "answer")
        if record.get("question_id") not in (None, ""):
            return identifier(fields.text(record, "question_id")), answer
        photo = fields.photo(record, "image", "image_id", "photo")
        return (_stem(photo), fields.filled(record, "question")), answer

    folder = ChatFolder(data.source, data.images)
    kinds = [kind for kind in answer_scores.KINDS if kind in folder.kinds(split)]
    if not kinds or len(options.parts) > 1 or not set(options.parts) <= set(kinds):
        raise UserError(
            f"--answers needs one kind of question, and the {split} split of {data.source} has "
            f"{', '.join(kinds) or 'none'}. Check --source, --split and --parts."
        )
    chats = folder.read(split, options.parts or kinds[:1], data.missing_photos).chats
    keys = [[str(c.id), (_stem(c.photos[0].name), _spaced(c.turns[0].text))] for c in chats]
    written, lacking = _matched(file, "answer", parse, keys, options)
    scores = answer_scores.score([chats[row] for row in written], [*written.values()], options)
    return {**scores, "not_in_file": lacking}


def _matched(
    file: Path,
    column: str,
    parse: Callable[[Any], tuple[Hashable, str]],
    keys: Sequence[Sequence[Hashable]],
    options: EvalOptions,
) -> tuple[dict[int, str], int]:
    """Returns the output for each sampled example that has one, and the count of the rest.

    `keys` holds the ways in which a record may name each example.
    """
    outputs: dict[Hashable, list[str]] = {}
    rows = read_records(file, [column], problems.refuse_or_warn)
    for key, output in fields.converted(rows, file, problems.refuse_or_warn, parse):
        outputs.setdefault(key, []).append(output)
    sample, written = options.sample(len(keys)).tolist(), {}
    for row in sample:
        # Examples that cannot be told apart take their records in order.
        if own := next(filter(None, map(outputs.get, keys[row])), None):
            written[row] = own.pop(0)
    if not written:
        raise UserError(f"No record of {file} is for these examples. Check --source and --split.")
    if (unused := sum(map(len, outputs.values()))) and not options.limit:
        _log.warning("%d records of %s repeat an example or match none. Not scored.", unused, file)
    if lacking := len(sample) - len(written):
        _log.warning("%s has no record for %d of the examples. Not scored.", file, lacking)
    return written, lacking


def _output(record: Any, name: str) -> str:
    """An empty output is a wrong one, and no fault of the file."""
    is_empty = isinstance(record, dict) and record.get(name, 0) is None
    return "" if is_empty else fields.text(record, name)


def _optional(record: Any, name: str) -> str:
    return "" if record.get(name) is None else fields.text(record, name)


def _turn_key(photo: str, record: Any, said: Hashable) -> Hashable:
    return _stem(photo), short_name(_optional(record, "style")).casefold(), said


def _stem(photo: str) -> str:
    """Gives a photo one name, with or without its extension or COCO's prefix."""
    name = photo and fields.photo({"photo": photo}, "photo")
    return name.rpartition(".")[0] if name.lower().endswith((".jpg", ".jpeg", ".png")) else name


def _spaced(text: str) -> str:
    return fields.text({"text": text}, "text")
