"""The conversation table: what a model says about annotated photos, as its users are served."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from imagechat_jax.conversation import abilities
from imagechat_jax.core import progress, storage
from imagechat_jax.data import corpus
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.dialogues import DialogueFolder
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import records
from imagechat_jax.scoring.cases import Annotations, Case
from imagechat_jax.scoring.rows import NEEDS, Rows
from imagechat_jax.scoring.subject import Subject
from imagechat_jax.training import evaluation
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.reply_scores import StyleJudge
from imagechat_jax.training.task import EvalOptions, Scores

PART = "conversation"

_DATA = {
    "ask": "VQA questions",
    "pope": "POPE's questions (--pope)",
    "openers": "boxes or VQA questions",
    "facts": "VQA questions",
    "narratives": "boxes",
    "pointing": "photos with a lesser object",
    "phrases": "phrases with boxes (--phrases)",
    "interests": "photos that share a lesser object",
}

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Request:
    """The arguments of `api.evaluate` that only this table takes."""

    rows: Sequence[str] = ()
    styled: str = ""
    pope: str = ""
    phrases: str = ""

    def refuse(self) -> None:
        """For when the table is not scored."""
        if given := [name for name, value in dataclasses.asdict(self).items() if value]:
            raise UserError(f"--{given[0]} is for --parts={PART}. Add that, or leave it out.")


def evaluate(
    model: ModelFolder, split: str, data: Mapping[str, str], options: EvalOptions, request: Request
) -> Scores:
    """Scores `options.limit` photos, and as many again of POPE's and of the phrases'."""
    if set(options.parts) != {PART}:
        raise UserError(f"--parts={PART} goes with no other part. Choose within it by --rows.")
    known = ("parts", "limit", "decoding", "ranker", "narration")
    evaluation.check_options(options, known, f"This is the {PART} table")
    if "source" not in data:
        raise UserError(f"--parts={PART} needs COCO's boxes or VQA's questions. Give --source.")
    if data.get("missing_photos", "skip") != "skip":
        raise UserError(f"--parts={PART} skips missing photos. Leave out --missing_photos.")
    folder, limit = AnnotatedFolder(data["source"], data.get("images", "")), options.limit
    subject = Subject(model, options)
    wanted, annotations = _rows(subject, request), Annotations(folder, split)
    cases = annotations.cases(limit) if set(wanted) - {"pope", "phrases"} else []
    if "pope" in wanted and (file := _pope_file(request.pope, folder, split)):
        cases += annotations.pope(file, limit)
    if "phrases" in wanted and request.phrases:
        cases += annotations.phrases(storage.user_path(request.phrases), limit)
    judge = _judge(request.styled, folder) if "openers" in wanted else StyleJudge(None)
    rows = Rows(subject, judge, annotations.classes)

    # Photo by photo, since a served model keeps only its last few photos encoded.
    photos: dict[str, list[Case]] = {}
    for case in cases:
        photos.setdefault(case.photo.digest, []).append(case)
    found = [
        record
        for own in progress.bar("Talking about photos", photos.values(), unit=" photos")
        for row in wanted
        for case in own
        for record in getattr(rows, row)(case)
    ]
    by_row = {row: [record for record in found if record.part == row] for row in wanted}
    for row in (row for row in wanted if not by_row[row]):
        _log.warning("The row %s is left out: it needs %s.", row, _DATA[row])
    if not found:
        raise UserError(
            f"The {split} split of {folder.path} has nothing for these rows. "
            "Give COCO's boxes and VQA's questions, with their photos, as --source."
        )
    subject.finish()
    options.keep(record for own in by_row.values() for record in own)
    return {
        "examples": len({record.photo for record in found}),
        "rows": {row: records.summary(own) for row, own in by_row.items() if own},
        "missing_images": annotations.missing,
        "trained_on_images": subject.trained_on([own[0].photo for own in photos.values()]),
    }


def _rows(subject: Subject, request: Request) -> list[str]:
    if unknown := [row for row in request.rows if row not in NEEDS]:
        raise UserError(f"There is no row {unknown[0]!r}. Choose from {', '.join(NEEDS)}.")
    able = [row for row, needs in NEEDS.items() if any(map(subject.can, needs))]
    if subject.is_remote:  # It narrates, but gives no boxes.
        able = [row for row in able if abilities.Locates not in NEEDS[row]]
    if unable := [row for row in request.rows or NEEDS if row not in able]:
        _log.info("%s has no ability for the rows %s.", subject.name, ", ".join(unable))
    if not (wanted := [row for row in able if row in (request.rows or NEEDS)]):
        raise UserError(f"Give another model, or --rows among: {', '.join(able) or 'none'}.")
    return wanted


def _judge(given: str, folder: AnnotatedFolder) -> StyleJudge:
    if not (source := given or _beside(folder, "image_chat")):
        _log.warning("Style is not scored. Give people's styled replies as --styled=DIR.")
        return StyleJudge(None)
    train = corpus.load(DialogueFolder(str(source)), "train", 1)
    if len(train.styles) < 2:
        raise UserError(f"The train split of {source} has under two styles. Give other --styled.")
    return StyleJudge(train)


def _pope_file(given: str, folder: AnnotatedFolder, split: str) -> Path | None:
    path = storage.user_path(given) if given else _beside(folder, "pope")
    file = path / f"{split}.jsonl" if path and path.is_dir() else path
    return file if file and (given or file.is_file()) else None


def _beside(folder: AnnotatedFolder, name: str) -> Path | None:
    return path if (path := folder.path.absolute().parent / name).is_dir() else None
