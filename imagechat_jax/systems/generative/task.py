"""Writing the next reply: TransResNet-GEN."""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Mapping
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax.sharding import Mesh
from ml_collections import ConfigDict

from imagechat_jax import decoding
from imagechat_jax.core import checks
from imagechat_jax.data.examples import ConcatenatedTokens, Examples, TokensWithEos
from imagechat_jax.data.packing import Packing
from imagechat_jax.decoding import steering
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import replies as reply_metrics
from imagechat_jax.nn import losses, transformer
from imagechat_jax.nn.layers import Batch
from imagechat_jax.nn.sentence_heads import Mlp, SentenceSummary
from imagechat_jax.systems.generative import presets
from imagechat_jax.systems.generative.model import Generator
from imagechat_jax.text.vocabulary import END, NEWLINE, PAD, START, UNKNOWN
from imagechat_jax.training import inheritance, reply_scores
from imagechat_jax.training.dialogue_task import DialogueTask, Turns, missing_photos
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.prediction import predict
from imagechat_jax.training.task import (
    EvalOptions,
    LossOutput,
    Pretrained,
    Scores,
    TrainedPart,
    Variables,
)

_PER_ROW = 7  # Image-Chat's sources average 15 of the 128 places in a row.
_PACKED_TURNS, _PACKED_WIDTH = 16, 96  # Below these, packing sources saves a search no time.
_MAX_WIDTH, _MAX_LENGTH = 256, 512

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SearchSettings:
    options: decoding.Options
    guidance: float
    repeat_penalty: float
    seed: int


