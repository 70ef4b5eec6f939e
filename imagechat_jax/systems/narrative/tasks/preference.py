"""Learning a person's interest from their choices, and applying it to other photos."""

import collections
import dataclasses
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from ml_collections import ConfigDict

from imagechat_jax.data import photo_files
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.examples import Examples, Lookup
from imagechat_jax.data.records import Record
from imagechat_jax.errors import UserError
from imagechat_jax.nn import losses
from imagechat_jax.nn.layers import Batch
from imagechat_jax.systems.narrative import simulated_users, things
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.networks.preference import ChoiceModel
from imagechat_jax.systems.narrative.tasks.answers import AnswerClassifierTask
from imagechat_jax.systems.narrative.tasks.base import Split
from imagechat_jax.systems.narrative.tasks.scoring import mean_score
from imagechat_jax.training.prediction import predict
from imagechat_jax.training.task import EvalOptions, LossOutput, Scores, Variables

CHOICES_EACH = simulated_users.QUESTIONS_EACH  # A user with more takes several rows.

_MOST_OFFERED = 8
_HELD_PAIRS = 20_000 / 270_000  # The paper's share of pairs for validation.
_SOURCES = ("photo", "question", "answer")

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Users:
    split: Split
    rows: np.ndarray  # [N, Q] places among the split's records, or -1.
    data: ConfigDict


