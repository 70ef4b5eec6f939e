"""The photos of a study, with any dialogues and questions that their folder holds."""

import dataclasses
import functools
import random
from pathlib import Path

from PIL import Image

from imagechat_jax.data import photo_files
from imagechat_jax.data.annotations import fields
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.annotations.sources import FORMATS
from imagechat_jax.data.dialogues import Dialogue, DialogueFolder, read_dialogue_file
from imagechat_jax.data.problems import refuse
from imagechat_jax.errors import UserError
from imagechat_jax.studies.plan import StudyPlan


@dataclasses.dataclass(frozen=True)
class StudyData:
    paths: dict[str, Path]  # By the photo's name, in the order of the seeded sample.
    missing: int = 0
    split: str = ""  # Empty for a plain folder of photos.
    dialogues: dict[str, Dialogue] = dataclasses.field(default_factory=dict)
    questions: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    def name_in(self, record: object, *keys: str) -> str:
        """Returns the photo that a record names, with or without its extension, or by COCO's id."""
        name = fields.photo(record, *keys)
        return self._aliases.get(name, name)

    @functools.cached_property
    def _aliases(self) -> dict[str, str]:
        aliases = {}
        for name, path in self.paths.items():
            aliases[name.removesuffix(path.suffix)] = name
            aliases[name.removesuffix(path.suffix) + path.suffix] = name
            aliases[fields.photo({"photo": name}, "photo")] = name
        return aliases | {name: name for name in self.paths}

    @functools.cached_property
    def following(self) -> dict[str, str]:
        """Pairs each photo with another one."""
        names = list(self.paths)
        return dict(zip(names, [*names[1:], names[0]], strict=True))


def of_dialogues(plan: StudyPlan) -> StudyData:
    """Takes each photo's first dialogue."""
    folder = DialogueFolder(plan.source, plan.images)
    dialogues: dict[str, Dialogue] = {}
    for dialogue in read_dialogue_file(folder.file(plan.split)):
        if dialogue.photo:
            dialogues.setdefault(dialogue.photo, dataclasses.replace(dialogue, candidates=()))
    paths = dict(zip(dialogues, folder.find_photos(list(dialogues), plan.split), strict=True))
    return dataclasses.replace(_sampled(paths, plan), split=plan.split, dialogues=dialogues)


def of_photos(plan: StudyPlan) -> StudyData:
    """Takes the photos of a data folder's split, or else all those in and below the folder."""
    folder = AnnotatedFolder(plan.source, plan.images)
    if folder.sources:
        return _of_annotations(folder, plan)
    try:
        DialogueFolder(plan.source)
    except UserError:
        return _sampled(_photos_below(folder.path), plan)
    return of_dialogues(plan)


def _of_annotations(folder: AnnotatedFolder, plan: StudyPlan) -> StudyData:
    splits = sorted({source.split for source in folder.sources})
    if plan.split not in splits:
        raise UserError(f"{folder.path} has no {plan.split} split. Use {' or '.join(splits)}.")
    names: set[str] = set()
    questions: dict[str, list[str]] = {}
    for source in folder.of(list(FORMATS), plan.split):
        for record in folder.with_photo_names(source, list(source.parse(refuse))):
            names.add(record["photo"])
            if source.kind == "vqg":
                questions.setdefault(record["photo"], []).append(record["text"])
    paths = dict(zip(sorted(names), folder.find_photos(sorted(names), plan.split), strict=True))
    return dataclasses.replace(_sampled(paths, plan), split=plan.split, questions=questions)


def _photos_below(folder: Path) -> dict[str, Path | None]:
    extensions = {*Image.registered_extensions(), ".heic", ".heif"}
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {
        name: path
        for name, path in found.items()
        if path.suffix.lower() in extensions
        and "/." not in f"/{name}"
        and photo_files.stays_inside(name)
    }


def _sampled(paths: dict[str, Path | None], plan: StudyPlan) -> StudyData:
    found = sorted((name, path) for name, path in paths.items() if path)
    if not found:
        raise UserError(
            f"No photo of {plan.source} was found. For a data folder, try a --split other than "
            f"{plan.split}, or name the photos' folder with --images."
        )
    random.Random(plan.seed).shuffle(found)
    return StudyData(dict(found), missing=len(paths) - len(found))
