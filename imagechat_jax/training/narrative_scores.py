"""Scoring any system's narratives against people's."""

import collections
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from imagechat_jax.core import storage
from imagechat_jax.data import problems
from imagechat_jax.data.annotations import formats
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.records import Record
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import captions, records
from imagechat_jax.training import evaluation
from imagechat_jax.training.task import EvalOptions, Scores

_log = logging.getLogger(__name__)


def score_file(split: str, data: Mapping[str, str], options: EvalOptions) -> Scores:
    """Scores the file of `options.narratives`, with no model."""
    if not data.get("source"):
        raise UserError("--narratives needs references. Give their data folder as --source.")
    known = ["narratives", "limit", *["parts"] * (set(options.parts) == {"narration"})]
    evaluation.check_options(options, known, "Without --model this scores a file")
    references = References(AnnotatedFolder(data["source"], data.get("images", "")), split)
    written = list(references.read_outputs(options.narratives).items())
    chosen = dict(written[row] for row in options.sample(len(written)))
    scores = references.overlap(chosen)
    options.keep(references.records_of(chosen))
    return {"references": references.kind, **scores}


class References:
    """A split's reference texts: people's narratives, or else each photo's joined captions."""

    def __init__(self, folder: AnnotatedFolder, split: str) -> None:
        self._folder, self._split = folder, split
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
        """Returns a system's text for each photo. Several for one photo are joined in order."""
        path = storage.user_path(file)
        written = _by_photo(formats.narratives(problems.refuse_or_warn, path, self._ids, True))
        kept = {photo: " ".join(written[photo]) for photo in sorted(written) if photo in self.texts}
        if len(kept) < 2:
            raise UserError(
                f"Only {len(kept)} photos of {path} have captions or narratives in the "
                f"{self._split} split, and scoring needs two. Check --source, --split and the "
                "photos' names."
            )
        if several := sum(len(written[photo]) > 1 for photo in kept):
            _log.warning("%d photos of %s have several records, which are joined.", several, path)
        if lacking := len(written) - len(kept):
            _log.warning("%d photos of %s have no reference. Not scored.", lacking, path)
        if absent := len(self.texts) - len(kept):
            _log.warning("%s has no record for %d of the split's photos. Not scored.", path, absent)
        return kept

    def records_of(self, written: Mapping[str, str]) -> Iterator[records.Record]:
        paths = self._folder.find_photos(photos := list(written), self._split)
        wanted = [self.texts[photo] for photo in photos]
        yield from text_records("narration", photos, paths, list(written.values()), wanted)

    def overlap(self, written: Mapping[str, str]) -> Scores:
        """Scores each photo's text, and as COCO does too if all the photos have captions."""

        def against(references: Mapping[str, list[str]]) -> Scores:
            groups = [references[photo] for photo in written]
            return {"examples": len(written), **captions.summary(list(written.values()), groups)}

        if written.keys() <= self._captions.keys():
            return against(self.texts) | {"separate_captions": against(self._captions)}
        return against(self.texts)


def text_records(
    part: str,
    photos: Sequence[str],
    paths: Sequence[Path | None],
    texts: Sequence[str],
    references: Sequence[Sequence[str]],
) -> Iterator[records.Record]:
    """Yields a record for each photo's text. CIDEr-D needs two or more of them."""
    wanted = [list(map(captions.tokenise, group)) for group in references]
    each = captions.cider_d_by_item(list(map(captions.tokenise, texts)), wanted)
    for photo, path, text, people, cider in zip(
        photos, paths, texts, references, each, strict=True
    ):
        scores = {"cider_d": cider, "words": len(text.split())}
        yield records.Record(
            part, photo, str(path or ""), output=text, references=people, scores=scores
        )


def _by_photo(records: Iterable[Record]) -> dict[str, list[str]]:
    texts = collections.defaultdict(list)
    for record in records:
        texts[record["photo"]].append(record["text"])
    return dict(texts)
