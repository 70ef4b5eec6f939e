"""Tuning SmolVLM on conversations about photos: through LoRA, its decoder, or all of it."""

import functools
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict

from imagechat_jax.core import checks, storage
from imagechat_jax.data import chats
from imagechat_jax.data.examples import Column, Examples, Lookup, Pixels
from imagechat_jax.errors import UserError
from imagechat_jax.nn.layers import Batch
from imagechat_jax.pretrained import (
    encoders,
    hub,
    llama,
    precision,
    smolvlm,
    smolvlm_files,
    smolvlm_tiny,
)
from imagechat_jax.pretrained.smolvlm_inputs import ChatTokenizer
from imagechat_jax.systems.vlm import (
    evaluation,
    export,
    model,
    photo_tokens,
    presets,
    rows,
    serving,
    sources,
)
from imagechat_jax.systems.vlm.companion import Companion
from imagechat_jax.systems.vlm.speaker import Decoding
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.prediction import predict
from imagechat_jax.training.task import (
    EvalOptions,
    LossOutput,
    Scores,
    Task,
    TrainedPart,
    Variables,
)

# The parts of the base that each way of tuning replaces.
_TRAINED = {"lora": (), "decoder": ("decoder",), "full": ("decoder", "tower")}


class Counts(NamedTuple):
    """A split's `Examples.info`."""

    conversations: int
    tokens: int  # As if none were shared.
    too_long: int  # Records that were left out.


