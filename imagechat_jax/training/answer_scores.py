"""Scoring any system's brief answers against people's."""

import json
from collections.abc import Sequence
from pathlib import Path

from imagechat_jax.core import outputs, sharding
from imagechat_jax.data.chat_records import Chat
from imagechat_jax.metrics import facts, intervals, vqa
from imagechat_jax.metrics.records import Record
from imagechat_jax.training.task import EvalOptions, Scores

KINDS = ("vqa", "okvqa", "aokvqa")


def score(questions: Sequence[Chat], answers: Sequence[str], options: EvalOptions) -> Scores:
    """VQA's official accuracy, and exact matches with the commonest answer."""
    pairs = list(zip(questions, answers, strict=True))
    if options.predictions and sharding.is_lead():
        results = [{**name_of(chat), "answer": text} for chat, text in pairs]
        outputs.write_file(Path(options.predictions), "predictions", json.dumps(results).encode())
    if not all(chat.is_answered for chat in questions):
        return {"examples": len(pairs), "note": "These questions come without answers to score."}
    found = [answer_record(chat, text) for chat, text in pairs]
    options.keep(found)
    scores: Scores = {"examples": len(pairs)}
    for name in found[0].scores:
        values, groups = [r.scores[name] for r in found], [r.photo for r in found]
        mean, interval = intervals.mean_interval(values, groups)
        scores |= {name: mean, f"{name}_interval": interval}
    return scores


def answer_record(question: Chat, answer: str) -> Record:
    (photo, *_), usual = question.photos, question.turns[-1].text
    people = question.references or (usual,)
    return Record(
        question.kind,
        photo.name,
        str(photo.path or ""),
        question_type=facts.question_type(usual),
        context=[question.turns[0].text],
        output=answer,
        references=people,
        scores={
            "accuracy": 100 * vqa.accuracy(answer, people),
            "exact_match": 100 * vqa.accuracy(answer, [usual]),
        },
    )


def name_of(question: Chat) -> dict[str, int | str]:
    """What tells a prediction's question from the others. An image folder's have no ids."""
    if question.id == "":
        return {"image": question.photos[0].name, "question": question.turns[0].text}
    return {"question_id": question.id}
