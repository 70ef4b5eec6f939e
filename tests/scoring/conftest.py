import json
import types

import numpy as np
import pytest
from PIL import Image

from imagechat_jax.conversation.profile import Choice
from imagechat_jax.conversation.results import Answer, Narrative, Sentence
from imagechat_jax.training.model_folder import ModelFolder

PHOTOS = 6
QUESTIONS = {"How many dogs are there?": "2", "Is it sunny?": "yes"}


@pytest.fixture(scope="session")
def coco(tmp_path_factory):
    """Each photo shows a large sofa, a person and a small dog. POPE and styles lie beside it."""
    top = tmp_path_factory.mktemp("data")
    for name in ("coco/images", "pope", "image_chat"):
        (top / name).mkdir(parents=True)
    images, boxes, questions, answers = [], [], [], []
    for n in range(1, PHOTOS + 1):
        Image.new("RGB", (200, 100), (40 * n, 90, 0)).save(top / f"coco/images/{n:012}.jpg")
        images.append({"id": n, "file_name": f"{n:012}.jpg", "width": 200, "height": 100})
        for category, bbox in enumerate(([0, 0, 150, 100], [0, 0, 50, 50], [160, 60, 30, 30])):
            boxes.append({"image_id": n, "category_id": category, "bbox": bbox})
        for number, (question, answer) in enumerate(QUESTIONS.items(), 10 * n):
            asked = {"image_id": n, "question_id": number}
            questions.append({**asked, "question": question})
            answers.append({**asked, "answers": [{"answer": answer}]})
    categories = [{"id": n, "name": name} for n, name in enumerate(("sofa", "person", "dog"))]
    files = {
        "coco/instances_test.json": {
            "images": images,
            "annotations": boxes,
            "categories": categories,
        },
        "coco/test_questions.json": {"questions": questions},
        "coco/test_annotations.json": {"annotations": answers},
        "image_chat/train.json": [
            {"image_hash": "", "dialog": [["Sweet", "lovely dear"], ["Angry", "awful mess"]]}
        ],
    }
    for name, content in files.items():
        (top / name).write_text(json.dumps(content))
    pope = [
        {"image": "COCO_val2014_000000000001.jpg", "text": f"Is there a {name}?", "label": label}
        for name, label in (("dog", "yes"), ("cat", "no"), ("bus", "no"), ("sofa", "yes"))
    ]
    (top / "pope/test.jsonl").write_text("\n".join(map(json.dumps, pope)))
    return top / "coco"


class Talker:
    """Replies and answers. It logs each call with its photo's colour."""

    styles = ("Sweet",)

    def __init__(self):
        self.calls = []

    def note(self, photo, *call):
        self.calls.append((photo.getpixel((0, 0)), *call))

    def replies(self, photo, style, history):
        self.note(photo, "replies", style, *history)
        return ["Two of them, my dear." if history else "A lovely couch and a hot dog, dear."]

    def answers(self, photo, question):
        self.note(photo, "answers", question)
        return [Answer("Yes.", 1.0)]


class Companion(Talker):
    def narrate(self, photo, chosen):
        self.note(photo, "narrate", chosen)
        return told("A sofa is here, with a vase.", (150, 50, 200, 100) if chosen else None)

    def remember(self, photo, question, answer):
        return Choice.of(question, answer, "", np.zeros(0))

    def narrate_for(self, photo, profile):
        self.note(photo, "narrate_for")
        return told(f"Look at the {profile.choices[0].answer}s.")


def told(text, focus=None):
    return Narrative((Sentence(text, "", "", (0, 0, 1, 1)),), focus)


@pytest.fixture
def fakes():
    return types.SimpleNamespace(Talker=Talker, Companion=Companion)


@pytest.fixture
def as_model(tmp_path):
    """Returns a loaded model that serves the object. Its outputs are kept for this test alone."""

    def make(served, weights=""):
        model = ModelFolder.__new__(ModelFolder)
        model.name, model.path, model.part_names, model.inference = "fake", tmp_path, (), {}
        model.manifest = {"config": {}, "parts": [str(tmp_path), type(served).__name__, weights]}
        model.serve = lambda **options: served
        return model

    return make
