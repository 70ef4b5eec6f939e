"""Customised image narratives: several parts, trained in turn into one model folder."""

from typing import Any

from ml_collections import ConfigDict

from imagechat_jax.core import sections

_WRITERS = ("questions", "captions", "stories", "narratives")
# The parts that read maps come first: their pass over the photos also serves the rest.
_CORE = ("regions", "attention", "questions", "answers", "preference")
CONTROLS = ("no_question", "random_match")
_CHOOSERS = ("preference", *CONTROLS)


def _part(task: str, reads: tuple[str, ...], model: dict[str, Any], **train: Any) -> ConfigDict:
    return ConfigDict(
        {
            "task": task,
            "reads": reads,
            "image_sizes": (224,),
            "model": model,
            "train": sections.train_section(**{"checkpoint_every": 2000, **train}),
        }
    )


def _photo(dropout: float = 0.0) -> dict[str, Any]:
    return {"power": 1.0, "standardise": False, "dropout": dropout}


def _lstm(embedding: int, width: int, layers: int) -> dict[str, Any]:
    sizes = {"embedding": embedding, "width": width, "layers": layers}
    return {**sizes, "word_dropout": 0.0, "word_sum": False}


def _regions() -> ConfigDict:
    model = {
        "coarse_map": "grid",
        "fine_map": "fine",
        "reduce_to": 0,  # Principal axes that a map's cells keep. 0 leaves the map as it is.
        "lengths": (3, 4, 6, 9, 12, 14, 17, 20),  # Of a window's sides, in cells of the fine map.
        "borders": False,
        "normalise": True,
        "positive_iou": 0.7,
        "negative_iou": 0.3,
        "balance": 1.0,  # A window's weight is its object's count of windows to minus this power.
        "negative_weight": 1.0,
        "survivors": 4000,  # Windows that pass from the coarse stage to the fine one.
        "overlap": 0.5,  # For non-maximal suppression.
    }
    part = _part("regions", ("boxes",), model, batch_size=32, epochs=5.0, learning_rate=1e-2)
    part.train.weight_decay = 1e-2
    part.image_sizes = (224, 288, 416, 608)
    return part


def _writer(reads: tuple[str, ...], max_tokens: int, ending: str) -> ConfigDict:
    model = {"width": 512, "dropout": 0.3, "photo": _photo(), "shortcuts": False}
    part = _part("describing", reads, model, batch_size=128, epochs=50.0, clip_norm=5.0)
    part.text = {"min_count": 5, "max_tokens": max_tokens, "ending": ending, "seen_only": False}
    return part


def _answers() -> ConfigDict:
    model = {
        "answers": 1250,
        "all_answers": False,  # Learn from all ten people's answers, not the commonest alone.
        "width": 1024,
        "dropout": 0.5,
        "text": _lstm(200, 512, 2),
        "photo": _photo(),
        "use_photo": True,
        "shortcuts": False,
        "zero_shot": False,
        "unlisted": False,
    }
    recipe = {"optimizer": "rmsprop", "learning_rate": 3e-4, "schedule": "exponential"}
    part = _part("answers", ("vqa", "okvqa"), model, epochs=300.0, final_rate_share=0.027, **recipe)
    part.text = {"min_count": 1, "max_tokens": 26}
    part.sentences = {"name": "", "preprocessing": "published"}
    return part


def _attention() -> ConfigDict:
    model = {
        "answers": 1000,
        "width": 1024,
        "attention_width": 512,
        "dropout": 0.5,
        "text": _lstm(500, 1024, 1),
        "map": "grid",
        "reduce_to": 0,
        "cells": 7,  # A side of the map, if it is reduced.
        "dot_product": False,
        "box_weight": 0.0,
        "reacts_from": 0.4,  # The share of the peak weight at which a cell joins the box.
    }
    recipe = {"optimizer": "sgd", "learning_rate": 0.05, "weight_decay": 5e-4, "clip_norm": 5.0}
    part = _part("attention", ("vqa",), model, batch_size=100, epochs=50.0, **recipe)
    part.text = {"min_count": 1, "max_tokens": 26}
    part.image_sizes = (448,)
    return part


def _mentions() -> ConfigDict:
    model = {"words": 800, "width": 128, "photo": _photo(0.3), "zero_shot": False}
    recipe = {"learning_rate": 4e-3, "schedule": "linear", "weight_decay": 0.1}
    part = _part("mentions", ("captions",), model, batch_size=64, epochs=10.0, **recipe)
    part.model.photo.standardise = True
    return part


