"""Built-in dialogues about drawn scenes, for the demo and for tests.

Each input of a model has something to tell. The photo gives the colours and the shape, and the
style gives the wording. The second turn takes up the room that the first named, and the third
takes up the person whom the second named.
"""

import json
import random
from pathlib import Path

from imagechat_jax.core import caches, storage
from imagechat_jax.data import scenes

_SIZES = {"train": 240, "valid": 40, "test": 40}
_ROOMS = ("kitchen", "bedroom", "study", "hallway", "garage", "cellar", "library", "classroom")
_PEOPLE = ("sister", "brother", "grandma", "uncle", "neighbour", "teacher", "cousin", "dentist")
# For each style, the wordings of each of the three turns.
_LINES = {
    "Witty": (
        (
            "A {colour} {shape} on {ground}? My {room} calls that modern art.",
            "One {colour} {shape} on {ground}, and my {room} is suddenly a museum.",
        ),
        (
            "Put {colour} on {ground} in the {room} and my {person} will sell tickets.",
            "My {person} would call a {colour} and {ground} {room} a crime scene.",
        ),
        (
            "Your {person} clearly has a degree in {colour} on {ground}.",
            "Tell your {person} that {colour} is the new {ground}.",
        ),
    ),
    "Sweet": (
        (
            "What a lovely {colour} {shape} on {ground}! It would brighten my {room}.",
            "Aww, that {colour} {shape} on {ground} would look so cute in my {room}.",
        ),
        (
            "My dear {person} would adore {colour} and {ground} in the {room}.",
            "Aww, my {person} has a lovely {room} in {colour} and {ground} too.",
        ),
        (
            "Give your {person} a hug from me, and some {colour} and {ground} flowers.",
            "Your {person} sounds lovely, just like this {colour} on {ground}.",
        ),
    ),
    "Gloomy": (
        (
            "A lonely {colour} {shape} on {ground}, as empty as my {room}.",
            "That {colour} {shape} will fade into the {ground}, like my sad {room}.",
        ),
        (
            "My {person} left me nothing but a {colour} and {ground} {room}.",
            "Sadly, no {colour} on {ground} in the {room} will bring my {person} back.",
        ),
        (
            "Even your {person} will tire of {colour} on {ground} in the end.",
            "Your {person} will forget us, and the {colour} and {ground} will fade.",
        ),
    ),
    "Curious": (
        (
            "Why is the {shape} {colour} on {ground}? Would it suit my {room}?",
            "I wonder who put a {colour} {shape} on {ground}. Is it for a {room}?",
        ),
        (
            "Why the {room}? Should I ask my {person} about {colour} on {ground}?",
            "I wonder how my {person} would like a {colour} and {ground} {room}.",
        ),
        (
            "Does your {person} prefer the {colour} or the {ground}?",
            "I wonder where your {person} first saw {colour} on {ground}.",
        ),
    ),
    "Angry": (
        (
            "Get that awful {colour} {shape} on {ground} out of my {room}!",
            "I hate this {colour} {shape} on {ground}. It ruins my {room}!",
        ),
        (
            "Enough! My {person} already wrecked the {room} with {colour} and {ground}.",
            "I told my {person} to keep {colour} on {ground} out of the {room}!",
        ),
        (
            "I am sick of your {person} and all this {colour} on {ground}!",
            "Your {person} can take that awful {colour} and {ground} mess away!",
        ),
    ),
    "Practical": (
        (
            "A {colour} {shape} on {ground} would make a useful sign for the {room}.",
            "This {colour} {shape} on {ground} is a cheap way to decorate a {room}.",
        ),
        (
            "Measure the {room} first. My {person} has spare {colour} and {ground} paint.",
            "My {person} can paint the {room} {colour} and {ground} at low cost.",
        ),
        (
            "Ask your {person} for two coats of {ground} and one of {colour}.",
            "Your {person} should buy the {colour} and {ground} paint in bulk.",
        ),
    ),
}


def folder() -> Path:
    """Returns the data folder, which is written to the cache on first use."""
    key = storage.digest(storage.file_digest(__file__), storage.file_digest(scenes.__file__))
    return caches.folder(storage.cache_dir("synthetic") / key, _write)


def _write(path: Path) -> None:
    (path / "images").mkdir()
    rng = random.Random(0)
    for split, size in _SIZES.items():
        records = []
        for number in range(size):
            scene, name = scenes.draw_scene(rng), f"{split}_{number:03}"
            scene.image.save(path / "images" / f"{name}.png")
            records.append({"image_hash": name, "dialog": _dialogue(rng, scene)})
        (path / f"{split}.json").write_text(json.dumps(records), encoding="utf-8")
    (path / "personalities.json").write_text(json.dumps(list(_LINES)), encoding="utf-8")


def _dialogue(rng: random.Random, scene: scenes.DrawnScene) -> list[tuple[str, str]]:
    (shape,) = scene.shapes
    words = {
        "colour": shape.colour,
        "shape": shape.name,
        "ground": scene.background,
        "room": rng.choice(_ROOMS),
        "person": rng.choice(_PEOPLE),
    }
    first, second = rng.sample(list(_LINES), 2)
    return [
        (style, rng.choice(_LINES[style][turn]).format(**words))
        for turn, style in enumerate((first, second, first))
    ]
