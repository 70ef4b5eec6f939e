"""Retrieval on pretrained encoders: a weighted sum of scores by meaning, words and photo."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from ml_collections import ConfigDict

from imagechat_jax import losses
from imagechat_jax.data import candidates
from imagechat_jax.errors import UserError
from imagechat_jax.models.inputs import Batch, StyleEncoder
from imagechat_jax.models.sentence_heads import Mlp, SentenceRetriever
from imagechat_jax.tasks import photo_text
from imagechat_jax.tasks.base import Pretrained, Scores, Step, Trained, Variables
from imagechat_jax.tasks.dialogue import Turns
from imagechat_jax.tasks.examples import Examples, predict
from imagechat_jax.tasks.retrieval import (
    Retrieval,
    distinct_choices,
    rank_first,
    recall_scores,
    score_choices,
)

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

    def inherit(self, variables: Variables, parent: Trained) -> Variables:
        inherited = super().inherit(variables, parent)
        if not parent.task.assets.get("backbone"):
            return {**inherited, "fitted": variables["fitted"]}
        if (weight := self.config.photo_text.weight) != parent.task.config.photo_text.weight:
            weights = np.array([*inherited["fitted"]["weights"][:2], weight], np.float32)
            inherited["fitted"]["weights"] = weights
        return inherited

    def examples_for(self, turns: Turns, replies: bool = True) -> Examples:
        corpus = turns.corpus
        examples = super().examples_for(turns, replies)
        examples = examples.beside(self.sentences.contexts(corpus, self.style_texts(corpus)))
        return (
            examples.beside(self.sentences.replies(corpus.texts, corpus.reply))
            if replies
            else examples
        )

    def reply_examples(self, texts: Sequence[str]) -> Examples:
        return (
            super()
            .reply_examples(texts)
            .beside(self.sentences.replies(texts, np.arange(len(texts))))
        )

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> Step:
        # Trained apart, the two scores err differently, and their sum beats joint training.
        (contexts, replies), updated = self.apply_in_training(variables, key, batch)
        each = [
            losses.in_batch_loss(context, reply, batch["reply_id"], batch["mask"])
            for context, reply in zip(contexts, replies, strict=True)
        ]
        mean = jnp.stack([loss for loss, _ in each]).mean()
        return Step(mean, {"batch_accuracy": 100 * each[0][1]}, updated)

    def context_vectors(self, variables: Variables, turns: Turns) -> np.ndarray:
        parts = predict(
            self._encode, variables, self.examples_for(turns, False), static=("context",)
        )
        if self._photo_text:
            parts.append(self._photo_vectors(turns))
        weights = np.asarray(variables["fitted"]["weights"])
        return np.concatenate([w * part for w, part in zip(weights, parts, strict=False)], axis=1)

    def prepare_texts(self, variables: Variables, texts: Sequence[str]) -> None:
        if self._photo_text:
            self._photo_text.texts(variables["fitted"], texts)

    def reply_vectors(self, variables: Variables, texts: Sequence[str]) -> np.ndarray:
        parts = predict(self._encode, variables, self.reply_examples(texts), static=("reply",))
        if self._photo_text:
            parts.append(self._photo_text.texts(variables["fitted"], texts))
        return np.concatenate(parts, axis=1)

    def ranks(self, variables: Variables, turns: Turns, rivals: np.ndarray) -> np.ndarray:
        return rank_first(_weighted(self._scores(variables, turns, rivals), variables))

    def validate(self, variables: Variables, examples: Examples) -> Scores:
        """Leaves out the photo-text score, which training does not change."""
        turns: Turns = examples.info
        rivals = candidates.rival_texts(turns.corpus)
        scores = self._scores(variables, turns, rivals, with_photo_text=False)
        return recall_scores(rank_first(_weighted(scores, variables)), rivals, turns.corpus)

    def finish(self, variables: Variables, valid: Examples | None) -> Variables:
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
            rivals = candidates.rival_texts(valid.info.corpus)[rows]
            scores = self._scores(variables, valid.info.take(rows), rivals)
            fitted["weights"] = photo_text.fit_weights(scores, np.asarray(fitted["weights"]))
        return variables

    def _photo_vectors(self, turns: Turns) -> np.ndarray:
        pooled = self.photo_columns(turns)["photo"][np.arange(len(turns.corpus))]
        return photo_text.unit_rows(pooled) * turns.has_photo[:, None]

    def _scores(
        self, variables: Variables, turns: Turns, rivals: np.ndarray, with_photo_text: bool = True
    ) -> np.ndarray:
        """Returns the three unweighted scores [N, 1 + C, 3], with the true reply first."""
        texts, choices = distinct_choices(turns.corpus, rivals)
        contexts = predict(
            self._encode, variables, self.examples_for(turns, False), static=("context",)
        )
        replies = predict(self._encode, variables, self.reply_examples(texts), static=("reply",))
        scores = np.zeros((*choices.shape, 3), np.float32)
        for n, (context, reply) in enumerate(zip(contexts, replies, strict=True)):
            scores[..., n] = score_choices(context, reply, choices)
        seen = turns.has_photo
        if self._photo_text and with_photo_text and seen.any():
            # The text tower is slow, so it reads only the rivals of turns that have a photo.
            texts, choices = distinct_choices(turns.corpus.take(seen), rivals[seen])
            vectors = self._photo_text.texts(variables["fitted"], texts)
            photos = self._photo_vectors(turns.take(seen))
            scores[seen, :, 2] = score_choices(photos, vectors, choices)
        return scores


def _weighted(scores: np.ndarray, variables: Variables) -> np.ndarray:
    is_padding = np.isneginf(scores[..., 0])
    total = (
        np.where(is_padding[..., None], 0, scores) * np.asarray(variables["fitted"]["weights"])
    ).sum(-1)
    return np.where(is_padding, -np.inf, total)
