"""Answering a question about a photo, with a calibrated probability."""

import collections
import dataclasses
import functools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from imagechat_jax import metrics
from imagechat_jax.core import outputs, sharding
from imagechat_jax.data.chat_records import Photo, exchange
from imagechat_jax.data.examples import Examples
from imagechat_jax.data.records import Record
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import vqa
from imagechat_jax.nn import losses
from imagechat_jax.nn.layers import Batch
from imagechat_jax.pretrained import encoders, sentences, shapes_only
from imagechat_jax.systems.narrative import things
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.networks.answerer import Answerer
from imagechat_jax.systems.narrative.tasks import answer_scores
from imagechat_jax.systems.narrative.tasks.base import AnnotationTask, Split
from imagechat_jax.systems.narrative.tasks.scoring import shuffled
from imagechat_jax.systems.narrative.text_checksums import TextChecksums
from imagechat_jax.training.answer_scores import answer_record
from imagechat_jax.training.prediction import predict
from imagechat_jax.training.task import EvalOptions, LossOutput, Scores, Variables

_HUMAN_ANSWERS = 10
_SMALL_WORDS = frozenset(("a", "an", "the", "this", "these", "that", "is", "are", "does", "do"))
_TEMPERATURES = np.geomspace(0.5, 4, 31).astype(np.float32)

_normalise = functools.lru_cache(maxsize=100_000)(vqa.normalise)


class AnswerClassifierTask(AnnotationTask):
    """A task that picks among the commonest answers of its training data."""

    def build_labels(self, answers: Sequence[str]) -> dict[str, Any]:
        """Answers that score as equal share a label, spelled in their commonest way."""
        spellings: dict[str, str] = {}
        for answer, _ in collections.Counter(map(str.lower, answers)).most_common():
            spellings.setdefault(_normalise(answer), answer)
        counts = collections.Counter(filter(None, map(_normalise, answers)))
        if not counts:
            raise UserError("The training questions have no answers. Add their annotations file.")
        return {"labels": [spellings[n] for n, _ in counts.most_common(self.config.model.answers)]}

    def blank_metadata(self) -> dict[str, Any]:
        return {"labels": [str(n) for n in range(self.config.model.answers)]}

    @property
    def labels(self) -> list[str]:
        return list(self.metadata["labels"])

    @functools.cached_property
    def _label_ids(self) -> dict[str, int]:
        return {_normalise(label): n for n, label in enumerate(self.labels)}

    def label_id(self, answer: str) -> int:
        """Returns -1 for an answer that has no label."""
        return self._label_ids.get(_normalise(answer), -1)