class Preference(AnswerClassifierTask):
    goal = "accuracy"

    @classmethod
    def read(cls, config: ConfigDict, folder: AnnotatedFolder, split: str) -> list[Record]:
        if any(source.kind == "choices" for source in folder.sources):
            records = _unseen(folder, split)
        else:
            users = config.simulated.users if split == "train" else config.simulated.held_out_users
            known = folder.read(["boxes"], split), folder.read(["vqa"], split)
            records = simulated_users.simulate(*known, split, users, config.simulated.taste)
            records = [{**record, "kind": "simulated"} for record in records]
        counts = collections.Counter(record["user"] for record in records)
        if alone := sum(count == 1 for count in counts.values()):
            _log.warning("%d users of %s made one choice, so no pair. Not used.", alone, split)
        return [record for record in records if counts[record["user"]] > 1]

    def build_metadata(self, train: Split) -> dict[str, Any]:
        if train.records[0]["kind"] == "simulated":
            _log.warning("The data holds no choices of real users, so they are simulated.")
        answers = [things.usual_name(answer) for answer in train["answer"]]
        return self.build_labels(answers) | self.build_vocabulary(train["text"])

    def label_id(self, answer: str) -> int:
        """Free text, such as "my old dog", counts as the first known thing that it names."""
        if (found := super().label_id(things.usual_name(answer))) >= 0:
            return found
        return super().label_id(things.first_named(answer, self.labels) or "")

    def build_module(self) -> nn.Module:
        model = self.config.model
        return ChoiceModel(
            words=len(self.vocabulary),
            answers=len(self.labels),
            width=model.width,
            dropout=model.dropout,
            text=self.text_sizes(),
            photo=self.photo_settings(),
            use_question=model.use_question,
        )

    def blank_batch(self, size: int) -> dict[str, np.ndarray]:
        rows = size, CHOICES_EACH
        batch = {
            "photo": self.blank_photos(*rows),
            "question": self.blank_tokens(*rows),
            "answer": np.zeros(rows, np.int32),
            "offered": np.zeros((*rows, _MOST_OFFERED), np.int32),
            "pairs": np.ones((*rows, CHOICES_EACH), bool),
            "mask": np.ones(size, bool),
        }
        return batch | {f"source_{name}": batch[name] for name in _SOURCES}

    def examples(self, split: str, data: ConfigDict) -> Examples | None:
        if (loaded := self.load(self.config, split, data)) is None:
            return None
        columns, rows = dict(self.examples_of(loaded).columns), _rows_by_user(loaded["user"])
        if split == "train":
            columns["pairs"] = _pairs(rows) & ~_held(rows)
            if self.config.model.random_match:
                columns = _mismatched(columns)
        return loaded.examples(columns, _Users(loaded, rows, data))

    def examples_of(self, split: Split) -> Examples:
        rows, label_id = _rows_by_user(split["user"]), functools.cache(self.label_id)
        offered = np.full((len(split.records), _MOST_OFFERED), -1, np.int32)
        for row, record in zip(offered, split.records, strict=True):
            # Free text may be any answer: adding it to those on offer would give it away.
            if label_id(record["answer"]) in map(label_id, record["choices"] or ()):
                ids = list(dict.fromkeys(map(label_id, [record["answer"], *record["choices"]])))
                row[: len(ids)] = ids[:_MOST_OFFERED]
        answers = np.array([*map(label_id, split["answer"]), -1], np.int32)
        columns = {
            "photo": Lookup(self.pooled(split).table, np.where(rows >= 0, split.index[rows], -1)),
            "question": Lookup(self.tokens(split["text"]), rows),
            "answer": answers[rows],
            "offered": offered[rows],
            "pairs": _pairs(rows),
        }
        sources = {f"source_{name}": columns[name] for name in _SOURCES}
        return Examples(columns | sources)

    def _masked(self, logits: jax.Array, batch: Batch) -> jax.Array:
        """Rules out, in [B, choices, Q, A], the answers that are known not to have been offered."""
        offered = (batch["offered"][..., None] == jnp.arange(logits.shape[-1])).any(axis=2)
        allowed = offered | ~offered.any(axis=-1, keepdims=True)
        return jnp.where(allowed[:, None], logits, losses.MASKED)

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> LossOutput:
        """The prediction without a choice vector is trained too, so that it is a fair baseline."""
        (anyone, shifts), updated = self.apply_in_training(variables, key, batch)
        logits = anyone[:, None] + jnp.pad(shifts, ((0, 0), (1, 0), (0, 0), (0, 0)))
        targets = jnp.broadcast_to(jnp.maximum(batch["answer"], 0)[:, None], logits.shape[:3])
        each = losses.token_losses(self._masked(logits, batch), targets)
        counts = (batch["answer"] >= 0)[:, None] & batch["mask"][:, None, None]
        paired = losses.masked_mean(each[:, 1:], counts & batch["pairs"])
        unpaired = losses.masked_mean(each[:, :1], counts)
        return LossOutput(paired + unpaired, {"paired": paired}, updated)

    def _hits(self, variables: Variables, batch: Batch) -> dict[str, jax.Array]:
        """Returns hits [B, choices, Q], predicting from one choice, none, or all the others."""
        anyone, shifts = self.apply(variables, batch)
        others = (shifts * batch["pairs"][..., None]).sum(axis=1, keepdims=True)
        return {
            name: jnp.broadcast_to(
                self._masked(anyone[:, None] + shift, batch).argmax(-1) == batch["answer"][:, None],
                batch["pairs"].shape,
            )
            for name, shift in {"one": shifts, "none": 0, "all": others}.items()
        }

    def validate(self, variables: Variables, examples: Examples) -> Scores:
        hits = predict(self._hits, variables, examples, 64)["one"]
        return _accuracy(hits, _pairs(examples.info.rows))

    def evaluate(self, variables: Variables, examples: Examples, options: EvalOptions) -> Scores:
        users, chosen = examples.info, options.sample(len(examples))
        rows, columns = users.rows[chosen], dict(examples.select_rows(chosen).columns)
        pairs, hits = _pairs(rows), predict(self._hits, variables, Examples(columns), 64)
        mismatched = predict(self._hits, variables, Examples(_mismatched(columns)), 64)["one"]
        gain = hits["one"].astype(int) - hits["none"]
        options.keep(
            users.split.scored(
                own[0],
                context=["{text} {answer}".format(**users.split.records[n]) for n in own if n >= 0],
                scores={"accuracy": (100.0 * right[among]).tolist()},
            )
            for own, right, among in zip(rows, hits["one"], pairs, strict=True)
        )
        scores = {
            "users": _origin(users.split),
            **_accuracy(hits["one"], pairs),
            **mean_score("gain", gain[pairs], np.nonzero(pairs)[0], least=-1),
            "from_all_other_choices": _accuracy(hits["all"], pairs),
            "baselines": {
                "no choice vector": _accuracy(hits["none"], pairs),
                "random match": _accuracy(mismatched, pairs),
            },
        }
        known, shared = _shared_category(users, rows)
        groups = {"a shared category": shared & pairs, "none shared": known & ~shared & pairs}
        scores["photos_with"] = {
            name: _accuracy(hits["one"], among)
            | mean_score("gain", gain[among], np.nonzero(among)[0], least=-1)
            for name, among in groups.items()
            if among.any()
        }
        return scores | self._leaky(variables, users.data)

    def _leaky(self, variables: Variables, data: ConfigDict) -> Scores:
        """The paper's figure: held-out pairs whose users, photos and targets were trained on."""
        try:
            split = self.load(self.config, "train", data)
        except UserError:  # The training photos need not be at hand.
            return {}
        if split is None or split.key != self.metadata["data"]:
            return {}
        train = self.examples("train", data)
        assert train is not None
        if not (held := _pairs(train.info.rows) & _held(train.info.rows)).any():
            return {}
        return {"leaky_split": _accuracy(predict(self._hits, variables, train, 64)["one"], held)}

    def _shifts(self, variables: Variables, batch: Batch) -> jax.Array:
        return self.apply(variables, batch)[1].sum(axis=1)[:, 0]

    def logit_shifts(
        self,
        variables: Variables,
        made: Sequence[tuple[np.ndarray, str, str]],
        crop: PhotoCrop,
        questions: Sequence[str],
    ) -> np.ndarray:
        """Returns [Q, A]: what the last ten choices add to the logit of each answer.

        A choice is a photo's pooled features, a question and an answer.
        """
        photos, asked, answers = zip(*made[-CHOICES_EACH:], strict=True)
        slots = np.arange(CHOICES_EACH) % len(photos)
        ids = [self.label_id(answer) for answer in answers] + [-1] * CHOICES_EACH
        shared = {
            "source_photo": np.stack(photos)[slots],
            "source_question": self.tokens(asked)[slots],
            "source_answer": np.array(ids[:CHOICES_EACH], np.int32),
            "photo": self.pooled_of([crop]),
        }
        columns = {name: np.repeat(x[None], len(questions), axis=0) for name, x in shared.items()}
        columns["question"] = self.tokens(questions)[:, None]
        return np.asarray(predict(self._shifts, variables, Examples(columns), 8, shrink=False))