def _preference(use_question: bool = True, random_match: bool = False) -> ConfigDict:
    model = {
        "answers": 705,
        "width": 1024,
        "dropout": 0.5,
        "text": _lstm(200, 512, 2),
        "photo": _photo(),
        "use_question": use_question,
        "random_match": random_match,
    }
    part = _part("preference", ("choices", "boxes"), model, batch_size=32, epochs=50.0)
    part.text = {"min_count": 1, "max_tokens": 26}
    part.simulated = {"users": 3000, "held_out_users": 600, "taste": 2.0}
    return part


def paper() -> ConfigDict:
    """The paper's method, with the sizes and recipes of the works that it builds on."""
    config = sections.run_config()
    config.parts = (*_CORE, "captions", *CONTROLS)
    config.backbone = {"name": sections.RESNET_152, "preprocessing": "published"}
    config.regions = _regions()
    config.questions = _writer(("vqa", "okvqa", "vqg"), 26, "?")
    config.answers = _answers()
    # Whether to also train on questions that rules read off the captions.
    config.questions.ask_captions = config.answers.ask_captions = False
    config.attention = _attention()
    config.mentions = _mentions()
    config.preference = _preference()
    config.no_question = _preference(use_question=False)
    config.random_match = _preference(random_match=True)
    config.captions = _writer(("captions",), 24, ".")
    config.stories = _writer(("stories",), 32, ".")
    config.narratives = _writer(("narratives",), 96, ".")
    config.narration = {
        "regions": 5,
        "beams": 1,  # Questions tried for each region. One is the paper's greedy decoding.
        "search_beams": 16,  # The same, when looking for a question to put to a person.
        "openings": (),  # Words that further questions are made to start with.
        "sentences": 6,
        "answer_from": 0.33,
        "filler_from": 0.33,  # The same floor, while there are fewer than four sentences.
        "yes_no_from": 0.6,  # Also for counts.
        "cautious": False,  # Checks words with the mentions part, by the two floors below.
        "thing_from": 0.5,
        "word_from": 0.25,
        "open_below": 0.33,
        "growth": 0.25,
        "scored_photos": 50,
    }
    return config


def _each(parts: tuple[str, ...], changes: dict[str, Any]) -> dict[str, Any]:
    return {f"{part}.{name}": value for part in parts for name, value in changes.items()}


def _small_lstm(width: int) -> dict[str, Any]:
    sizes = {"embedding": width, "width": width, "layers": 1, "word_sum": True}
    return {f"model.text.{name}": value for name, value in sizes.items()}


