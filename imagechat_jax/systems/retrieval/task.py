"""Picking the next reply: TransResNet-RET, trained with in-batch negatives."""

import collections
import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import jax
import numpy as np
from flax import linen as nn
from ml_collections import ConfigDict

from imagechat_jax import registry
from imagechat_jax.core import checks
from imagechat_jax.core.migration import NewDefault
from imagechat_jax.core.storage import PathLike
from imagechat_jax.data import candidates
from imagechat_jax.data.corpus import Corpus
from imagechat_jax.data.examples import ConcatenatedTokens, Examples, Lookup
from imagechat_jax.data.packing import Packing
from imagechat_jax.errors import UserError
from imagechat_jax.metrics import intervals, ranking, word_overlap
from imagechat_jax.metrics.ranking import rank_of_true_reply
from imagechat_jax.nn import losses, transformer
from imagechat_jax.nn.layers import Batch, PhotoEncoder, StyleEncoder
from imagechat_jax.systems.retrieval import presets, scorers
from imagechat_jax.systems.retrieval.bonuses import Bonuses
from imagechat_jax.systems.retrieval.model import Retriever, TextEncoder
from imagechat_jax.systems.retrieval.scorers import Choices, Scorer
from imagechat_jax.text.vocabulary import NEWLINE, UNKNOWN, Vocabulary
from imagechat_jax.training import inheritance
from imagechat_jax.training.dialogue_task import DialogueTask, Turns, missing_photos
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.prediction import predict
from imagechat_jax.training.reply_scores import ranking_record
from imagechat_jax.training.task import EvalOptions, LossOutput, Scores, TrainedPart, Variables

_log = logging.getLogger(__name__)


