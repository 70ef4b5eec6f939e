"""Writing about a photo: its questions, or the captions and stories of the paper's baselines."""

import collections
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax.sharding import Mesh

from imagechat_jax import decoding
from imagechat_jax.data.examples import Examples
from imagechat_jax.metrics import captions
from imagechat_jax.nn import losses
from imagechat_jax.nn.layers import Batch
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.networks.show_and_tell import ShowAndTell
from imagechat_jax.systems.narrative.tasks.base import AnnotationTask, Split
from imagechat_jax.systems.narrative.tasks.scoring import shuffled
from imagechat_jax.systems.narrative.text_checksums import TextChecksums
from imagechat_jax.text.vocabulary import END, NEWLINE, PAD, START, UNKNOWN
from imagechat_jax.training.narrative_scores import text_records
from imagechat_jax.training.prediction import predict
from imagechat_jax.training.task import EvalOptions, LossOutput, Scores, Variables

_TOKENS = decoding.Tokens(START, END, PAD, banned=(PAD, START, UNKNOWN, NEWLINE))


class CaptionTask(AnnotationTask):
    goal = "ppl"
    higher_is_better = False

    def build_metadata(self, train: Split) -> dict[str, Any]:
        metadata = self.build_vocabulary(train["text"])
        if self.config.text.seen_only:
            metadata["seen"] = TextChecksums.of(train["text"]).to_json()
        return metadata

    @functools.cached_property
    def _seen(self) -> TextChecksums:
        return TextChecksums.from_json(self.metadata["seen"])

    def _is_sound(self, text: str) -> bool:
        """With `seen_only`, allows only training texts: a small LSTM's others are often broken."""
        return "seen" not in self.metadata or text in self._seen

    def build_module(self) -> nn.Module:
        model, words = self.config.model, len(self.vocabulary)
        return ShowAndTell(
            words, model.width, model.dropout, self.photo_settings(), model.shortcuts
        )

    def blank_batch(self, size: int) -> dict[str, np.ndarray]:
        ids, mask = self.blank_tokens(size), np.ones(size, bool)
        return {"photo": self.blank_photos(size), "inputs": ids, "targets": ids, "mask": mask}

    def initial_variables(self, key: jax.Array) -> Variables:
        variables = super().initial_variables(key)
        if self.config.model.shortcuts:
            counts = np.array(self.vocabulary.counts, np.float32) + 1
            counts[[END, UNKNOWN]] = counts.max()
            variables["params"]["bias"] = np.log(counts / counts.mean())
        return variables

    def examples_of(self, split: Split) -> Examples:
        targets = self.tokens(split["text"])
        inputs = np.insert(targets[:, :-1], 0, START, axis=1)
        # A text that was cut gets no end, so that the model never learns to stop half way.
        targets[(targets == PAD) & (inputs != PAD)] = END
        return split.examples({"photo": self.pooled(split), "inputs": inputs, "targets": targets})

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> LossOutput:
        logits, updated = self.apply_in_training(variables, key, batch)
        counts = (batch["targets"] != PAD) & batch["mask"][:, None]
        loss = losses.masked_mean(losses.token_losses(logits, batch["targets"]), counts)
        return LossOutput(loss, {}, updated, counts.sum())

    def _text_losses(self, variables: Variables, batch: Batch) -> tuple[jax.Array, jax.Array]:
        each = losses.token_losses(self.apply(variables, batch), batch["targets"])
        counts = batch["targets"] != PAD
        return (each * counts).sum(axis=1), counts.sum(axis=1)

    def validate(self, variables: Variables, examples: Examples) -> Scores:
        total, counts = predict(self._text_losses, variables, examples)
        return {"examples": len(examples), "ppl": math.exp(total.sum() / counts.sum())}

    def _decode(self, variables: Variables, batch: Batch, beams: int) -> decoding.Hypotheses:
        def step(cache: Any, ids: jax.Array, position: jax.Array) -> Any:
            logits, cache = self.apply(variables, cache, ids, method="step")
            if "opening" in batch:
                logits = _forced(logits, jnp.pad(batch["opening"], ((0, 0), (0, 1)))[:, position])
            return logits, cache

        steps = self.config.text.max_tokens + 1  # The last is for the end token.
        options = decoding.Options(width=beams, max_length=steps, length_penalty=0.0)
        cache = self.apply(variables, batch, method="start")
        return decoding.decode(step, cache, len(batch["mask"]), options, _TOKENS)

    def search_program(self, mesh: Mesh) -> tuple[Callable[..., Any], Any]:
        beams = self.config.narration.search_beams
        batch = self.typical_batch(max(1, decoding.BEAMS_AT_ONCE // beams), mesh)
        return functools.partial(self._decode, beams=beams), batch

    def _texts(self, found: decoding.Hypotheses) -> list[list[tuple[str, float]]]:
        ending = self.config.text.ending
        return [
            [
                (self.vocabulary.decode(ids) + ending, float(score))
                for ids, length, score in zip(*row, strict=True)
                if length
            ]
            for row in zip(*found, strict=True)
        ]

    def write(
        self,
        variables: Variables,
        crops: Sequence[PhotoCrop],
        openings: Sequence[str],
        beams: int = 1,
    ) -> list[list[tuple[str, float]]]:
        """Returns each crop's likeliest texts that start with its opening, which may be empty.

        Each comes with its log-probability. One beam is greedy decoding.
        """
        columns = {"photo": self.pooled_of(crops), "opening": self.tokens(openings)}
        found = predict(self._decode, variables, Examples(columns), 8, (beams,), shrink=False)
        return [[pair for pair in texts if self._is_sound(pair[0])] for texts in self._texts(found)]

    def evaluate(self, variables: Variables, examples: Examples, options: EvalOptions) -> Scores:
        split, rows = examples.info, options.sample(len(examples))
        references = collections.defaultdict(list)
        for record in split.records:
            references[record["photo"]].append(record["text"])
        _, firsts = np.unique(split.index[rows], return_index=True)
        wanted = [references[split.records[row]["photo"]] for row in rows[firsts]]

        def scores(examples: Examples, is_ours: bool = False) -> Scores:
            photos = examples.select_rows(rows[firsts])
            found = predict(self._decode, variables, photos, static=(1,))
            texts = [best[0][0] if best else "" for best in self._texts(found)]
            overlap = captions.summary(texts, wanted) if len(texts) > 1 else {}
            if is_ours and overlap:
                shown = split.index[rows[firsts]]
                names, paths = [split.photos[n] for n in shown], [split.paths[n] for n in shown]
                options.keep(text_records("", names, paths, texts, wanted))
            distinct = 100 * len(set(texts)) / len(texts)
            perplexity = self.validate(variables, examples.select_rows(rows))
            return {**perplexity, "distinct": distinct, **overlap}

        mixed = Examples({**examples.columns, "photo": shuffled(examples.columns["photo"])})
        return {**scores(examples, is_ours=True), "baselines": {"shuffled photos": scores(mixed)}}


def _forced(logits: jax.Array, wanted: jax.Array) -> jax.Array:
    """Forces each row's `wanted` token, unless that is padding.

    The other words' share goes to a banned token, so that the score stays the text's probability.
    """
    wanted, words = wanted[:, None, None], jnp.arange(logits.shape[-1])
    rest = nn.logsumexp(jnp.where(words == wanted, -jnp.inf, logits), axis=-1, keepdims=True)
    forced = jnp.where(words == wanted, logits, jnp.where(words == PAD, rest, -jnp.inf))
    return jnp.where(wanted == PAD, logits, forced)
