"""Scenes of coloured shapes with questions, boxes and captions, in the official formats."""

import random
from pathlib import Path

from imagechat_jax.core import caches, storage
from imagechat_jax.data import scenes

_SIZES = {"train": 192, "val": 32, "test": 32}


def folder() -> Path:
    """Returns the data folder, which is written to the cache on first use."""
    key = storage.digest(storage.file_digest(__file__), storage.file_digest(scenes.__file__))
    return caches.folder(storage.cache_dir("synthetic") / key, _write)


def _write(path: Path) -> None:
    (path / "images").mkdir()
    rng, first = random.Random(0), 1
    for split, size in _SIZES.items():
        drawn = {first + n: scenes.draw_scene(rng, rng.randint(1, 3)) for n in range(size)}
        _write_coco(path, split, drawn)
        _write_vqa(path, split, drawn, rng)
        first += size


def _write_coco(path: Path, split: str, drawn: dict[int, scenes.DrawnScene]) -> None:
    images, boxes, captions = [], [], []
    for number, scene in drawn.items():
        scene.image.save(path / "images" / f"{number}.png")
        images.append({"id": number, "width": scene.image.width, "height": scene.image.height})
        for shape in scene.shapes:
            x0, y0, x1, y1 = shape.box
            bbox = [x0, y0, x1 - x0, y1 - y0]
            boxes.append({"image_id": number, "category_id": shape.name, "bbox": bbox})
            caption = f"A {shape.colour} {shape.name} on a {scene.background} background."
            captions.append({"image_id": number, "caption": caption})
    categories = [{"id": name, "name": name} for name in scenes.SHAPES]
    instances = {"images": images, "categories": categories, "annotations": boxes}
    storage.write_json(path / f"instances_{split}.json", instances)
    storage.write_json(path / f"captions_{split}.json", {"images": images, "annotations": captions})


def _write_vqa(
    path: Path, split: str, drawn: dict[int, scenes.DrawnScene], rng: random.Random
) -> None:
    questions: list[dict[str, object]] = []
    annotations = []
    for number, scene in drawn.items():
        for question, answer, kind in _questions(scene, rng):
            ids = {"image_id": number, "question_id": len(questions)}
            questions.append({**ids, "question": question})
            annotations.append({**ids, "answer_type": kind, "answers": [{"answer": answer}]})
    storage.write_json(path / f"{split}_questions.json", {"questions": questions})
    storage.write_json(path / f"{split}_annotations.json", {"annotations": annotations})


def _questions(scene: scenes.DrawnScene, rng: random.Random) -> list[tuple[str, str, str]]:
    shape = rng.choice(scene.shapes)
    is_dark = scene.background in ("black", "blue")
    return [
        ("What color is the background?", scene.background, "other"),
        (f"What color is the {shape.name}?", shape.colour, "other"),
        (f"What is on the {scene.background} background?", shape.name, "other"),
        ("How many shapes are there?", str(len(scene.shapes)), "number"),
        ("Is the picture dark?", "yes" if is_dark else "no", "yes/no"),
    ]
