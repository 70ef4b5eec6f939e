"""Finding the part of a photo that a phrase speaks of."""

import collections
import functools
import random
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from ml_collections import ConfigDict

from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.examples import Column, Examples
from imagechat_jax.data.records import Record
from imagechat_jax.metrics import boxes
from imagechat_jax.nn import losses
from imagechat_jax.nn.layers import Batch
from imagechat_jax.systems.narrative import things
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.networks.stacked_attention import StackedAttention
from imagechat_jax.systems.narrative.statements import replace_wh
from imagechat_jax.systems.narrative.tasks.answers import AnswerClassifierTask
from imagechat_jax.systems.narrative.tasks.base import Split
from imagechat_jax.systems.narrative.tasks.maps import FeatureMap
from imagechat_jax.systems.narrative.tasks.regions import SMALLEST_OBJECT
from imagechat_jax.systems.narrative.tasks.scoring import mean_score, shuffled
from imagechat_jax.training.prediction import predict
from imagechat_jax.training.task import EvalOptions, LossOutput, Scores, Variables

_PLAIN_QUESTION = "What is in the picture?"
_PHRASES_EACH = 2


class Grounding(AnswerClassifierTask):
    """Stacked attention, trained on VQA and, if `box_weight` is set, on objects' boxes.

    Held-out splits are phrases with the boxes of the objects that they name.
    """

    goal = "iou"
    can_mask_photos = False

    @classmethod
    def read(cls, config: ConfigDict, folder: AnnotatedFolder, split: str) -> list[Record]:
        answered = folder.read(config.reads, split)
        objects = _objects(folder.read(["boxes"], split))
        if split != "train":
            return [*_each_object(objects), *_real_phrases(answered, objects)]
        records = [{**record, "boxes": []} for record in answered]
        if config.model.box_weight and records:
            records += [*_real_phrases(answered, objects), *_made_phrases(answered, objects)]
        return records

    @functools.cached_property
    def map(self) -> FeatureMap:
        return FeatureMap(self, 0, self.config.model.map, self.config.model.cells)

    def build_metadata(self, train: Split) -> dict[str, Any]:
        labels = self.build_labels([r["answer"] for r in train.records if not r["boxes"]])
        return labels | self.build_vocabulary(train["text"]) | self.map.build_metadata(train)

    def blank_metadata(self) -> dict[str, Any]:
        return super().blank_metadata() | self.map.blank_metadata()

    def build_module(self) -> nn.Module:
        model = self.config.model
        return StackedAttention(
            words=len(self.vocabulary),
            answers=len(self.labels),
            width=model.width,
            attention_width=model.attention_width,
            dropout=model.dropout,
            text=self.text_sizes(),
            dot_product=model.dot_product,
        )

    def blank_batch(self, size: int) -> dict[str, np.ndarray]:
        maps = self.map.blank(size)
        return {
            "map": maps,
            "question": self.blank_tokens(size),
            "answer": np.zeros(size, np.int32),
            "target": np.zeros((size, maps.shape[1] ** 2), np.float16),
            "mask": np.ones(size, bool),
        }

    def examples_of(self, split: Split) -> Examples:
        cells = self.map.blank(0).shape[1]
        target = np.zeros((len(split.records), cells**2), np.float16)
        answer = np.full(len(split.records), -1, np.int32)
        for row, record in enumerate(split.records):
            if record["boxes"]:
                covered = boxes.coverage(np.array(record["boxes"]), cells).ravel()
                target[row] = covered / covered.sum()
            else:
                answer[row] = self.label_id(record["answer"])
        columns = {"question": self.tokens(split["text"]), "answer": answer, "target": target}
        return split.examples({"map": self.map.column(split), **columns})

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> LossOutput:
        (logits, log_weights), updated = self.apply_in_training(variables, key, batch)
        answer, target, mask = batch["answer"], batch["target"], batch["mask"]
        each = losses.token_losses(logits, jnp.maximum(answer, 0))
        parts = {
            "answer_loss": losses.masked_mean(each, mask & (answer >= 0)),
            "box_loss": losses.masked_mean(-(target * log_weights).sum(1), mask & target.any(1)),
        }
        loss = parts["answer_loss"] + self.config.model.box_weight * parts["box_loss"]
        return LossOutput(loss, parts, updated)

    def _heat(self, variables: Variables, batch: Batch) -> jax.Array:
        return jnp.exp(self.apply(variables, batch)[1]).reshape(batch["map"].shape[:3])

    def locate(self, variables: Variables, crop: PhotoCrop, phrase: str) -> np.ndarray:
        """Returns the box in which the second hop reacts to the phrase."""
        columns = {"map": self.map.of(crop), "question": self.tokens([phrase])}
        (heat,) = predict(self._heat, variables, Examples(columns), 1)
        return boxes.around_peak(heat, self.config.model.reacts_from)

    def _boxes(self, variables: Variables, examples: Examples) -> list[np.ndarray]:
        share = self.config.model.reacts_from
        return [boxes.around_peak(heat, share) for heat in predict(self._heat, variables, examples)]

    def validate(self, variables: Variables, examples: Examples) -> Scores:
        return _overlap(self._boxes(variables, examples), examples.info.records)

    def evaluate(self, variables: Variables, examples: Examples, options: EvalOptions) -> Scores:
        rows = options.sample(len(examples))
        records = [examples.info.records[row] for row in rows]
        columns = examples.select_rows(rows).columns
        found = self._boxes(variables, Examples(columns))
        options.keep(
            examples.info.scored(
                row,
                context=[record["text"]],
                boxes=[box.tolist()],
                true_boxes=record["boxes"],
                scores={"iou": 100 * float(boxes.iou(box, np.array(record["boxes"])).max())},
            )
            for row, record, box in zip(rows, records, found, strict=True)
        )
        changes: dict[str, dict[str, Column]] = {
            "shuffled photos": {"map": shuffled(columns["map"])},
            "answer alone": {"question": self.tokens(record["answer"] for record in records)},
            "question alone": {"question": self.tokens(record["question"] for record in records)},
        }
        systems = {"centred box": list(map(boxes.centred, found))} | {
            name: self._boxes(variables, Examples({**columns, **change}))
            for name, change in changes.items()
        }
        scores = _overlap(found, records)
        scores["baselines"] = {name: _overlap(each, records) for name, each in systems.items()}
        if real := [n for n, record in enumerate(records) if record["is_real"]]:
            scores["real_questions"] = {
                name: _overlap([each[n] for n in real], [records[n] for n in real])
                for name, each in ({"ours": found} | systems).items()
            }
        return scores


