"""Retrieval on pretrained encoders: a weighted sum of scores by meaning, words and photo."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from ml_collections import ConfigDict

from imagechat_jax.data import candidates
from imagechat_jax.data.examples import Examples
from imagechat_jax.errors import UserError
from imagechat_jax.nn import losses
from imagechat_jax.nn.layers import Batch, StyleEncoder
from imagechat_jax.nn.sentence_heads import Mlp
from imagechat_jax.systems.retrieval import photo_text, scorers
from imagechat_jax.systems.retrieval.model import SentenceRetriever
from imagechat_jax.systems.retrieval.scorers import Scorer
from imagechat_jax.systems.retrieval.task import Retrieval
from imagechat_jax.training.dialogue_task import Turns
from imagechat_jax.training.task import LossOutput, Pretrained, TrainedPart, Variables

_TEXT_WEIGHTS = (0.7, 0.4)  # By meaning and by words, until validation data says better.
_FIT_TURNS = 3000


class SentenceRetrieval(Retrieval):
    """The `fitted` collection holds the three scores' `weights`, and what `PhotoText` needs."""

    @classmethod
    def _needs_backbone(cls, config: ConfigDict) -> bool:
        if config.photo_text.weight and config.backbone.tuning != "frozen":
            raise UserError(
                "Tuning the backbone undoes its match with texts: set photo_text.weight=0."
            )
        return bool(config.inputs.photo and config.photo_text.weight)

    @functools.cached_property
    def _photo_text(self) -> photo_text.PhotoText | None:
        if not (self.backbone and self.config.photo_text.weight):
            return None
        return photo_text.PhotoText(self.backbone, self.sentences.encoder)

    def build_module(self) -> nn.Module:
        model, inputs, width = self.config.model, self.config.inputs, self.sentences.width

        def mlp() -> Mlp:
            return Mlp(model.head_width, width, model.head_dropout, self.config.train.dtype)

        style_encoder = StyleEncoder(len(self.styles.names), width, model.style_dropout)
        return SentenceRetriever(
            words=self.word_retriever(None) if inputs.style or inputs.history else None,
            sentences=self.sentences.module(),
            context_mlp=mlp(),
            reply_mlp=mlp(),
            photo_encoder=self.photo_encoder(width, model.photo_layers, model.photo_dropout),
            style_encoder=style_encoder if inputs.style else None,
            cosine_scale=model.head_cosine_scale,
        )

    def pretrained(self) -> dict[str, Pretrained]:
        return {**super().pretrained(), **self.sentences.pretrained("sentences")}

    def word_params(self, variables: Variables) -> dict[str, Any]:
        return variables["params"].get("words", {})

    def initial_variables(self, key: jax.Array) -> Variables:
        fitted = {"weights": np.array([*_TEXT_WEIGHTS, self.config.photo_text.weight], np.float32)}
        if self._photo_text and self.config.photo_text.distil:
            shape = (self.sentences.width + 1, self._photo_text.tower.width)
            fitted["student"] = np.zeros(shape, np.float32)
        return {**super().initial_variables(key), "fitted": fitted}

    def inherit(self, variables: Variables, parent: TrainedPart) -> Variables:
        inherited = super().inherit(variables, parent)
        if not parent.task.metadata.get("backbone"):
            return {**inherited, "fitted": variables["fitted"]}
        if (weight := self.config.photo_text.weight) != parent.task.config.photo_text.weight:
            weights = np.array([*inherited["fitted"]["weights"][:2], weight], np.float32)
            inherited["fitted"]["weights"] = weights
        return inherited

    def examples_for(self, turns: Turns, replies: bool = True) -> Examples:
        corpus = turns.corpus
        examples = super().examples_for(turns, replies)
        examples = examples.with_columns(self.sentences.contexts(corpus, self.style_texts(corpus)))
        if not replies:
            return examples
        return examples.with_columns(self.sentences.replies(corpus.texts, corpus.reply))

    def reply_examples(self, texts: Sequence[str]) -> Examples:
        vectors = self.sentences.replies(texts, np.arange(len(texts)))
        return super().reply_examples(texts).with_columns(vectors)

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> LossOutput:
        # Trained apart, the two scores err differently, and their sum beats joint training.
        (contexts, replies), updated = self.apply_in_training(variables, key, batch)
        each = [
            losses.in_batch_loss(context, reply, batch["reply_id"], batch["mask"])
            for context, reply in zip(contexts, replies, strict=True)
        ]
        mean = jnp.stack([loss for loss, _ in each]).mean()
        return LossOutput(mean, {"batch_accuracy": 100 * each[0][1]}, updated)

    @property
    def scorers(self) -> list[Scorer]:
        if not (matcher := self._photo_text):
            return super().scorers
        by_photo = Scorer(
            lambda variables, turns: [photo_text.unit_photos(self, turns)],
            lambda variables, texts: [matcher.texts(variables["fitted"], texts)],
            needs_photo=True,
        )
        return [*super().scorers, by_photo]

    def weights(self, variables: Variables) -> np.ndarray:
        return np.asarray(variables["fitted"]["weights"])

    def frozen_width(self, variables: Variables) -> int:
        if self._photo_text is None or "student" in variables["fitted"]:
            return 0
        return self._photo_text.tower.width

    def prepare_texts(self, variables: Variables, texts: Sequence[str]) -> None:
        if self._photo_text:
            self._photo_text.texts(variables["fitted"], texts)

    def calibrate(self, variables: Variables, valid: Examples | None) -> Variables:
        fitted = dict(variables["fitted"])
        variables = {**variables, "fitted": fitted}
        if self._photo_text and (count := self.config.photo_text.distil):
            train = self.turns("train", self.config.data)
            assert train is not None
            texts = list(dict.fromkeys(train.corpus.replies()))
            rows = np.random.RandomState(0).permutation(len(texts))[:count]
            fitted["student"] = self._photo_text.distil([texts[row] for row in rows])
        if valid is not None:
            rows = np.sort(np.random.RandomState(0).permutation(len(valid))[:_FIT_TURNS])
            choices = candidates.choices(valid.info.corpus)
            turns, sample = valid.info.take(rows), [choices[row] for row in rows]
            parts = scorers.unweighted(self.scorers, variables, turns, sample)
            weights, count = self.weights(variables).copy(), parts[0].shape[1]
            weights[:count] = photo_text.fit_weights(parts, weights[:count])
            fitted["weights"] = weights
        return variables