class VqaTask(AnswerClassifierTask):
    goal = "accuracy"

    def build_metadata(self, train: Split) -> dict[str, Any]:
        metadata = self.build_labels(train["answer"])
        metadata |= self.build_vocabulary(train["text"])
        # Pairs about people are so many that one needs three uses, not one, to be a precedent.
        gists = collections.Counter(map(_gist, train["text"], train["answer"]))
        usual = (gist for gist, count in gists.items() if count > 2 * ("person" in gist.split()))
        metadata["seen"] = TextChecksums.of(usual).to_json()
        if (section := self.config.sentences).name:
            metadata["sentences"] = encoders.record_for(section, sentences.open_encoder, None)
        return metadata

    def blank_metadata(self) -> dict[str, Any]:
        name = self.config.sentences.name
        encoder = {"sentences": shapes_only.sentence_encoder(name).describe()} if name else {}
        return super().blank_metadata() | encoder

    @functools.cached_property
    def _seen(self) -> TextChecksums:
        return TextChecksums.from_json(self.metadata["seen"])

    def has_precedent(self, question: str, answer: str) -> bool:
        """Whether some training photo had this answer to much the same question."""
        return _gist(question, answer) in self._seen

    def build_module(self) -> nn.Module:
        model = self.config.model
        return Answerer(
            len(self.vocabulary),
            len(self.labels),
            model.width,
            model.dropout,
            self.text_sizes(),
            self.photo_settings(),
            model.use_photo,
            model.shortcuts,
            model.zero_shot,
            model.unlisted,
        )

    def initial_variables(self, key: jax.Array) -> Variables:
        variables = super().initial_variables(key)
        if self.config.model.zero_shot:
            variables["labels"] = self.label_vectors(self.labels)
        return variables

    def blank_batch(self, size: int) -> dict[str, np.ndarray]:
        batch = {
            "question": self.blank_tokens(size),
            "named": self.blank_tokens(size),
            "photo": self.blank_photos(size),
            "targets": np.zeros((size, _HUMAN_ANSWERS), np.int32),
            "mask": np.ones(size, bool),
        }
        if described := self.metadata.get("sentences"):
            batch["sentence"] = np.ones((size, described["width"]), np.float32)
        return batch

    def typical_examples(self, count: int) -> Examples:
        columns, random = dict(super().typical_examples(count).columns), np.random.RandomState(0)
        for name, top in (("question", len(self.vocabulary)), ("targets", len(self.labels))):
            columns[name] = random.randint(1, top, columns[name][np.arange(count)].shape, np.int32)
        return Examples(columns)

    @functools.cached_property
    def _encoder(self) -> sentences.SentenceEncoder | None:
        record = self.metadata.get("sentences")
        return sentences.reopen(record) if record else None

    @functools.cached_property
    def _label_of_word(self) -> np.ndarray:
        return np.array([self.label_id(word) for word in self.vocabulary.words], np.int32)

    def _question_columns(self, questions: Sequence[str], keep: bool) -> dict[str, np.ndarray]:
        ids = self.tokens(questions)
        columns = {"question": ids, "named": self._label_of_word[ids]}
        if self._encoder:
            encode = self._encoder.encode if keep else self._encoder.encode_unstored
            columns["sentence"] = encode(questions)
        return columns

    def examples_of(self, split: Split) -> Examples:
        targets = np.full((len(split.records), _HUMAN_ANSWERS), -1, np.int32)
        for row, record in zip(targets, split.records, strict=True):
            given = record["answers"] if self.config.model.all_answers else [record["answer"]]
            row[:] = np.resize([self.label_id(answer) for answer in given] or [-1], len(row))
        columns = self._question_columns(split["text"], keep=True)
        return split.examples({**columns, "photo": self.pooled(split), "targets": targets})

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> LossOutput:
        logits, updated = self.apply_in_training(variables, key, batch)
        targets = batch["targets"]
        each = -jnp.take_along_axis(nn.log_softmax(logits), targets % logits.shape[1], axis=1)
        counts = ((targets >= 0) | self.config.model.unlisted) & batch["mask"][:, None]
        return LossOutput(losses.masked_mean(each, counts), {}, updated, counts.sum())

    def _best(self, variables: Variables, batch: Batch) -> tuple[jax.Array, jax.Array]:
        probabilities = self._probabilities(variables, batch)
        return probabilities.argmax(axis=1), probabilities.max(axis=1)

    def _probabilities(self, variables: Variables, batch: Batch) -> jax.Array:
        return nn.softmax(self.apply(variables, batch))[:, : len(self.labels)]

    def probabilities(
        self, variables: Variables, questions: Sequence[str], crops: Sequence[PhotoCrop]
    ) -> np.ndarray:
        """Returns [N, A] for each question about its crop."""
        distinct = list(dict.fromkeys(questions))
        rows = [distinct.index(question) for question in questions]
        columns = {k: v[rows] for k, v in self._question_columns(distinct, keep=False).items()}
        examples = Examples({**columns, "photo": self.pooled_of(crops)})
        return predict(self._probabilities, variables, examples, 64, shrink=False)

    def _answer(self, variables: Variables, examples: Examples) -> tuple[list[str], np.ndarray]:
        (ids, confidence), labels = predict(self._best, variables, examples), self.labels
        return [labels[n] for n in ids], confidence

    def validate(self, variables: Variables, examples: Examples) -> Scores:
        answers, _ = self._answer(variables, examples)
        earned = answer_scores.accuracies(answers, _answered(examples.info.records))
        return {"examples": len(examples), "accuracy": 100 * float(earned.mean())}

    def calibrate(self, variables: Variables, valid: Examples | None) -> Variables:
        """Picks the temperature at which the top probability best predicts the accuracy."""
        if valid is None:
            return variables

        def at(temperature: np.ndarray) -> Variables:
            return {**variables, "calibration": {"temperature": temperature[None]}}

        # The temperature does not change which answer is on top.
        earned = answer_scores.accuracies(self._answer(variables, valid)[0], valid.info.records)
        tops = predict(self._tops, at(np.ones((), np.float32)), valid)
        return at(_TEMPERATURES[((tops - earned[:, None]) ** 2).mean(axis=0).argmin()])

    def _tops(self, variables: Variables, batch: Batch) -> jax.Array:
        logits = self.apply(variables, batch)[:, None]
        return nn.softmax(logits / _TEMPERATURES[:, None])[..., : len(self.labels)].max(axis=-1)

    def evaluate(self, variables: Variables, examples: Examples, options: EvalOptions) -> Scores:
        rows = options.sample(len(examples))
        records = [examples.info.records[row] for row in rows]
        chosen = examples.select_rows(rows)
        answers, confidence = self._answer(variables, chosen)
        if options.predictions and sharding.is_lead():
            results = [
                {"question_id": record["question_id"], "answer": answer}
                for record, answer in zip(records, answers, strict=True)
                if record["kind"] == records[0]["kind"]
            ]
            content = json.dumps(results).encode()
            outputs.write_file(Path(options.predictions), "predictions", content)
        if not any(record["answers"] for record in records):
            return {"examples": len(rows), "note": "These questions come without answers to score."}
        mixed = Examples({**chosen.columns, "photo": shuffled(chosen.columns["photo"])})
        baselines = {
            "shuffled photos": self._answer(variables, mixed)[0],
            f"always {self.labels[0]}": self.labels[:1] * len(rows),
        }
        threshold = options.narration.get("open_below", self.config.narration.open_below)
        options.keep(_records(examples.info, rows, answers))
        return answer_scores.report(_answered(records), answers, confidence, baselines, threshold)


def _records(split: Split, rows: np.ndarray, answers: Sequence[str]) -> Iterator[metrics.Record]:
    for row, answer in zip(rows, answers, strict=True):
        record = split.records[row]
        chat = exchange(record["kind"], record["photo"], record["text"], record["answer"])
        photo = Photo(record["photo"], split.paths[split.index[row]])
        if record["answers"]:
            chat = dataclasses.replace(chat, photos=(photo,), references=tuple(record["answers"]))
            yield answer_record(chat, answer)


def _gist(question: str, answer: str) -> str:
    """Returns a pair without its small words, and with one name for each kind of thing.

    "The boys" and "a woman" both become "person", so a precedent holds for any person.
    """
    words = re.findall(r"\w+", f"{question} {answer}".lower())
    return " ".join(things.usual_name(word) for word in words if word not in _SMALL_WORDS)


def _answered(records: list[Record]) -> list[Record]:
    if lacking := next((record for record in records if not record["answers"]), None):
        raise UserError(
            f"Question {lacking['question_id']} has no answers to score against. Add the "
            "annotations file of its split, or move the questions file away."
        )
    return records