_Objects = dict[str, dict[str, list[list[float]]]]  # Each photo's boxes, by what they hold.


def _objects(records: Sequence[Record]) -> _Objects:
    objects: _Objects = collections.defaultdict(dict)
    for record in records:
        for name, box in zip(record["names"], np.reshape(record["corners"], (-1, 4)), strict=True):
            if boxes.area(box) >= SMALLEST_OBJECT:
                thing = things.usual_name(name)
                objects[record["photo"]].setdefault(thing, []).append(box.tolist())
    return objects


def _phrase(photo: str, question: str, answer: str, found: Any, is_real: bool = False) -> Record:
    said = {"question": question, "answer": answer, "text": replace_wh(question, answer)}
    return {"photo": photo, **said, "boxes": found, "is_real": is_real}


def _each_object(objects: _Objects) -> Iterator[Record]:
    for photo, present in objects.items():
        for thing, found in present.items():
            yield _phrase(photo, _PLAIN_QUESTION, thing, found)


def _real_phrases(answered: Sequence[Record], objects: _Objects) -> Iterator[Record]:
    """Yields people's questions and answers that name a boxed object, with the first such."""
    for record in answered:
        if record["answer_type"] == "other" and (present := objects.get(record["photo"])):
            phrase = _phrase(record["photo"], record["text"], record["answer"], [], is_real=True)
            if thing := things.first_named(phrase["text"], present):
                yield {**phrase, "boxes": present[thing]}


def _made_phrases(answered: Sequence[Record], objects: _Objects) -> Iterator[Record]:
    """Makes each object the answer to random questions, so that attention follows answers."""
    rng = random.Random(0)
    asked = [r["text"] for r in answered if r["text"].lower().startswith(("what is", "who"))]
    for photo, present in objects.items():
        for thing, found in list(present.items()) * _PHRASES_EACH:
            question = rng.choice(asked) if asked and rng.random() < 0.8 else "What?"
            name = rng.choice((thing, rng.choice(things.names_of(thing))))
            yield _phrase(photo, question, name, found)


def _overlap(found: Sequence[np.ndarray], records: Sequence[Record]) -> Scores:
    """The mean IoU with the nearest object of the kind that is named."""
    each = [
        boxes.iou(box, np.array(r["boxes"])).max() for box, r in zip(found, records, strict=True)
    ]
    return {"examples": len(each), **mean_score("iou", each, [r["photo"] for r in records])}