class Retrieval(DialogueTask):
    """A reply's score is a weighted sum over `scorers`, plus what the index's `bonuses` give it."""

    goal = "r@1"
    kind = "retrieval"
    eval_options = ("limit", "shuffle")
    added_fields: ClassVar = {"keep_replies": NewDefault(was=False, now=True)}
    bonuses: Bonuses | None = None  # The index's, which `evaluate_model` sets.

    def __init__(self, config: ConfigDict, metadata: Mapping[str, Any]) -> None:
        super().__init__(config, metadata)
        self._combiner = registry.lookup("combiner", config.model.combiner)

    @classmethod
    def check(cls, config: ConfigDict) -> None:
        checks.check_fields(config, like=presets.best())
        _build(registry.lookup("combiner", config.model.combiner), config)
        if config.train.batch_size == 1:
            raise UserError(
                "config.train.batch_size is 1, but a batch's other replies are its negatives. "
                "Make it 2 or more; the paper's is 500."
            )

    @classmethod
    def adjust_for_fine_tuning(cls, config: ConfigDict) -> None:
        config.update(index_replies=max(config.index_replies, 2000), keep_replies=True)

    # Indexing and serving build on this class, so their modules are imported when they are used.

    @classmethod
    def after_training(cls, config: ConfigDict, workdir: PathLike) -> None:
        from imagechat_jax.systems.retrieval import indexing

        if config.index_replies:
            indexing.index_training_replies(workdir)

    @classmethod
    def edit_index(
        cls, model: ModelFolder, output: PathLike | None, overwrite: bool, **change: Any
    ) -> dict[str, Any]:
        """Serves `imagechat index`."""
        from imagechat_jax.systems.retrieval import indexing

        return indexing.index(model, indexing.Change(**change), output, overwrite)

    @classmethod
    def indexed_replies(cls, model: ModelFolder) -> list[str]:
        """Serves `imagechat share`, which says what an index would give away."""
        from imagechat_jax.systems.retrieval import indexing

        index = indexing.index_of(model)
        return [reply.text for reply in index.replies] if index else []

    @classmethod
    def serve(cls, model: ModelFolder) -> Any:
        from imagechat_jax.systems.retrieval.replier import RetrievalReplier

        return RetrievalReplier(model)

    @classmethod
    def evaluate_model(
        cls, model: ModelFolder, split: str, data: ConfigDict, options: EvalOptions
    ) -> Scores:
        """Scores what is served, so with the bonuses that the index adds in `chat`."""
        from imagechat_jax.systems.retrieval import indexing

        task, index = as_retrieval(model.only_part(), "The model"), indexing.index_of(model)
        task.bonuses = index.bonuses(task) if index else None
        return super().evaluate_model(model, split, data, options)

    def build_module(self) -> nn.Module:
        model = self.config.model
        return self.word_retriever(
            self.photo_encoder(model.width, model.photo_layers, model.photo_dropout)
        )

    def word_retriever(self, photo_encoder: PhotoEncoder | None) -> Retriever:
        model, inputs = self.config.model, self.config.inputs
        reply_encoder = self._text_encoder()
        history_encoder = reply_encoder if model.share_encoders else self._text_encoder()
        style_encoder = StyleEncoder(
            len(self.styles.names),
            model.width,
            model.style_dropout,
            model.style_batch_norm,
            self.metadata["always_styled"],
        )
        return Retriever(
            reply_encoder=reply_encoder,
            history_encoder=history_encoder if inputs.history else None,
            photo_encoder=photo_encoder,
            style_encoder=style_encoder if inputs.style else None,
            width=model.width,
            dropout=model.text_dropout,
            project_text=model.project_text or model.encoder.width != model.width,
            combiner=_build(self._combiner, self.config),
            cosine_scale=model.cosine_scale,
        )

    def _text_encoder(self) -> TextEncoder:
        model = self.config.model
        return TextEncoder(
            len(self.vocabulary),
            transformer.Sizes(**model.encoder),
            word_dropout=model.word_dropout,
            word_weights=model.word_weights,
            scale_words=model.scale_words,
            dtype=self.config.train.dtype,
        )

    def word_params(self, variables: Variables) -> dict[str, Any]:
        """Returns the parameters of `word_retriever`, in place."""
        return variables["params"]

    def initial_variables(self, key: jax.Array) -> Variables:
        variables = super().initial_variables(key)
        params = self.word_params(variables)
        if params and self.config.model.word_weights:
            params["reply_encoder"]["word_log_weights"] = rarity(self.vocabulary)
        if "history_encoder" in params and self.config.model.cosine_scale:
            # Starting equal, the encoders already score the words that two turns share.
            params["history_encoder"] = params["reply_encoder"]
        return variables

    def inherit(self, variables: Variables, parent: TrainedPart) -> Variables:
        if self.config.init.weights == "all":
            return super().inherit(variables, parent)
        params = self.word_params(variables)
        for name in {"reply_encoder", "history_encoder"} & params.keys():
            params[name] = inheritance.with_reply_encoder(params[name], self.vocabulary, parent)
        return variables

    def examples_for(self, turns: Turns, replies: bool = True) -> Examples:
        corpus = turns.corpus
        tokens = self.tokens(corpus.texts, corpus.key)
        columns = {"style": self.style_ids(corpus), **self.photo_columns(turns)}
        packings = []
        if self.config.inputs.history:
            history = ConcatenatedTokens(tokens, corpus.history, self.config.text.history_tokens)
            columns["history"] = history
            packings += self._pack("history", history.lengths, history.width)
        if replies:
            columns |= {"reply": Lookup(tokens, corpus.reply), "reply_id": corpus.reply}
            lengths = np.count_nonzero(tokens, axis=1)[corpus.reply]
            packings += self._pack("reply", lengths, tokens.shape[1])
        return Examples(columns, packings)

    def _pack(self, name: str, lengths: np.ndarray, width: int) -> list[Packing]:
        # A conversation's single turn stays unpacked, so that its shape never changes.
        is_worth_it = self.config.train.pack and len(lengths) > 1
        return [Packing({name: lengths}, {name: width})] if is_worth_it else []

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> LossOutput:
        (contexts, replies), updated = self.apply_in_training(variables, key, batch)
        loss, accuracy = losses.in_batch_loss(contexts, replies, batch["reply_id"], batch["mask"])
        return LossOutput(loss, {"batch_accuracy": 100 * accuracy}, updated)

    @property
    def scorers(self) -> list[Scorer]:
        return [Scorer(self._network_contexts, self._network_replies)]

    def weights(self, variables: Variables) -> np.ndarray:
        """Returns a weight for each of the scorers' scores."""
        return np.ones(1, np.float32)

    def context_vectors(self, variables: Variables, turns: Turns) -> np.ndarray:
        """Returns [N, D]. A reply's score is the dot product with its own vector."""
        parts = [part for scorer in self.scorers for part in scorer.contexts(variables, turns)]
        return np.hstack([w * x for w, x in zip(self.weights(variables), parts, strict=False)])

    def reply_vectors(self, variables: Variables, texts: Sequence[str]) -> np.ndarray:
        return np.hstack([x for scorer in self.scorers for x in scorer.replies(variables, texts)])

    def frozen_width(self, variables: Variables) -> int:
        """Returns how many last columns of a reply's vector come from a frozen encoder alone."""
        return 0

    def prepare_texts(self, variables: Variables, texts: Sequence[str]) -> None:
        """Does any slow, cached work on many replies at once, so that one bar shows its time."""

    def _network_contexts(self, variables: Variables, turns: Turns) -> list[np.ndarray]:
        examples = self.examples_for(turns, replies=False)
        return jax.tree.leaves(predict(self._encode, variables, examples, static=("context",)))

    def _network_replies(self, variables: Variables, texts: Sequence[str]) -> list[np.ndarray]:
        examples = self.reply_examples(texts)
        return jax.tree.leaves(predict(self._encode, variables, examples, static=("reply",)))

    def reply_examples(self, texts: Sequence[str]) -> Examples:
        tokens = self.tokens(texts)
        lengths = np.count_nonzero(tokens, axis=1)
        return Examples({"reply": tokens}, self._pack("reply", lengths, tokens.shape[1]))

    def _encode(self, variables: Variables, batch: Batch, side: str) -> jax.Array:
        return self.apply(variables, batch, method=side)

    def validate(self, variables: Variables, examples: Examples) -> Scores:
        """Scores by the network alone, since training changes no other score."""
        turns: Turns = examples.info
        choices = candidates.choices(turns.corpus)
        parts = scorers.unweighted(self.scorers[:1], variables, turns, choices)
        ranks = rank_of_true_reply(scorers.weighted(parts, self.weights(variables)))
        return recall_scores(ranks, choices, turns.corpus)

    def scores(self, variables: Variables, turns: Turns, choices: Choices) -> list[np.ndarray]:
        """Returns the score of each turn's choices, before any bonus."""
        parts = scorers.unweighted(self.scorers, variables, turns, choices)
        return scorers.weighted(parts, self.weights(variables))

    def with_bonuses(
        self, scores: list[np.ndarray], turns: Turns, choices: Choices
    ) -> list[np.ndarray]:
        if self.bonuses is None:
            return scores
        bonuses = self.bonuses.of_choices(self, turns, choices)
        return [score + bonus for score, bonus in zip(scores, bonuses, strict=True)]

    def evaluate(self, variables: Variables, examples: Examples, options: EvalOptions) -> Scores:
        turns, original = self.requested(examples, options), examples.info.corpus
        rows, every = options.sample(len(original)), candidates.choices(original)
        choices, group = [every[row] for row in rows], original.group[rows]
        plain = self.scores(variables, turns, choices)
        served = self.with_bonuses(plain, turns, choices)
        ranks = rank_of_true_reply(served)
        options.keep(
            ranking_record(turns, row, [original.texts[n] for n in choices[row]], found)
            for row, found in enumerate(served)
        )
        scores = {
            **recall_scores(ranks, choices, original.take(rows)),
            "turns": turns.by_turn(lambda rows: ranking.recall_summary(ranks[rows], group[rows])),
            "missing_images": missing_photos(turns),
            "baselines": {
                "word overlap": ranking.recall_summary(_overlap_ranks(turns.corpus, choices), group)
            },
        }
        if self.bonuses is not None:
            scores |= self.bonuses.coverage(turns.corpus, choices)
            scores["without_bonuses"] = ranking.recall_summary(rank_of_true_reply(plain), group)
        if scores["candidates"] <= candidates.DISTRACTORS:
            _log.warning(
                "Some turns have only %d candidates, so these scores are higher than with 100.",
                scores["candidates"],
            )
        if len(original.reference_candidates.values):
            scores["any_reference"] = self._any_reference(variables, turns, original.take(rows))
        if (seen := turns.has_photo).any():
            masked = turns.take(seen).without_photos(), list(itertools.compress(choices, seen))
            blind = rank_of_true_reply(self.with_bonuses(self.scores(variables, *masked), *masked))
            gains = 100.0 * (ranks[seen] == 1) - 100.0 * (blind == 1)
            scores["with_photo"] = ranking.recall_summary(ranks[seen], group[seen])
            scores["with_photo_masked"] = ranking.recall_summary(blind, group[seen])
            if len(np.unique(group[seen])) > 1:
                scale = intervals.PERCENT_DIFFERENCE
                gain, interval = intervals.mean_interval(gains, group[seen], scale)
                scores |= {"photo_gain": gain, "photo_gain_interval": interval}
        return scores

    def _any_reference(self, variables: Variables, turns: Turns, corpus: Corpus) -> Scores:
        """Personality-Captions' five-label test, by the rank of the best right caption."""
        rows, choices, counts = candidates.reference_choices(corpus)
        asked = turns.take(rows), choices
        found = self.with_bonuses(self.scores(variables, *asked), *asked)
        best = [np.append(s[:n].max(), s[n:]) for s, n in zip(found, counts, strict=True)]
        return ranking.recall_summary(rank_of_true_reply(best), corpus.group[rows])