class Generative(DialogueTask):
    goal = "ppl"
    higher_is_better = False
    kind = "generative"
    special_tokens = decoding.Tokens(START, END, PAD, banned=(PAD, START, UNKNOWN, NEWLINE))
    eval_options = ("limit", "shuffle", "judge", "ranker", "decoding", "predictions")

    @classmethod
    def check(cls, config: ConfigDict) -> None:
        checks.check_fields(config, like=presets.best())
        for ranked in (False, True):
            cls(config, {}).search(ranked=ranked)

    @classmethod
    def serve(
        cls, model: ModelFolder, ranker: Any = None, decoding: Mapping[str, Any] | None = None
    ) -> Any:
        from imagechat_jax.systems.generative.replier import GenerativeReplier  # It needs us.

        task, variables, *_ = model.only_part()
        return GenerativeReplier(cast(Generative, task), variables, ranker, decoding or {})

    @classmethod
    def prepare(cls, config: ConfigDict, parent: TrainedPart | None = None) -> Self:
        task = super().prepare(config, parent)
        assert task.train_corpus is not None
        constant = reply_metrics.best_constant_reply(task.train_corpus.replies())
        task.metadata = {**task.metadata, "constant_reply": constant}
        return task

    def build_module(self) -> nn.Module:
        model = self.config.model
        sizes = transformer.Sizes(**model.encoder)
        return Generator(
            len(self.vocabulary),
            sizes,
            dataclasses.replace(sizes, layers=model.decoder_layers),
            self.photo_encoder(sizes.width, model.photo_layers, model.photo_dropout),
            self._sentence_summary(),
            summary=model.summary,
            copying=model.copy,
            output_bias=model.output_bias,
            word_dropout=model.word_dropout,
            context_dropout=model.context_dropout,
            dtype=self.config.train.dtype,
        )

    def _sentence_summary(self) -> SentenceSummary | None:
        model, inputs = self.config.model, self.config.inputs
        has_text, dtype = inputs.style or inputs.history, self.config.train.dtype
        if not ("sentences" in self.config and model.summary and has_text):
            return None
        mlp = Mlp(model.head_width, model.encoder.width, model.head_dropout, dtype)
        return SentenceSummary(self.sentences.module(), mlp)

    def pretrained(self) -> dict[str, Pretrained]:
        if not self._sentence_summary():
            return super().pretrained()
        return super().pretrained() | self.sentences.pretrained("sentence_encoder/sentences")

    def initial_variables(self, key: jax.Array) -> Variables:
        variables = super().initial_variables(key)
        if self.config.model.output_bias:
            counts = np.array(self.vocabulary.counts, np.float32) + 1
            counts[[END, UNKNOWN]] = counts.sum() / 30
            variables["params"]["word_bias"] = np.log(counts / counts.sum())
        return variables

    def inherit(self, variables: Variables, parent: TrainedPart) -> Variables:
        if self.config.init.weights == "all":
            return super().inherit(variables, parent)
        params = variables["params"]
        # The generator scales its word vectors up as it reads them, which the parent may not.
        is_scaled = parent.task.config.model.get("scale_words", True)
        scale = 1 if is_scaled else self.config.model.encoder.width**0.5
        encoder = {"words": params["words"] * scale, "stack": params.get("encoder", {})}
        encoder = inheritance.with_reply_encoder(encoder, self.vocabulary, parent)
        params["words"] = encoder["words"] / scale
        if "stack" in encoder:
            params["encoder"] = encoder["stack"]
        return variables

    def examples_for(self, turns: Turns, replies: bool = True) -> Examples:
        corpus, inputs = turns.corpus, self.config.inputs
        texts = self.tokens(corpus.texts, corpus.key)
        has_style = (corpus.style >= 0) & inputs.style
        style = np.where(has_style, len(texts) + corpus.style, -1)
        parts = np.column_stack([style, np.where(inputs.history, corpus.history, -1)])
        styles, width = self.style_texts(corpus), self.config.text.history_tokens
        tokens = np.concatenate([texts, self.tokens(styles)])
        source = ConcatenatedTokens(tokens, parts, width, pinned=1, spare=1)
        if (marks := self.vocabulary.photo_marks) is not None:
            source = dataclasses.replace(source, spare=2, last=marks[turns.has_photo.astype(int)])
        columns = {"source": source, "has_style": has_style, **self.photo_columns(turns)}
        examples = Examples(columns)
        if self._sentence_summary():
            examples = examples.with_columns(self.sentences.contexts(corpus, styles))
        if not replies:
            return examples
        target = TokensWithEos(texts, corpus.reply)
        packing = Packing(
            {"source": source.lengths, "target": target.lengths},
            {"source": source.width, "target": target.width},
        )
        packings = [packing] if self.config.train.pack else []
        return examples.with_columns(Examples({"target": target}, packings))

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> LossOutput:
        (logits, target), updated = self.apply_in_training(variables, key, batch)
        counts = target.is_real & target.broadcast_to_tokens(batch["mask"])
        loss = losses.masked_mean(losses.token_losses(logits, target.ids), counts)
        return LossOutput(loss, {}, updated, counts.sum())

    def _reply_losses(self, variables: Variables, batch: Batch) -> tuple[jax.Array, jax.Array]:
        """Returns each reply's negative log-likelihood and its tokens, the end included."""
        logits, target = self.apply(variables, batch)
        each = losses.token_losses(logits, target.ids) * target.is_real
        return target.sum_by_text(each, len(batch["mask"])), (batch["target"] != PAD).sum(axis=1)

    def validate(self, variables: Variables, examples: Examples) -> Scores:
        total, tokens = predict(self._reply_losses, variables, examples, batch_size=64)
        perplexity = _perplexity(total, tokens)
        at_chance = perplexity > len(self.vocabulary) / 2
        return {"examples": len(total), "ppl": perplexity, "at_chance": at_chance}

    def search(
        self, changes: Mapping[str, Any] | None = None, ranked: bool = False
    ) -> SearchSettings:
        """Returns the model's way of decoding, or of sampling for a ranker, with changes."""
        settings = {**self.config.decoding, **(self.config.ranking if ranked else {})}
        if unknown := set(changes or ()) - set(settings):
            raise UserError(f"{unknown.pop()} is no decoding option. Use {', '.join(settings)}.")
        settings.update(changes or {})
        guidance, penalty, seed = map(settings.pop, ("guidance", "repeat_penalty", "seed"))
        options = decoding.Options(**settings)
        if options.width > _MAX_WIDTH or options.max_length > _MAX_LENGTH:
            raise UserError(f"Keep width to {_MAX_WIDTH} and max_length to {_MAX_LENGTH} at most.")
        asked = {**self.config.decoding, **(changes or {})}  # Not the ranker's own top_k.
        if options.method != "sample" and (asked["top_k"] or asked["top_p"] < 1):
            message = "top_k and top_p shape samples alone. Set decoding.method to sample."
            if {"top_k", "top_p"} & set(changes or ()):
                raise UserError(message)
            _log.warning(message)  # A stored model goes on decoding as it always has.
        if not 0 <= guidance < math.inf or (guidance and not self.config.model.context_dropout):
            raise UserError("Guidance must be 0, or above 0 for a model with context_dropout.")
        if not 0 <= penalty < math.inf or not 0 <= seed < 2**31:
            raise UserError("Make repeat_penalty and seed 0 or more, and not huge.")
        return SearchSettings(options, guidance, penalty, seed)

    def generate(
        self, variables: Variables, turns: Turns, search: SearchSettings
    ) -> list[list[str]]:
        """Returns each turn's distinct replies, best first."""
        examples = self._packed_for_search(self.examples_for(turns, replies=False))
        size = max(1, decoding.BEAMS_AT_ONCE // search.options.width)
        is_float32 = self.config.train.dtype == "float32"
        found = predict(
            self._decode, variables, examples, size, (search,), "Generating", is_float32=is_float32
        )
        rows = zip(found.tokens, found.scores > decoding.NO_HYPOTHESIS, strict=True)
        return [list(dict.fromkeys(map(self.vocabulary.decode, ids[kept]))) for ids, kept in rows]

    def search_program(self, mesh: Mesh) -> tuple[Callable[..., Any], Any]:
        search = self.search()
        rows = max(1, decoding.BEAMS_AT_ONCE // search.options.width)
        batch = self.typical_batch(rows, mesh, replies=False)
        return functools.partial(self._decode, search=search), batch

    def _packed_for_search(self, examples: Examples) -> Examples:
        source = cast(ConcatenatedTokens, examples.columns["source"])
        pays = len(source) >= _PACKED_TURNS and source.width >= _PACKED_WIDTH
        # Packed sources are read as one memory, which several devices would have to share.
        if not (self.config.train.pack and pays and jax.device_count() == 1):
            return examples
        packing = Packing({"source": source.lengths}, {"source": source.width}, _PER_ROW)
        return examples.with_columns(Examples({}, [packing]))

    def _decode(
        self, variables: Variables, batch: Batch, search: SearchSettings
    ) -> decoding.Hypotheses:
        source, options = batch["source"], search.options
        rows = len(source)
        contexts = [self.apply(variables, batch, jnp.ones(rows, bool), method="encode")]
        if search.guidance:
            blank = {name: array for name, array in batch.items() if name != "source_indices"}
            blank["source"] = source[:, :1]
            contexts.append(self.apply(variables, blank, jnp.zeros(rows, bool), method="encode"))

        if "source_indices" in batch:
            contexts[0] = contexts[0].as_one_row()

        def step(state: Any, last: jax.Array, position: jax.Array) -> tuple[jax.Array, Any]:
            caches, said = state
            outputs = [
                self.apply(variables, context, cache, last, position, method="step")
                for context, cache in zip(contexts, caches, strict=True)
            ]
            logits, said = outputs[0][0], said.at[:, :, position].set(last)
            if search.guidance:
                logits = steering.classifier_free_guidance(logits, outputs[1][0], search.guidance)
            if search.repeat_penalty:
                costs = search.repeat_penalty * steering.content_weights(self.vocabulary.counts)
                logits = steering.repetition_penalty(logits, said, costs)
            return logits, ([cache for _, cache in outputs], said)

        # A row's samples follow from its own text, and not from its place in the batch.
        text_hashes = (source * jnp.arange(1, source.shape[1] + 1) ** 3).sum(axis=1)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(search.seed), text_hashes)
        caches = [self.module.empty_caches(rows, options.max_length)] * len(contexts)
        state = caches, jnp.full((rows, options.max_length), PAD)
        tokens, active = self.special_tokens, batch["mask"]
        return decoding.decode(
            step, state, rows, options, tokens, context=source, keys=keys, active=active
        )

    def evaluate(self, variables: Variables, examples: Examples, options: EvalOptions) -> Scores:
        search = self.search(options.decoding, ranked=bool(ranker := options.ranker))
        judges = reply_scores.Judges(examples.info, options)
        turns = judges.turns
        found = self.generate(variables, turns, search)
        found = reply_scores.rank(ranker, turns, found) if ranker else found
        guesses = [texts[0] if texts else "" for texts in found]
        if options.predictions:
            reply_scores.write_predictions(options.predictions, turns, guesses)

        total, tokens = predict(self._reply_losses, variables, self.examples_for(turns), 64)
        ours = reply_scores.ReplyScores(judges, guesses)
        options.keep(ours.records())

        def scores(rows: np.ndarray) -> Scores:
            perplexity = _perplexity(total[rows], tokens[rows])
            return {"examples": len(rows), "ppl": perplexity, **ours(rows)}

        constant = self.metadata["constant_reply"]
        return {
            **scores(np.arange(len(guesses))),
            "turns": turns.by_turn(scores),
            "baselines": judges.baselines(constant),
            "constant_reply": constant,
            "missing_images": missing_photos(turns),
            **(
                {}
                if options.judge
                else {"note": "For relevance, give a retrieval model as --judge."}
            ),
        }


def _perplexity(total: np.ndarray, tokens: np.ndarray) -> float:
    return math.exp(min(total.sum(dtype=np.float64) / tokens.sum(), 700))
