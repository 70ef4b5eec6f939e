"""Tasks: each says what its examples, model, loss and scores are."""

import importlib

from imagechat_jax.errors import UserError
from imagechat_jax.tasks.base import Task

# Imported on demand, so that one model's start-up does not pay for the others.
_CLASSES = {
    "retrieval": "retrieval.Retrieval",
    "sentence_retrieval": "sentence_retrieval.SentenceRetrieval",
    "generative": "generative.Generative",
    "pretrain": "pretrain.Pretrain",
    "regions": "narrative.regions.Regions",
    "describing": "narrative.describing.Describing",
    "answers": "narrative.answers.Answers",
    "attention": "narrative.attention.Attention",
    "mentions": "narrative.mentions.Mentions",
    "preference": "narrative.preference.Preference",
}


def task_class(name: str) -> type[Task]:
    if name not in _CLASSES:
        raise UserError(f"There is no task {name!r}. Choose from {', '.join(_CLASSES)}.")
    module, _, attribute = _CLASSES[name].rpartition(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
