"""What the narrative tasks share: annotated photos, their features and a vocabulary."""

import abc
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax import metrics
from imagechat_jax.core import checks, storage
from imagechat_jax.data import photo_files
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.annotations.sources import FORMATS
from imagechat_jax.data.examples import Column, Examples, Lookup
from imagechat_jax.data.records import Record
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import backbones, encoders, shapes_only
from imagechat_jax.pretrained.extraction import extract
from imagechat_jax.pretrained.photo_encoders import Backbone
from imagechat_jax.systems.narrative import caption_questions, presets
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.networks.encoders import PhotoSettings, TextSizes
from imagechat_jax.text.vocabulary import Tokenizer, Vocabulary
from imagechat_jax.training import inheritance
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.task import EvalOptions, Scores, Task, TrainedPart, Variables


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """One split's records. `index` gives each one's place among the distinct `photos`."""

    records: list[Record]
    photos: list[str]
    paths: list[Path | None]
    contents: list[str]
    index: np.ndarray
    key: str
    missing_images: int

    @classmethod
    def of(cls, records: list[Record], folder: AnnotatedFolder, split: str, policy: str) -> "Split":
        """Finds the records' photos, and applies `policy` to those that are absent or damaged."""
        named = sorted({record["photo"] for record in records})
        files = dict(zip(named, folder.find_photos(named, split), strict=True))
        digests = dict(zip(named, photo_files.sound_digests([*files.values()]), strict=True))
        present = list(map(bool, digests.values()))
        stay = photo_files.kept(named, present, policy, f"{split} photos in {folder.path}")
        photos = list(itertools.compress(named, stay))
        places = {photo: n for n, photo in enumerate(photos)}
        kept = [record for record in records if record["photo"] in places]
        return cls(
            kept,
            photos,
            paths=[files[photo] if digests[photo] else None for photo in photos],
            contents=[digests[photo] for photo in photos],
            index=np.array([places[record["photo"]] for record in kept], np.int32),
            key=storage.digest(storage.digest(records), [p for p in named if not files[p]]),
            missing_images=present.count(False),
        )

    def __getitem__(self, field: str) -> list[Any]:
        return [record[field] for record in self.records]

    def scored(self, row: int, **fields: Any) -> metrics.Record:
        """Returns what `evaluate` keeps of one record."""
        place = self.index[row]
        return metrics.Record("", self.photos[place], str(self.paths[place] or ""), **fields)

    def examples(self, columns: Mapping[str, Column], info: Any = None) -> Examples:
        return Examples(
            columns,
            key=self.key,
            photo_ids=self.photos,
            photo_contents=self.contents,
            info=info or self,
        )


