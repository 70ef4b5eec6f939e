"""Tasks and batches that have a config's shapes, made without data or pretrained weights."""

from typing import Any

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax import registry
from imagechat_jax.data import corpus
from imagechat_jax.data.dialogues import Dialogue
from imagechat_jax.pretrained import shapes_only
from imagechat_jax.systems.narrative.map_pca import Reduction
from imagechat_jax.systems.narrative.tasks.base import PhotoTask
from imagechat_jax.systems.narrative.tasks.grounding import Attention
from imagechat_jax.systems.narrative.tasks.maps import FeatureMap
from imagechat_jax.systems.narrative.tasks.regions import Regions
from imagechat_jax.text.styles import STANDARD
from imagechat_jax.text.vocabulary import Tokenizer, Vocabulary
from imagechat_jax.training.dialogue_task import DialogueTask, Turns
from imagechat_jax.training.task import Task

_MEAN_TOKENS, _TURNS = 12.3, 3  # Of Image-Chat's utterances and dialogues.


def task(config: ConfigDict, words: int) -> Task:
    """Returns a part's task as if its data had this many distinct tokens, photos and styles."""
    kind = registry.lookup("task", config.task)
    known = Vocabulary.build(Tokenizer(), [])
    new = [str(n) for n in range(words - len(known))]
    vocabulary = Vocabulary(known.tokenizer, (*known.words, *new), (1,) * words).to_json()
    if issubclass(kind, DialogueTask):
        return _dialogue_task(kind, config, {"vocabulary": vocabulary})
    assert issubclass(kind, PhotoTask)
    return _narrative_task(kind, config, {"vocabulary": vocabulary})


def turns(task: DialogueTask, count: int) -> Turns:
    """Returns at least `count` turns with Image-Chat's lengths, on which packing depends."""
    shape = (max(count, 1000), _TURNS)
    lengths = np.random.RandomState(0).gamma(4, _MEAN_TOKENS / 4, shape).round().astype(int)
    lengths[0] = task.config.text.max_tokens
    dialogues = (
        Dialogue("photo", STANDARD[:_TURNS], tuple("0 " * length for length in row))
        for row in lengths.clip(1)
    )
    return Turns(corpus.from_dialogues(dialogues, task.config.text.history_turns), task.see(None))


def _dialogue_task(kind: type[DialogueTask], config: ConfigDict, assets: dict[str, Any]) -> Task:
    backbone = shapes_only.backbone(config.backbone.name) if config.inputs.photo else None
    encoder = shapes_only.sentence_encoder(config.sentences.name) if "sentences" in config else None
    assets |= {
        "styles": STANDARD,
        "trained_styles": range(len(STANDARD)),
        "trained_on_photos": config.inputs.photo,
        "backbone": backbone and backbone.describe(),
        "sentences": encoder and encoder.describe(),
    }
    made = kind(config, assets)
    made.backbone = backbone
    if encoder:
        made.sentences.encoder = encoder
    return made


def _narrative_task(kind: type[PhotoTask], config: ConfigDict, assets: dict[str, Any]) -> Task:
    model = config.model
    assets["backbones"] = [
        shapes_only.backbone(config.backbone.name, n).describe() for n in config.image_sizes
    ]
    if "answers" in model:
        assets["labels"] = [str(n) for n in range(model.answers)]
    if "words" in model:
        assets["shares"] = {str(n): 0.5 for n in range(model.words)}
    if "sentences" in config and config.sentences.name:
        assets["sentences"] = shapes_only.sentence_encoder(config.sentences.name).describe()
    made = kind(config, assets)
    maps = list(made.maps.values()) if isinstance(made, Regions) else []
    maps += [made.map] if isinstance(made, Attention) else []
    assets |= {each.name: _reduction(each).to_json() for each in maps if model.reduce_to}
    return made


def _reduction(feature_map: FeatureMap) -> Reduction:
    side, _, channels = feature_map.task.shape_of(feature_map.output, feature_map.scale)
    cells = max(n for n in range(1, feature_map.cells + 1) if side % n == 0)
    width = min(feature_map.task.config.model.reduce_to, channels)
    return Reduction(cells, np.zeros((channels + 1, width), np.float16))
