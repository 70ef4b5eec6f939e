"""What stored models give, as JSON. Release 0.1.0 recorded it, and later ones must match.

    python tests/formats/outputs.py NAME > tests/formats/v1/outputs/NAME.json

Only `part_outputs` uses internal names. Never record again with later code.
"""

import dataclasses
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import imagechat_jax

STORED = Path(__file__).with_name("v1")
SHAPES = Image.open(STORED / "photo.png").convert("RGB")
COFFEE = Image.open(Path(imagechat_jax.__file__).with_name("starters") / "photo.jpg").convert("RGB")
CORNER = COFFEE.crop((0, 0, COFFEE.width // 2, COFFEE.height // 2))

SHORT = {"train.steps": 4, "train.eval_every": 4, "train.checkpoint_every": 2}
ENCODER = {"model.encoder.width": 8, "model.encoder.feed_forward": 8}
# The changes to each smoke config that its half-finished run was begun with.
BEGUN = {
    "retrieval": ENCODER | SHORT | {"model.width": 8, "index_replies": 20},
    "generative": ENCODER | SHORT,
    "narrative": {"parts": ("mentions", "answers", "questions")}
    | {"answers.model.width": 8, "questions.model.width": 8}
    | {f"{part}.{k}": v for part in ("mentions", "answers", "questions") for k, v in SHORT.items()},
}


def begun_config(name):
    config = imagechat_jax.load_config(f"{name}:smoke")
    config.update_from_flattened_dict(BEGUN[name])
    return config


def part_outputs(model, photo, phrases, opening, questions, choices):
    """Each narrative part's own numbers, which a narrative shows only through thresholds."""
    from imagechat_jax.systems.narrative.crops import PhotoCrop
    from imagechat_jax.systems.narrative.parts import Parts
    from imagechat_jax.systems.narrative.tasks.preference import Preference

    parts, whole = Parts(imagechat_jax.load_model(model), {"regions": 6}), PhotoCrop.of(photo)
    regions, support = parts.regions(whole), parts.word_probabilities(whole)
    answers = parts.answer_probabilities(questions, [whole] * len(questions))
    preference, variables = parts.get("preference", Preference)
    features = preference.pooled_of(regions[: len(choices)])
    made = [(vector, *choice) for vector, choice in zip(features, choices, strict=True)]
    shifts = preference.logit_shifts(variables, made, whole, questions)
    located = {}
    for share in (0.4, 0.9, 0.98):  # A barely trained model's attention is nearly flat.
        parts.model.part("attention").task.config.model.reacts_from = share
        located[share] = [parts.locate(whole, text) for text in phrases]
    return {
        "regions": [region.box for region in regions],
        "attention": located,
        "questions": parts.write("questions", regions[:2], ["", opening], 6),
        "mentions": _largest(support, list(support.values())),
        "answers": [_largest(parts.answer_labels(), row) for row in answers],
        "preference": [_largest(preference.labels, row) for row in shifts],
    }


def _largest(labels, values):
    return dict(sorted(zip(labels, values, strict=True), key=lambda pair: -pair[1])[:12])


def _scores(found):
    """Leaves out the intervals, which describe the sample and not the model."""
    if not isinstance(found, dict):
        return found
    return {name: _scores(each) for name, each in found.items() if not name.endswith("_interval")}


def _replies(chatbot, turns):
    return [chatbot.reply(*turn) for turn in turns]


def _narratives(narrator, photo, questions, choices):
    profile = imagechat_jax.Profile()
    for choice in choices:
        profile = narrator.remember(profile, photo, *choice)
    return {
        "ask": {question: narrator.ask(photo, question) for question in questions},
        "question": narrator.question(photo),
        "narrate": narrator.narrate(photo),
        "with an answer": [narrator.narrate(photo, *choice) for choice in choices],
        "with a profile": narrator.narrate(photo, profile=profile),
        "profile features": profile.choices[0].vector[:16],
    }


SHAPE_TURNS = [
    (SHAPES, "Witty", []),
    (SHAPES, "Gloomy", ["I see a red circle."]),
    (CORNER, "Happy", ["Look at this.", "What a blue square!"]),
    (None, "Witty", ["Hello."]),
]
SHAPE_QUESTIONS = ["What color is the circle?", "What is in the picture?", "Is there a square?"]
SHAPE_CHOICES = [("What is in the picture?", "circle"), ("What is this?", "square")]


def retrieval(v1):
    model = v1 / "retrieval"
    found = {
        "replies": _replies(imagechat_jax.Chatbot(model), SHAPE_TURNS),
        "scores": _scores(imagechat_jax.evaluate(model, limit=24)),
    }
    (v1 / "replies.txt").write_text("".join(f"{q}\n{q} A {a}.\n" for q, a in SHAPE_CHOICES))
    imagechat_jax.index(model, replies=v1 / "replies.txt", output=v1 / "indexed")
    return found | {"indexed again": _replies(imagechat_jax.Chatbot(v1 / "indexed"), SHAPE_TURNS)}


def generative(v1):
    model = v1 / "generative"
    ranked = imagechat_jax.Chatbot(model, ranker=v1 / "retrieval", decoding={"seed": 3})
    return {
        "replies": _replies(imagechat_jax.Chatbot(model), SHAPE_TURNS),
        "ranked samples": _replies(ranked, SHAPE_TURNS[:2]),
        "scores": _scores(imagechat_jax.evaluate(model, limit=8)),
    }


def narrative(v1):
    model, phrases = v1 / "narrative", ["a circle", "the red square", "a triangle is blue"]
    opening = "what color is the triangle"
    # After four steps the model is sure of nothing, and would say nothing by default.
    bold = {"thing_from": 0.0, "word_from": 0.0, "answer_from": 0.0, "filler_from": 0.0}
    narrator = imagechat_jax.Narrator(model, narration=bold)
    profile = imagechat_jax.Profile.load(v1 / "profile.json")
    return {
        "parts": part_outputs(model, SHAPES, phrases, opening, SHAPE_QUESTIONS, SHAPE_CHOICES),
        **_narratives(narrator, SHAPES, SHAPE_QUESTIONS, SHAPE_CHOICES),
        "with the stored profile": narrator.narrate(SHAPES, profile=profile),
    }


def narrative_scores(v1):
    return _scores(imagechat_jax.evaluate(v1 / "narrative", limit=8))


def _resumed(v1, name):
    return _scores(imagechat_jax.train(begun_config(name), v1 / "half_finished" / name))


def _fine_tuned(v1, name):
    config = imagechat_jax.load_config(f"finetune:{v1 / name}")
    config.data.source = "synthetic"
    for part in [config[part] for part in config.parts] if name == "narrative" else [config]:
        part.train.steps = 2
    return _scores(imagechat_jax.train(config, v1 / "fine_tuned"))


def retrieval_starter(_):
    turns = [
        *((COFFEE, style, []) for style in ("Witty", "Gloomy", "Sweet", "Curious", None)),
        (COFFEE, "Witty", ["Would you like some?"]),
        (COFFEE, "Anxious", ["What a morning.", "My dog ran off to the beach."]),
        (CORNER, "Happy", []),
        (SHAPES, "Skeptical", ["I drew this.", "Is it art?", "I think so."]),
        (None, "Cheerful", ["It is snowing in the mountains."]),
    ]
    return _replies(imagechat_jax.Chatbot("starter:retrieval"), turns)


def narrative_starter(_):
    questions = ["What color is the cup?", "What is on the table?", "Is there a dog?"]
    choices = [("What does this photo show?", "table"), ("What does this photo show?", "cup")]
    phrases, opening = ["the cup", "a spoon", "the table is brown"], "what color is the"
    return {
        "parts": part_outputs("starter:narrative", COFFEE, phrases, opening, questions, choices),
        **_narratives(imagechat_jax.Narrator("starter:narrative"), COFFEE, questions, choices),
    }


FIXTURES = {f.__name__: f for f in (retrieval, generative, narrative, narrative_scores)}
FIXTURES |= {f"{n}_resumed": lambda v1, n=n: _resumed(v1, n) for n in BEGUN}
FIXTURES |= {f"{n}_fine_tuned": lambda v1, n=n: _fine_tuned(v1, n) for n in BEGUN}
STARTERS = {f.__name__: f for f in (retrieval_starter, narrative_starter)}


def _plain(value):
    return (
        dataclasses.asdict(value) if dataclasses.is_dataclass(value) else np.asarray(value).tolist()
    )


def outputs(name):
    """Returns JSON text."""
    with tempfile.TemporaryDirectory() as folder:
        v1 = shutil.copytree(STORED, Path(folder, "v1"))
        return json.dumps((FIXTURES | STARTERS)[name](v1), default=_plain, indent=1)


if __name__ == "__main__":
    print(outputs(sys.argv[1]))