class Vlm(Task):
    """Predicts the assistant's tokens. `params` hold what is trained, and nothing of the rest.

    Metadata:
      base: The base model's hub name or folder.
      hub_revision: Its commit.
      weights: The SHA-256 of its weights.
    """

    goal, higher_is_better = "ppl", False
    eval_options = ("limit", "shuffle", "judge", "ranker", "decoding", "predictions", "parts")
    inference_options = ("precision", "tiled")
    added_fields: ClassVar[Mapping[str, Any]] = {
        "model.detector": "",
        "model.untuned_answers": False,
        "decoding.block_ending_ngram": 0,
        "decoding.guide_answers": True,
        "decoding.drafts": False,
    }
    _is_shapes_only = False

    @classmethod
    def check(cls, config: ConfigDict) -> None:
        if config.model.tuning not in _TRAINED:
            raise UserError(
                f"config.model.tuning is {config.model.tuning!r}. "
                f"Make it one of {', '.join(_TRAINED)}."
            )
        if config.model.untuned_answers and config.model.tuning == "full":
            raise UserError("config.model.untuned_answers needs the base's tower. Turn it off.")
        if config.train.row_length < 1:
            raise UserError(f"config.train.row_length is {config.train.row_length}. Raise it.")
        checks.check_fields(config, like=ConfigDict({"decoding": presets.small().decoding}))
        llama.Lora(**config.model.lora)
        Decoding.of(config.decoding, {}, sampled=False)
        sources.mixture(config.data)

    @classmethod
    def prepare(cls, config: ConfigDict, parent: TrainedPart | None = None) -> Self:
        if parent and not isinstance(parent.task, Vlm):
            raise UserError("config.init.model is no vlm model. Name one, or leave it out.")
        if parent and parent.task.config.model.base == config.model.base:
            task = cls(config, parent.task.metadata)
            task.check_base()
        else:
            base, source = config.model.base, cls(config, {}).source
            smolvlm_files.read_config(source)  # Refuses another kind before its weights arrive.
            if base != presets.TINY and storage.user_path(base).is_dir():
                base = os.path.realpath(storage.user_path(base))
            record = {
                encoders.REVISION: hub.revision(source),
                "weights": hub.weights_digest(source),
            }
            task = cls(config, {"base": base, **record})
        if config.train.row_length > (limit := task.sizes.decoder.max_position_embeddings):
            raise UserError(f"config.train.row_length is over the model's {limit:,}. Lower it.")
        return task

    @classmethod
    def adjust_for_fine_tuning(cls, config: ConfigDict) -> None:
        config.train.epochs = 3.0
        # Either would pass over what the new data teaches.
        config.decoding.drafts = config.model.untuned_answers = False
        with config.ignore_type():  # JSON made them lists, which no flag can set.
            config.data.update(kinds=(), mixture=())
            config.model.lora.projections = tuple(config.model.lora.projections)

    @classmethod
    def for_compiling(cls, config: ConfigDict, words: int) -> Self:
        task = cls(config, {})
        task._is_shapes_only = True
        name = config.model.base.removeprefix("hf://")
        if name in model.PUBLISHED_SIZES and not storage.user_path(name).is_dir():
            task.sizes = model.PUBLISHED_SIZES[name]
        return task

    @classmethod
    def export(
        cls, folder: ModelFolder, output: storage.PathLike, to: str, overwrite: bool
    ) -> dict[str, Any]:
        task, variables, *_ = folder.stored_part(folder.part_names[0])
        assert isinstance(task, Vlm)
        if not (tuned := variables["params"]):
            raise UserError(f"{folder.name} is untuned, and transformers reads it as it is.")
        task.check_base()
        return export.export(task.source, tuned, task.lora, output, to, [folder.path], overwrite)

    # Using a model.

    @classmethod
    def from_pretrained(cls, source: str) -> Self | None:
        found = hub.read_json(source, hub.CONFIG, optional=True)
        if not isinstance(found, dict) or found.get("model_type") not in ("idefics3", "smolvlm"):
            return None
        config = presets.small()
        config.model.base = source
        return cls.prepare(config)

    @classmethod
    def serve(
        cls, model: ModelFolder, decoding: Mapping[str, Any] | None = None, ranker: Any = None
    ) -> serving.Served:
        """All that is served from one loaded model shares its weights and its memory."""
        memory = model.serve().memory if decoding or ranker else serving.new_memory(model)
        served = (memory, model.config.decoding.to_dict(), decoding or {}, ranker)
        if detector := model.config.model.detector:
            return Companion(*served, detector=detector)
        return serving.Served(*served)

    @classmethod
    def forget_conversations(cls, model: ModelFolder) -> None:
        model.serve().forget_conversations()

    @classmethod
    def evaluate_model(
        cls, model: ModelFolder, split: str, data: ConfigDict, options: EvalOptions
    ) -> Scores:
        return evaluation.evaluate(model, split, data, options)

    # The base.

    @functools.cached_property
    def source(self) -> str:
        """The base model's folder, or its hub name at the recorded revision."""
        base = self.metadata.get("base", self.config.model.base)
        if base == presets.TINY:
            return smolvlm_tiny.folder()
        return hub.at(base, self.metadata.get(encoders.REVISION))

    @functools.cached_property
    def sizes(self) -> smolvlm.Config:
        return smolvlm_files.read_config(self.source)

    @property
    def lora(self) -> llama.Lora | None:
        return llama.Lora(**self.config.model.lora) if self.config.model.tuning == "lora" else None

    def check_base(self) -> None:
        """Refuses a base whose weights are not those that were tuned."""
        if "weights" in self.metadata:
            hub.check_weights(self.source, self.metadata["weights"])

    def build_module(self) -> model.Tuned:
        is_narrow = self.config.train.dtype == "bfloat16"
        is_narrow &= self._is_shapes_only or precision.has_fast_bfloat16()
        dtype = jnp.bfloat16 if is_narrow else jnp.float32
        return model.Tuned(self.sizes, self.lora, dtype, self.config.model.remat)

    def frozen_params(self) -> dict[str, Any]:
        if not self.lora:
            return {}
        # On a CPU, slicing a stack of bfloat16 widens all of it first.
        is_narrow = self._is_shapes_only or jax.default_backend() != "cpu"
        is_narrow &= self.config.train.dtype == "bfloat16"

        def dtype(path: smolvlm_files.Path) -> Any:
            return jnp.bfloat16 if is_narrow and path[-1] == "kernel" else np.float32

        flat: dict[smolvlm_files.Path, Any]
        if self._is_shapes_only:
            shapes = smolvlm_files.shapes(self.sizes, "decoder").items()
            flat = {path: jax.ShapeDtypeStruct(shape, dtype(path)) for path, shape in shapes}
        else:
            self.check_base()
            leaves = smolvlm_files.read_leaves(self.source, self.sizes, "decoder")
            flat = {path: leaf.astype(dtype(path), copy=False) for path, leaf in leaves}
        return dict(traverse_util.unflatten_dict(flat))

    def initial_variables(self, key: jax.Array) -> Variables:
        if not self.lora:
            read = functools.partial(smolvlm_files.read_params, self.source, self.sizes)
            return {"params": {part: read(part) for part in _TRAINED[self.config.model.tuning]}}

        def draw(key: jax.Array, batch: Batch) -> Any:  # Under jit, no random base is computed.
            return self.module.init(key, batch)["params"]["decoder"]["lora"]

        return {"params": {"decoder": {"lora": jax.jit(draw)(key, self.blank_batch(1))}}}

    def inherit(self, variables: Variables, parent: TrainedPart) -> Variables:
        theirs = parent.task
        assert isinstance(theirs, Vlm)
        if theirs.lora != self.lora or theirs.metadata["weights"] != self.metadata["weights"]:
            raise UserError(
                "config.init.model has another base, or another config.model.lora or tuning. "
                "Use --config=finetune:MODEL, or export it merged and name that as the base."
            )
        return super().inherit(variables, parent)

    def rate_scale(self, name: str) -> float:
        return self.config.train.pretrained_rate if name.startswith("tower/") else 1.0

    # Data.

    def examples(self, split: str, data: ConfigDict) -> Examples | None:
        """Returns packed rows. Only training draws from `data.mixture`."""
        train, per_photo = self.config.train, self.sizes.tokens_per_tile
        reader = sources.Reader(ChatTokenizer(self.source, self.sizes), per_photo, train.row_length)
        mixed = sources.mixture(data)[: None if split == "train" else 1]
        keys, packed, count = [], [], 0
        named: dict[chats.Photo, None] = {}
        for source in mixed:
            folder = chats.ChatFolder(source.folder, source.images)
            kinds = set(folder.kinds(split))
            if split != "train" and not kinds.intersection(source.kinds or kinds):
                return None
            key, found = folder.read(split, source.kinds, data.missing_photos)
            if not (found := [chat for chat in found if chat.is_answered]):
                raise UserError(f"The {split} split of {source.folder} has no answers. Add them.")
            talks = reader.talks(found, f"{split} records of {source.folder}")
            packed.append(rows.pack(talks, train.row_length, per_photo, train.pack))
            named |= dict.fromkeys(photo for chat in found for photo in chat.photos)
            keys.append(key)
            count += len(talks)
        columns: dict[str, Any] = rows.joined(packed)
        counts = Counts(count, int(columns["reads"].sum()), reader.too_long)
        name, table = self._photo_table([photo.path for photo in reader.photos] or [None])
        columns[name] = Lookup(table, columns.pop("photos"))
        sizes = [len(part["ids"]) for part in packed]
        # An epoch is one pass over `data.source`.
        quotas = [max(round(sizes[0] * source.share / mixed[0].share), 1) for source in mixed]
        return Examples(
            columns,
            key=storage.digest(keys),
            photo_ids=[photo.name for photo in named],
            photo_contents=[photo.digest for photo in named],
            info=counts,
            mixture=tuple(zip(sizes, quotas, strict=True)),
        )

    def _photo_table(self, paths: list[Path | None]) -> tuple[str, Column]:
        if self.config.model.tuning == "full":
            return "tiles", Pixels(paths, photo_tokens.Tile(self.sizes))  # type: ignore[arg-type]
        return "photo_tokens", photo_tokens.cached(self.source, paths)[0]

    def blank_batch(self, size: int) -> dict[str, np.ndarray]:
        length, per_photo = self.config.train.row_length, self.sizes.tokens_per_tile
        batch: dict[str, np.ndarray] = dict.fromkeys(
            ("ids", "ends", "positions", "weights"), np.zeros((size, length), np.int32)
        )
        photos = (size, max(length // (per_photo + 16), 1))  # As many as the shortest talks show.
        if self.config.model.tuning == "full":
            batch["tiles"] = np.zeros((*photos, *[self.sizes.tower.image_size] * 2, 3), np.uint8)
        else:
            width = self.sizes.decoder.hidden_size
            batch["photo_tokens"] = np.zeros((*photos, per_photo, width), np.float16)
        return {**batch, "mask": np.ones(size, bool)}

    def typical_examples(self, count: int) -> Examples:
        """Returns full rows. Each is a photo and then random tokens, all of them targets."""
        length, per_photo = self.config.train.row_length, self.sizes.tokens_per_tile
        random, positions = np.random.RandomState(0), np.tile(np.arange(length), (count, 1))
        ids = random.randint(self.sizes.image_token_id, size=positions.shape)
        is_text = positions >= per_photo
        made_up = {
            "ids": np.where(is_text, ids, -1),
            "ends": np.full_like(positions, length),
            "positions": positions,
            "weights": is_text,
        }
        blank = self.blank_batch(1)
        name, top = ("tiles", 256) if "tiles" in blank else ("photo_tokens", 1)
        made_up[name] = random.uniform(0, top, (count, 1, *blank[name].shape[2:]))
        return Examples({name: c.astype(blank[name].dtype) for name, c in made_up.items()})

    # Loss and scores.

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> LossOutput:
        total, count = (sums.sum() for sums in self._row_losses(variables, batch))
        return LossOutput(total / jnp.maximum(count, 1), weight=count)

    def validate(self, variables: Variables, examples: Examples) -> Scores:
        size = math.ceil(self.config.train.batch_size / self.config.train.accumulate)
        totals, counts = predict(self._row_losses, variables, examples, size, (), "Validating")
        return {"ppl": float(np.exp(totals.sum(dtype=np.float64) / counts.sum()))}

    def _row_losses(self, variables: Variables, batch: Batch) -> tuple[jax.Array, jax.Array]:
        """Returns each row's negative log-likelihood, and its count of targets."""
        weights = batch["weights"] * batch["mask"][:, None]
        return -(self.apply(variables, batch) * weights).sum(axis=1), weights.sum(axis=1)
