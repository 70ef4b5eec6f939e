"""Scoring a vision-language model as it is served, by the kinds of data that a split holds."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.core import progress
from imagechat_jax.data.chats import Chat, ChatFolder, Photo
from imagechat_jax.errors import UserError
from imagechat_jax.metrics.records import Record
from imagechat_jax.pretrained.smolvlm_inputs import Encoded
from imagechat_jax.systems.vlm import dialogue_scores, sources
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.subject import Subject, perplexity
from imagechat_jax.training import answer_scores, evaluation
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.task import EvalOptions, Scores

_FOR_REPLIES = ("judge", "ranker", "decoding")

_log = logging.getLogger(__name__)


def evaluate(model: ModelFolder, split: str, data: ConfigDict, options: EvalOptions) -> Scores:
    """A part is a kind of data or, for dialogues, one of `dialogue_scores.PARTS`."""
    folder = ChatFolder(data.source, data.images)
    parts = _parts(folder, split, options)
    of_dialogues = [part for part in parts if part in dialogue_scores.PARTS]
    subject, scores = Subject(model), {}
    if of_dialogues:
        scores["dialogue"] = dialogue_scores.evaluate(subject, split, data, options, of_dialogues)
    for kind in (part for part in parts if part not in of_dialogues):
        chats = folder.read(split, [kind], data.missing_photos).chats
        chats = [chats[row] for row in options.sample(len(chats))]
        photos = list(dict.fromkeys(photo for chat in chats for photo in chat.photos))
        names, contents = [photo.name for photo in photos], [photo.digest for photo in photos]
        seen = evaluation.trained_on([subject.part], names, contents)
        if kind in answer_scores.KINDS:
            found = _accuracy(subject, chats, options)
        else:
            found = _perplexity(subject, chats, options)
        missing = sum(photo.path is None for photo in photos)
        scores[kind] = {**found, "missing_images": missing, "trained_on_images": seen}
    first, *others = scores.values()
    return {"examples": first["examples"], "parts": scores} if others else first


def _parts(folder: ChatFolder, split: str, options: EvalOptions) -> list[str]:
    """Returns what to score, and refuses an option that it would ignore."""
    if not (kinds := folder.kinds(split)):
        raise UserError(
            f"{folder.source} has no {split} split to score. Choose another with --split: "
            f"{', '.join(folder.splits)}."
        )
    known = [p for kind in kinds for p in (dialogue_scores.PARTS if kind == "dialogue" else [kind])]
    if unknown := [part for part in options.parts if part not in known]:
        raise UserError(f"This data has no {unknown[0]!r} to score. Use {', '.join(known)}.")
    parts = list(dict.fromkeys(options.parts)) or known
    if "replies" not in parts and (idle := [n for n in _FOR_REPLIES if getattr(options, n)]):
        raise UserError(f"--{idle[0]} is for the replies to dialogues, and none are scored here.")
    if options.shuffle and not set(parts) <= set(dialogue_scores.PARTS):
        raise UserError("--shuffle is for dialogues. Leave it out, or choose them with --parts.")
    writing = [part for part in parts if part in ("replies", *answer_scores.KINDS)]
    if options.predictions and len(writing) != 1:
        raise UserError(
            "--predictions holds the replies to dialogues, or the answers to one kind of "
            f"question. Choose one with --parts, among {', '.join(known)}."
        )
    return parts


def _accuracy(subject: Subject, chats: Sequence[Chat], options: EvalOptions) -> Scores:
    """VQA's official accuracy. As the challenge asks, every question is answered, unfiltered."""
    see = subject.photos([chat.photos[0].path for chat in chats])

    def answer(path: Path | None, questions: list[str]) -> list[tuple]:
        found = subject.answerer.answers(see(path), questions, KVCache())
        return [dataclasses.astuple(one) for one in found]

    answers: dict[int, tuple[str, float]] = {}
    order = sorted(range(len(chats)), key=lambda row: chats[row].photos[0].name)
    with progress.bar("Answering", total=len(chats), unit=" questions") as bar:
        for photo, group in itertools.groupby(order, lambda row: chats[row].photos[0]):
            rows = list(group)
            questions = [chats[row].turns[0].text for row in rows]
            found = subject.once(["answer", photo.digest, questions], answer, photo.path, questions)
            answers |= zip(rows, found, strict=True)
            bar.update(len(rows))
    texts, probabilities = zip(*(answers[row] for row in range(len(chats))), strict=True)
    scores = answer_scores.score(chats, texts, options)
    is_scored = "accuracy" in scores
    return scores | ({"mean_probability": 100 * float(np.mean(probabilities))} if is_scored else {})


def _record(chat: Chat, loss: float) -> Record:
    *context, last = (turn.text for turn in chat.turns)
    photo = chat.photos[0] if chat.photos else Photo("")
    return Record(
        chat.kind,
        photo.name,
        str(photo.path or ""),
        chat.style,
        scores={"loss": loss},
        context=list(filter(None, context)),
        references=[last],
    )


def _perplexity(subject: Subject, chats: Sequence[Chat], options: EvalOptions) -> Scores:
    """Over the assistant's tokens, worded as in training."""
    see, engine = subject.photos([p.path for c in chats for p in c.photos]), subject.speaker.engine

    def score(chat: Chat) -> tuple[float, int]:
        talk = sources.encode(engine.tokenizer, chat, [see(photo.path) for photo in chat.photos])
        if len(talk.ids) > engine.config.decoder.max_position_embeddings:
            return 0.0, 0
        total, edges = 0.0, np.flatnonzero(np.diff(talk.is_target, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            before = (field[:start] for field in (talk.ids, talk.is_photo, talk.is_target))
            prompt = Encoded(*before, talk.photos)  # type: ignore[call-arg,arg-type]
            (found,) = engine.score(prompt, [talk.ids[start:stop].tolist()], cache=subject.cache)
            total += float(found.sum())
        return total, int(talk.is_target.sum())

    def key(chat: Chat) -> list:
        digests = [photo.digest for photo in chat.photos]
        return ["chat", chat.kind, chat.turns, chat.style, chat.first_target, digests]

    answered = [chat for chat in chats if chat.is_answered]
    bar = progress.bar("Scoring chats", answered, unit=" chats")
    scored = [(chat, pair) for chat in bar if (pair := subject.once(key(chat), score, chat))[1]]
    options.keep(_record(chat, -total / tokens) for chat, (total, tokens) in scored)
    found = [pair for _, pair in scored]
    if too_long := len(answered) - len(found):
        _log.warning("%s chats are longer than the model's context, and left out.", f"{too_long:,}")
    if not found:
        return {"examples": 0, "note": "None of these chats has a reply that can be scored."}
    return {"examples": len(found), "ppl": perplexity(*zip(*found, strict=True))}
