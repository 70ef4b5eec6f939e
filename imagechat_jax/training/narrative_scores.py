"""Scoring any system's narratives against people's."""

import collections
import logging
from collections.abc import Iterable, Mapping

from imagechat_jax.core import storage
from imagechat_jax.data import problems
from imagechat_jax.data.annotations import formats
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.records import Record
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import captions
from imagechat_jax.training.task import EvalOptions, Scores

_log = logging.getLogger(__name__)


def score_file(split: str, data: Mapping[str, str], options: EvalOptions) -> Scores:
    """Scores the file of `options.narratives`, with no model."""
    if not data.get("source"):
        raise UserError("--narratives needs references. Give their data folder as --source.")
    references = References(AnnotatedFolder(data["source"], data.get("images", "")), split)
    told = list(references.read_outputs(options.narratives).items())
    scores = references.overlap(dict(told[row] for row in options.sample(len(told))))
    return {"split": split, "references": references.kind, **scores}


class References:
    """People's narratives if the split has them. Else a photo's captions, joined, stand in."""

    def __init__(self, folder: AnnotatedFolder, split: str) -> None:
        self._split = split
        coco = folder.of(["captions"], split) or folder.of(["boxes"], split)
        self._ids = formats.photos_by_id(problems.refuse, coco[0].files[0]) if coco else {}
        self._captions = _by_photo(folder.read(["captions"], split))
        narratives = _by_photo(
            record
            for source in folder.of(["narratives"], split)
            for record in formats.narratives(problems.refuse_or_warn, source.files[0], self._ids)
        )
        self.kind = "narratives" if narratives else "joined captions"
        self.texts = narratives or {photo: [" ".join(own)] for photo, own in self._captions.items()}

    def read_outputs(self, file: str) -> dict[str, str]:
        """Returns a system's text for each photo. One for each region, say, are joined in order."""
        path = storage.user_path(file)
        told = _by_photo(formats.narratives(problems.refuse_or_warn, path, self._ids, True))
        kept = {photo: " ".join(told[photo]) for photo in sorted(told) if photo in self.texts}
        if len(kept) < 2:
            raise UserError(
                f"Only {len(kept)} photos of {path} have captions or narratives in the "
                f"{self._split} split, and scoring needs two. Check --source, --split and the "
                "photos' names."
            )
        if lacking := len(told) - len(kept):
            _log.warning("%d photos of %s have no reference. Not scored.", lacking, path)
        if untold := len(self.texts) - len(kept):
            _log.warning("%s has no record for %d of the split's photos. Not scored.", path, untold)
        return kept

    def overlap(self, told: Mapping[str, str]) -> Scores:
        """Scores each photo's text, and as COCO does too if all the photos have captions."""

        def against(references: Mapping[str, list[str]]) -> Scores:
            groups = [references[photo] for photo in told]
            return {"examples": len(told), **captions.summary(list(told.values()), groups)}

        if told.keys() <= self._captions.keys():
            return against(self.texts) | {"separate_captions": against(self._captions)}
        return against(self.texts)


def _by_photo(records: Iterable[Record]) -> dict[str, list[str]]:
    texts = collections.defaultdict(list)
    for record in records:
        texts[record["photo"]].append(record["text"])
    return dict(texts)
