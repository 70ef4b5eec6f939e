"""Predicting the words of a photo's captions, so that narratives skip what is not there."""

import collections
import itertools
from typing import Any

import jax
import numpy as np
import optax
from flax import linen as nn
from ml_collections import ConfigDict

from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.examples import Examples
from imagechat_jax.data.records import Record
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import boxes
from imagechat_jax.nn import losses
from imagechat_jax.nn.layers import Batch
from imagechat_jax.systems.narrative import things
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.networks.word_presence import WordClassifier
from imagechat_jax.systems.narrative.tasks.base import AnnotationTask, Split
from imagechat_jax.systems.narrative.tasks.regions import SMALLEST_OBJECT
from imagechat_jax.systems.narrative.topics import topic_words
from imagechat_jax.training.prediction import predict
from imagechat_jax.training.task import EvalOptions, LossOutput, Scores, Variables


class WordPresence(AnnotationTask):
    """A photo's words are those of its captions and the names of its larger boxes."""

    goal = "average_precision"
    can_mask_photos = False

    @classmethod
    def read(cls, config: ConfigDict, folder: AnnotatedFolder, split: str) -> list[Record]:
        said: dict[str, set[str]] = collections.defaultdict(set)
        for record in folder.read(config.reads, split):
            said[record["photo"]].update(topic_words(record["text"]))
        for record in folder.read(["boxes"], split):
            if record["photo"] in said:
                is_large = boxes.area(np.reshape(record["corners"], (-1, 4))) >= SMALLEST_OBJECT
                names = map(things.usual_name, itertools.compress(record["names"], is_large))
                # Captions call people by better words than a box's label.
                said[record["photo"]].update(set(topic_words(" . ".join(names))) - {"person"})
        return [{"photo": photo, "words": sorted(words)} for photo, words in said.items()]

    def build_metadata(self, train: Split) -> dict[str, Any]:
        counts = collections.Counter(word for words in train["words"] for word in words)
        if not (kept := counts.most_common(self.config.model.words)):
            raise UserError("The captions hold no words to learn. Check the captions file.")
        return {"shares": {word: count / (len(train.records) + 1) for word, count in kept}}

    def blank_metadata(self) -> dict[str, Any]:
        return {"shares": {str(n): 0.5 for n in range(self.config.model.words)}}

    @property
    def shares(self) -> dict[str, float]:
        """The words, each with the share of training photos that it was used of."""
        return dict(self.metadata["shares"])

    def build_module(self) -> nn.Module:
        model = self.config.model
        return WordClassifier(len(self.shares), model.width, self.photo_settings(), model.zero_shot)

    def initial_variables(self, key: jax.Array) -> Variables:
        variables = super().initial_variables(key)
        shares = np.array(list(self.shares.values()), np.float32)
        variables["params"]["output"]["bias"] = np.log(shares / (1 - shares)) - 0.5
        if self.config.model.zero_shot:
            variables["labels"] = self.label_vectors(list(self.shares))
        return variables

    def blank_batch(self, size: int) -> dict[str, np.ndarray]:
        said = np.zeros((size, len(self.shares)), bool)
        return {"photo": self.blank_photos(size), "said": said, "mask": np.ones(size, bool)}

    def examples_of(self, split: Split) -> Examples:
        known = list(self.shares)
        said = np.array([[word in words for word in known] for words in map(set, split["words"])])
        return split.examples({"photo": self.pooled(split), "said": said})

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> LossOutput:
        logits, updated = self.apply_in_training(variables, key, batch)
        each = optax.sigmoid_binary_cross_entropy(logits, batch["said"]).sum(axis=1)
        return LossOutput(losses.masked_mean(each, batch["mask"]), {}, updated)

    def _probabilities(self, variables: Variables, batch: Batch) -> jax.Array:
        return nn.sigmoid(self.apply(variables, batch))

    def support(self, variables: Variables, crop: PhotoCrop) -> dict[str, float]:
        """Returns, for each known word, the probability that people would use it."""
        examples = Examples({"photo": self.pooled_of([crop])})
        (found,) = predict(self._probabilities, variables, examples, 1)
        return dict(zip(self.shares, found.tolist(), strict=True))

    def validate(self, variables: Variables, examples: Examples) -> Scores:
        return self.evaluate(variables, examples, EvalOptions())

    def evaluate(self, variables: Variables, examples: Examples, options: EvalOptions) -> Scores:
        rows = options.sample(len(examples))
        said = examples.columns["said"][rows]
        found = predict(self._probabilities, variables, examples.select_rows(rows))
        usual = np.broadcast_to(list(self.shares.values()), said.shape)
        return {
            "examples": len(rows),
            "average_precision": average_precision(found, said),
            "baselines": {"word frequency": {"average_precision": average_precision(usual, said)}},
        }


def average_precision(scores: np.ndarray, truth: np.ndarray) -> float:
    """Micro-averaged: all pairs of a photo and a word are ranked together."""
    hits = truth.ravel()[np.argsort(-scores.ravel(), kind="stable")]
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return 100 * float(precision[hits].sum() / max(hits.sum(), 1))