def small() -> ConfigDict:
    """For thousands of photos and a few minutes of two cores."""
    config = paper()
    config.parts = (*_CORE, "mentions", "captions", *CONTROLS)
    text_parts = (*_WRITERS, "answers", "attention", *_CHOOSERS)
    recipe = {"optimizer": "adam", "schedule": "linear", "warmup": 0.03, "clip_norm": 0.0}
    changes = {
        "backbone.name": sections.RESNET_50,
        "narration.beams": 8,
        "narration.search_beams": 8,
        "narration.openings": ("what is", "what are", "what color", "what does", "where", "is"),
        "narration.cautious": True,
        "narration.answer_from": 0.58,
        "narration.filler_from": 0.42,
        "narration.yes_no_from": 0.85,
        **_each(("regions", *text_parts), {f"train.{k}": v for k, v in recipe.items()}),
        **_each(("regions", "attention"), {"image_sizes": (224,), "model.reduce_to": 96}),
        **_each(
            (*_WRITERS, "answers", "mentions", *_CHOOSERS),
            {"model.photo.power": 0.5, "model.photo.standardise": True, "model.photo.dropout": 0.3},
        ),
        **_each(text_parts, {"text.min_count": 3, "text.max_tokens": 10}),
        **_each(
            _WRITERS,
            {
                "model.width": 128,
                "model.dropout": 0.15,
                "model.shortcuts": True,
                "text.min_count": 5,
                "train.epochs": 5.0,
                "train.learning_rate": 6e-3,
                "train.weight_decay": 0.1,
            },
        ),
        **_each(("questions", "answers"), {"ask_captions": True}),
        "questions.text.seen_only": True,
        "questions.train.epochs": 4.0,
        "captions.text.max_tokens": 14,
        "captions.train.epochs": 4.0,
        "stories.text.max_tokens": 20,
        "narratives.text.max_tokens": 64,
        "regions.model.lengths": (2, 3, 4, 5, 6, 8, 10, 12, 14),
        "regions.model.borders": True,
        "regions.model.normalise": False,
        "regions.model.positive_iou": 0.6,
        "regions.model.negative_iou": 0.45,
        "regions.model.balance": 0.5,
        "regions.model.negative_weight": 4.0,
        "regions.model.survivors": 1000,
        "regions.model.overlap": 0.4,
        "regions.train.epochs": 4.0,
        **_each(("answers",), _small_lstm(96)),
        "answers.model.all_answers": True,
        "answers.model.unlisted": True,
        "answers.model.width": 384,
        "answers.model.shortcuts": True,
        "answers.model.text.word_dropout": 0.05,
        "answers.train.batch_size": 256,
        "answers.model.dropout": 0.3,
        "answers.train.epochs": 7.0,
        "answers.train.learning_rate": 7e-3,
        "answers.train.weight_decay": 0.1,
        **_each(("attention",), _small_lstm(48)),
        "attention.model.answers": 300,
        "attention.model.width": 64,
        "attention.model.attention_width": 32,
        "attention.model.dropout": 0.2,
        "attention.model.dot_product": True,
        "attention.model.box_weight": 4.0,
        "attention.train.batch_size": 128,
        "attention.train.epochs": 3.0,
        "attention.train.learning_rate": 6e-3,
        "attention.train.weight_decay": 0.05,
        **_each(
            _CHOOSERS,
            {
                **_small_lstm(8),
                "text.max_tokens": 6,
                "model.width": 24,
                "model.dropout": 0.0,
                "train.epochs": 3.0,
                "train.learning_rate": 1e-2,
                "train.weight_decay": 0.1,
            },
        ),
    }
    return sections.changed(config, changes)


def best() -> ConfigDict:
    """On SigLIP and MiniLM. As the starter, it leaves out VQG, whose terms are unclear."""
    config = small()
    config.parts = (*_CORE, "mentions")
    changes = {
        "backbone.name": sections.SIGLIP,
        **_each((*_WRITERS, "answers", "mentions", *_CHOOSERS), {"model.photo.power": 1.0}),
        **_each(("answers", "mentions"), {"model.zero_shot": True}),
        "narration.filler_from": 0.33,
        "narration.thing_from": 0.35,
        "narration.word_from": 0.17,
        "regions.model.fine_map": "grid",
        "questions.reads": ("vqa", "okvqa"),
        "answers.model.dropout": 0.45,
        "answers.train.epochs": 6.0,
        "answers.train.learning_rate": 5e-3,
        "answers.sentences.name": sections.MINILM,
    }
    return sections.changed(config, changes)


def smoke() -> ConfigDict:
    config = small()
    config.parts = (*_CORE, "mentions")
    short = {"steps": 60, "eval_every": 60, "checkpoint_every": 30, "batch_size": 32}
    changes = {
        "data.source": "synthetic",
        "backbone.name": "toy",
        "narration.beams": 6,
        "narration.search_beams": 6,
        "narration.scored_photos": 8,
        **_each(
            (*config.parts, *_WRITERS, *CONTROLS),
            {"image_sizes": (64,), "train.learning_rate": 2e-2}
            | {f"train.{name}": value for name, value in short.items()},
        ),
        **_each(_WRITERS, {"model.width": 32, "text.min_count": 1, "text.max_tokens": 8}),
        **_each((*_WRITERS, "answers", "mentions"), {"model.photo.dropout": 0.0}),
        **_each(("regions", "attention"), {"model.reduce_to": 24}),
        **_each(("answers", "attention"), {**_small_lstm(16), "model.dropout": 0.0}),
        "regions.model.coarse_map": "fine",
        "regions.model.fine_map": "finest",
        "regions.model.lengths": (2, 3, 4, 5, 6),
        "attention.model.map": "fine",
        "answers.model.width": 48,
        "answers.train.batch_size": 128,
        "mentions.model.width": 16,
        **_each(_CHOOSERS, {"simulated.users": 300, "simulated.held_out_users": 60}),
    }
    return sections.changed(config, changes)


def get_config(variant: str = "small") -> ConfigDict:
    return sections.choose({"paper": paper, "small": small, "best": best, "smoke": smoke}, variant)