def _unseen(folder: AnnotatedFolder, split: str) -> list[Record]:
    """Returns real choices. A held-out one counts only if its user and photo are both new."""
    records = folder.read(["choices"], split)
    if split == "train":
        return records
    train = folder.read(["choices"], "train")

    def files(choices: list[Record], split: str) -> dict[str, Path | None]:
        names = list({record["photo"] for record in choices})
        return dict(zip(names, folder.find_photos(names, split), strict=True))

    users = {record["user"] for record in train}
    photos = set(photo_files.repeated(files(records, split), files(train, "train")))
    kept = [r for r in records if r["user"] not in users and r["photo"] not in photos]
    if count := len(records) - len(kept):
        _log.warning("%d choices of %s have a user or photo of train. Not used.", count, split)
    return kept


def _origin(split: Split) -> str:
    """Says who made the choices. A study's export marks automated raters by name."""
    if split.records[0]["kind"] == "simulated":
        return "simulated"
    return "automated" if any(u.startswith("automated-") for u in split["user"]) else "from files"


def _rows_by_user(users: Sequence[str]) -> np.ndarray:
    places = collections.defaultdict(list)
    for place, user in enumerate(users):
        places[user].append(place)
    groups = [
        g for own in places.values() for g in np.array_split(own, -(-len(own) // CHOICES_EACH))
    ]
    return np.array([np.pad(g, (0, CHOICES_EACH - len(g)), constant_values=-1) for g in groups])


def _pairs(rows: np.ndarray) -> np.ndarray:
    """[N, choices, Q]: the ordered pairs of two different choices of one user."""
    return (rows[:, :, None] >= 0) & (rows[:, None] >= 0) & ~np.eye(CHOICES_EACH, dtype=bool)


def _held(rows: np.ndarray) -> np.ndarray:
    return np.random.RandomState(0).rand(*rows.shape, CHOICES_EACH) < _HELD_PAIRS


def _mismatched(columns: dict[str, Any]) -> dict[str, Any]:
    """Gives each user the earlier choices of a random other."""
    sources = Examples({f"source_{name}": columns[name] for name in _SOURCES})
    order = np.random.RandomState(0).permutation(len(sources))
    return columns | dict(sources.select_rows(np.roll(order, 1)[np.argsort(order)]).columns)


def _accuracy(hits: np.ndarray, pairs: np.ndarray) -> Scores:
    accuracy = mean_score("accuracy", hits[pairs], np.nonzero(pairs)[0])
    return {"examples": int(pairs.sum()), **accuracy}


def _shared_category(users: _Users, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Appendix D's split: whether both photos have boxes, and whether of a common category."""
    folder = AnnotatedFolder(users.data.source, users.data.images)
    boxed = (r for split in ("valid", "test") for r in folder.read(["boxes"], split))
    names = {record["photo"]: set(record["names"]) for record in boxed}
    found = [[names.get(users.split.records[n]["photo"], set()) for n in row] for row in rows]
    known = [[[bool(a and b) for b in row] for a in row] for row in found]
    shared = [[[bool(a & b) for b in row] for a in row] for row in found]
    return np.array(known), np.array(shared)
