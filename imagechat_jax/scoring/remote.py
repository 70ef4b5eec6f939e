"""Scoring an endpoint on dialogues, questions and narratives. As for our models, unfiltered."""

import dataclasses
from collections.abc import Sequence

from ml_collections import ConfigDict

from imagechat_jax.core import progress
from imagechat_jax.data import photo_files
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.chat_records import Photo
from imagechat_jax.data.chats import ChatFolder
from imagechat_jax.errors import UserError
from imagechat_jax.scoring.subject import Output, Subject
from imagechat_jax.training import answer_scores, evaluation, reply_scores
from imagechat_jax.training.dialogue_task import missing_photos
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.narrative_scores import References
from imagechat_jax.training.task import EvalOptions, Scores


def evaluate(model: ModelFolder, split: str, data: ConfigDict, options: EvalOptions) -> Scores:
    """A part is `replies`, a kind of question, or `narration`, which is scored only if named."""
    takes = ("limit", "parts", "shuffle", "judge", "predictions")
    evaluation.check_options(options, takes, f"{model.name} is an endpoint")
    folder = ChatFolder(data.source, data.images)
    kinds = folder.kinds(split)
    known = ["replies"] * ("dialogue" in kinds) + [k for k in kinds if k in answer_scores.KINDS]
    parts = list(dict.fromkeys(options.parts)) or known
    if not parts or not set(parts) <= {*known, "narration"}:
        raise UserError(
            f"On the {split} split of {data.source} an endpoint can be scored with --parts among: "
            f"{', '.join([*known, 'narration', 'conversation'])}. Choose from them."
        )
    if parts != ["replies"] and (options.judge or options.shuffle):
        raise UserError("--judge and --shuffle are for dialogues. Give --parts=replies.")
    if options.predictions and (len(parts) > 1 or parts == ["narration"]):
        raise UserError("--predictions holds replies, or one kind of answer. Choose by --parts.")
    subject, scores = Subject(model, options), {}
    for part in parts:
        if part == "replies":
            scores[part] = _replies(subject, split, data, options)
        elif part == "narration":
            scores[part] = _narration(subject, split, data, options)
        else:
            chats = folder.read(split, [part], data.missing_photos).chats
            chats = [chats[row] for row in options.sample(len(chats))]
            bar = progress.bar("Answering", chats, unit=" questions")
            found = [subject.plain_answer(chat.photos[0], chat.turns[0].text) for chat in bar]
            texts = [output.value for output in found]
            scores[part] = answer_scores.score(chats, texts, _noting(options, found))
            scores[part]["refused"] = _refused(found)
    subject.finish()
    first, *others = scores.values()
    return {"examples": first["examples"], "parts": scores} if others else first


def _replies(subject: Subject, split: str, data: ConfigDict, options: EvalOptions) -> Scores:
    whole, digests = reply_scores.read_turns(split, data)
    found: list[Output] = []
    judges = reply_scores.Judges(whole, _noting(options, found))
    turns, digests = judges.turns, [*digests, ""]
    for row in progress.bar("Replying", range(len(turns.corpus)), unit=" turns"):
        path, style, history = turns.inputs(row)
        photo = Photo("", path, digests[turns.corpus.photo[row]])
        found.append(subject.plain_reply(photo, style, history))
    guesses = [output.value for output in found]
    if options.predictions:
        reply_scores.write_predictions(options.predictions, turns, guesses)
    counts = {"missing_images": missing_photos(turns), "refused": _refused(found)}
    return reply_scores.score_all(judges, guesses) | counts


def _narration(subject: Subject, split: str, data: ConfigDict, options: EvalOptions) -> Scores:
    folder = AnnotatedFolder(data.source, data.images)
    references = References(folder, split)
    names = sorted(references.texts)
    paths = folder.find_photos(names, split)
    photos = [p for p in map(Photo, names, paths, photo_files.sound_digests(paths)) if p.digest]
    missing, photos = len(names) - len(photos), [photos[n] for n in options.sample(len(photos))]
    if len(photos) < 2:
        raise UserError(
            "Scoring narratives needs two photos with captions or narratives. "
            "Check --source, --split and --limit."
        )
    found = [subject.narrative(photo) for photo in progress.bar("Narrating", photos, unit="photo")]
    written = {photo.name: output.value for photo, output in zip(photos, found, strict=True)}
    _noting(options, found).keep(references.records_of(written))
    counts = {"missing_images": missing, "refused": _refused(found)}
    return {"references": references.kind, **references.overlap(written), **counts}


def _noting(options: EvalOptions, found: Sequence[Output]) -> EvalOptions:
    """Returns options that add each output's refusal to its record."""
    return dataclasses.replace(
        options,
        keep=lambda records: options.keep(
            dataclasses.replace(record, refusal=output.refusal)
            for record, output in zip(records, found, strict=True)
        ),
    )


def _refused(found: Sequence[Output]) -> int:
    return sum(bool(output.refusal) for output in found)