class AnnotationTask(Task):
    """A task on the records of the kinds that `config.reads` lists."""

    kind = "narrative"
    eval_options = ("limit", "predictions", "parts", "narration", "narratives")
    can_mask_photos = True
    added_fields = encoders.ADDED_FIELDS

    @classmethod
    def prepare(cls, config: ConfigDict, parent: TrainedPart | None = None) -> Self:
        train = cls.load(config, "train", config.data)
        if train is None:
            wanted = " or ".join(FORMATS[kind].example for kind in config.reads)
            raise UserError(
                f"{config.data.source} has no training data for {config.task}. Add a file such "
                f"as {wanted}, or leave the part out of config.parts."
            )

        def record(size: int, inherited: encoders.Record | None = None) -> Any:
            load = functools.partial(backbones.load, framing="whole", size=size)
            return encoders.record_for(config.backbone, load, inherited)

        if parent:  # Its weights belong with its words, labels and axes.
            theirs, size = parent.task.metadata["backbones"][0], config.image_sizes[0]
            ours = record(size, theirs if size == parent.task.config.image_sizes[0] else None)
            inheritance.check_encoder("backbone", theirs, ours)
            return cls(config, {**parent.task.metadata, "data": train.key})
        described = list(map(record, config.image_sizes))
        metadata = {"backbones": described, "data": train.key}
        return cls(config, metadata | cls(config, metadata).build_metadata(train))

    @classmethod
    def check(cls, config: ConfigDict) -> None:
        checks.check_fields(config, like=presets.paper())
        for name, kinds in checks.flatten(config).items():
            if f".{name}".endswith(".reads") and not set(kinds) <= set(FORMATS):
                raise UserError(f"config.{name} is {kinds!r}. Choose from {', '.join(FORMATS)}.")

    @classmethod
    def serve(
        cls, model: ModelFolder, baseline: str = "", narration: Mapping[str, Any] | None = None
    ) -> Any:
        from imagechat_jax.systems.narrative.model import serve  # It imports all the tasks.

        return serve(model, baseline, narration or {})

    @classmethod
    def evaluate_model(
        cls, model: ModelFolder, split: str, data: ConfigDict, options: EvalOptions
    ) -> Scores:
        from imagechat_jax.systems.narrative.evaluation import evaluate

        return evaluate(model, split, data, options)

    @classmethod
    def splits(cls, data: ConfigDict) -> Sequence[str]:
        return list(dict.fromkeys(source.split for source in AnnotatedFolder(data.source).sources))

    @classmethod
    def for_compiling(cls, config: ConfigDict, words: int) -> Self:
        blanks = (shapes_only.backbone(config.backbone.name, n) for n in config.image_sizes)
        metadata = {
            "vocabulary": Vocabulary.of_size(words).to_json(),
            "backbones": [blank.describe() for blank in blanks],
        }
        return cls(config, metadata | cls(config, metadata).blank_metadata())

    def blank_metadata(self) -> dict[str, Any]:
        """Returns what `build_metadata` would beside a vocabulary, at its largest."""
        return {}

    @classmethod
    def load(cls, config: ConfigDict, split: str, data: ConfigDict) -> Split | None:
        folder = AnnotatedFolder(data.source, data.images)
        if not (records := cls.read(config, folder, split)):
            return None
        is_unmaskable = data.missing_photos == "mask" and not cls.can_mask_photos
        policy = "skip" if is_unmaskable else data.missing_photos
        return Split.of(records, folder, split, policy)

    @classmethod
    def read(cls, config: ConfigDict, folder: AnnotatedFolder, split: str) -> list[Record]:
        records = folder.read(config.reads, split)
        if split == "train" and records and "ask_captions" in config and config.ask_captions:
            records += [
                {"photo": record["photo"], "text": question, "answer": answer, "answers": [answer]}
                for record in folder.read(["captions"], split)
                for question, answer in caption_questions.pairs(record["text"])
            ]
        return records

    @abc.abstractmethod
    def build_metadata(self, train: Split) -> dict[str, Any]:
        """Returns the metadata that comes from the training data, beside the backbones."""

    @abc.abstractmethod
    def examples_of(self, split: Split) -> Examples: ...

    def examples(self, split: str, data: ConfigDict) -> Examples | None:
        loaded = self.load(self.config, split, data)
        return None if loaded is None else self.examples_of(loaded)

    @functools.cached_property
    def backbones(self) -> list[Backbone]:
        """One for each of `config.image_sizes`."""
        return [backbones.reopen(described) for described in self.metadata["backbones"]]

    @property
    def map_names(self) -> list[str]:
        """The backbone's maps that this task reads."""
        return sorted({v for name, v in self.config.model.items() if name.endswith("map")})

    def shape_of(self, output: str, scale: int = 0) -> tuple[int, ...]:
        shapes = self.metadata["backbones"][scale]["shapes"]
        if output not in shapes:
            raise UserError(f"The backbone has no {output!r} map. Use {', '.join(shapes)}.")
        return tuple(shapes[output])

    def pooled(self, split: Split) -> Lookup:
        return Lookup(extract(self.backbones[0], split.paths).arrays["pooled"], split.index)

    def pooled_of(self, crops: Iterable[PhotoCrop]) -> np.ndarray:
        return np.stack([crop.features(self.backbones[0], "pooled") for crop in crops])

    def photo_settings(self) -> PhotoSettings:
        return PhotoSettings(**self.config.model.photo)

    def text_sizes(self) -> TextSizes:
        return TextSizes(**self.config.model.text)

    def build_vocabulary(self, texts: Iterable[str], always: Iterable[str] = ()) -> dict[str, Any]:
        least = self.config.text.min_count
        words = Vocabulary.build(Tokenizer(), map(_unended, texts), least, always)
        return {"vocabulary": words.to_json()}

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.from_json(self.metadata["vocabulary"])

    def tokens(self, texts: Iterable[str]) -> np.ndarray:
        return self.vocabulary.encode(list(map(_unended, texts)), self.config.text.max_tokens)

    def blank_tokens(self, *rows: int) -> np.ndarray:
        return np.ones((*rows, self.config.text.max_tokens), np.int32)

    def blank_photos(self, *rows: int) -> np.ndarray:
        return np.ones((*rows, *self.shape_of("pooled")), np.float32)

    def label_vectors(self, labels: Sequence[str]) -> Variables:
        """Returns the `labels` collection of a module whose `zero_shot` scores these labels."""
        if (tower := self.backbones[0].text_tower) is None:
            raise UserError("model.zero_shot needs SigLIP as the backbone. Turn it off.")
        vectors = tower.encode([f"a photo of {label}." for label in labels])
        return {"zero_shot": {"vectors": np.array(vectors)}}


def _unended(text: str) -> str:
    """Drops the final punctuation, which would cost an LSTM step."""
    return re.sub(r"[\s?./]{1,8}$", "", text)