class Pretrain(Retrieval):
    """Next-utterance retrieval, whose reply encoder then starts either model."""

    def turns(self, split: str, data: ConfigDict) -> Turns | None:
        """Leaves out first turns, which have nothing to be predicted from."""
        turns = super().turns(split, data)
        if turns is None:
            return None
        later = np.flatnonzero(turns.corpus.turn > 1)
        if not len(later):
            raise UserError(
                f"Pre-training needs dialogues of two turns or more, and {split} has none."
            )
        return turns.take(later)


def _build(combiner: Any, config: ConfigDict) -> nn.Module:
    return combiner.from_config(config) if hasattr(combiner, "from_config") else combiner()


def as_retrieval(model: TrainedPart, role: str) -> Retrieval:
    if not isinstance(model.task, Retrieval):
        raise UserError(f"{role} must be a retrieval model, and this is {model.task.config.task}.")
    return model.task


def rarity(vocabulary: Vocabulary) -> np.ndarray:
    """Returns log weights that favour rare words, as TF-IDF does, and ignore unknown ones."""
    counts = np.array(vocabulary.counts) + 1.0
    weights = np.log1p(counts.sum() / 20 / counts)
    weights[[UNKNOWN, NEWLINE]] = 0.01
    return np.log(weights).astype(np.float32)


def recall_scores(ranks: np.ndarray, choices: Choices, corpus: Corpus) -> Scores:
    sizes = np.array([len(texts) for texts in choices])
    scores = ranking.recall_summary(ranks, corpus.group)
    chance = 100 * float(np.mean(1 / sizes))
    at_chance = scores["r@1_interval"][0] <= chance
    return {**scores, "candidates": int(sizes.min()), "chance": chance, "at_chance": at_chance}


def _overlap_ranks(corpus: Corpus, choices: Choices) -> np.ndarray:
    """Ranks by the paper's IR baseline, with the style and the history as the query."""
    counts = collections.Counter(w for text in corpus.texts for w in word_overlap.tokenise(text))
    scores = []
    for row, numbers in enumerate(choices):
        style = [corpus.styles[corpus.style[row]]] if corpus.style[row] >= 0 else []
        query = " ".join(style + [corpus.texts[n] for n in corpus.history[row] if n >= 0])
        options = [corpus.texts[n] for n in numbers]
        scores.append(word_overlap.overlap_scores(query, options, counts))
    return rank_of_true_reply(scores)
