"""The parts and configs that `narrative:smoke` leaves out."""

import csv
import itertools
import json
import random
import shutil

import jax
import numpy as np
import optax
import pytest
from PIL import Image

from imagechat_jax import Narrator, UserError, evaluate, load_config, registry, train
from imagechat_jax.core import configs
from imagechat_jax.core.sections import changed
from imagechat_jax.data import scenes
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.systems.narrative import simulated_users
from imagechat_jax.training.model_folder import ModelFolder


@pytest.fixture
def data(annotated, tmp_path):
    return shutil.copytree(annotated, tmp_path / "data")


def test_a_part_without_data_says_what_it_needs(smoke, tmp_path):
    with pytest.raises(UserError, match=r"train\.story-in-sequence\.json"):
        train(smoke("narrative", {"parts": ("stories",)}), tmp_path)


@pytest.mark.slow
def test_the_baselines_train_on_made_up_stories_and_narratives(smoke, data, photo, tmp_path):
    for split in ("train", "test"):
        captions = json.loads((data / f"captions_{split}.json").read_text())["annotations"]
        stories = [
            [{"photo_flickr_id": str(c["image_id"]), "text": "we had fun ."}] for c in captions
        ]
        told = [{"photo": c["image_id"], "narrative": "It was flat. We left."} for c in captions]
        (data / f"{split}.story-in-sequence.json").write_text(json.dumps({"annotations": stories}))
        (data / f"narratives_{split}.json").write_text(json.dumps(told))
    parts = ("regions", "questions", "answers", "captions", "stories", "narratives")
    changes = {"data.source": str(data), "parts": parts, "narration.cautious": False}
    train(smoke("narrative", changes), model := tmp_path / "model")

    assert Narrator(model, baseline="stories").narrate(photo).text == "We had fun."
    assert "background." in Narrator(model, baseline="captions").narrate(photo).text
    scores = evaluate(model, parts=["narration"])["parts"]["narration"]
    assert scores["references"] == "narratives"
    assert scores["baselines"]["narratives"]["bleu4"] == pytest.approx(100)
    assert scores["baselines"]["stories"]["bleu4"] < 1


@pytest.mark.slow
def test_users_without_tastes_show_no_gain(smoke, tmp_path):
    changes = {"parts": ("preference",), "preference.simulated.taste": 0.0}
    train(smoke("narrative", changes), tmp_path)
    low, high = evaluate(tmp_path)["parts"]["preference"]["gain_interval"]
    assert low < 0 < high < 8  # Users with tastes gain more, as the next test shows.


@pytest.mark.slow
def test_choices_from_a_file_train_the_model_and_its_controls(smoke, data, tmp_path):
    folder = AnnotatedFolder(str(data))
    for split in ("train", "test"):
        made = simulated_users.simulate(folder.read(["boxes"], split), [], split, 300, 4.0)
        rows = [
            (c["user"], c["photo"], c["text"], c["answer"], "|".join(c["choices"])) for c in made
        ]
        with (data / f"choices_{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("user", "photo", "question", "answer", "choices"), *rows])
    changes = {"data.source": str(data), "parts": ("preference", "no_question", "random_match")}
    train(smoke("narrative", changes), tmp_path / "model")
    parts = evaluate(tmp_path / "model")["parts"]
    assert parts["preference"]["users"] == "from files"
    assert min(parts[name]["gain"] for name in ("preference", "no_question")) > 8
    assert parts["random_match"]["gain"] < 4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["regions", "attention", "questions", "answers", "preference"])
def test_the_papers_networks_learn_their_examples(name):
    changes = {"data.source": "synthetic", "backbone.name": "toy", "preference.simulated.users": 9}
    sizes = {f"{name}.image_sizes": (96, 128) if name == "regions" else (64,)}
    config = configs.parts(changed(configs.load("narrative:paper"), changes | sizes))[name]
    task = registry.lookup("task", config.task).prepare(config, None)
    columns = task.examples("train", config.data).columns
    batch = {key: column[np.arange(2)] for key, column in columns.items()}
    batch["mask"] = task.blank_batch(2)["mask"]
    variables, optimizer = task.initial_variables(jax.random.key(0)), optax.adam(1e-3)

    def loss(params):
        return task.loss({**variables, "params": params}, batch, jax.random.key(0)).loss

    @jax.jit
    def step(params, state):
        value, gradients = jax.value_and_grad(loss)(params)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), state, value

    params, state, losses = variables["params"], optimizer.init(variables["params"]), []
    for _ in range(10):
        params, state, value = step(params, state)
        losses.append(float(value))
    assert 0 <= losses[-1] < 0.9 * losses[0]
    moved = jax.tree.map(lambda a, b: a.ndim < 2 or (a != b).any(), params, variables["params"])
    assert all(jax.tree.leaves(moved)), moved  # Every matrix takes part in the loss.


@pytest.mark.slow
def test_regions_beat_fixed_boxes_where_shapes_lie_anywhere(smoke, tmp_path):
    """The built-in scenes do not serve: fixed boxes learn their grid by heart, and a linear score
    of the toy backbone's random features cannot tell a shape from a ground of any colour.
    """
    rng = random.Random(0)
    drawn = (scenes.draw_scene(rng, size=32) for _ in itertools.count())
    on_black = (scene for scene in drawn if scene.background == "black")
    (tmp_path / "data/images").mkdir(parents=True)
    for split, numbers in {"train": range(128), "test": range(128, 192)}.items():
        boxes = []
        for number in numbers:
            scene, x, y = next(on_black), rng.randint(0, 32), rng.randint(0, 32)
            photo = Image.new("RGB", (64, 64), scenes.COLOURS[scene.background])
            photo.paste(scene.image, (x, y))
            photo.save(tmp_path / f"data/images/{number}.png")
            x0, y0, x1, y1 = scene.shapes[0].box
            bbox = [x + x0, y + y0, x1 - x0, y1 - y0]
            boxes.append({"image_id": number, "category_id": 1, "bbox": bbox})
        images = [{"id": number, "width": 64, "height": 64} for number in numbers]
        coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "shape"}]}
        (tmp_path / f"data/instances_{split}.json").write_text(json.dumps(coco))
    changes = {"data.source": str(tmp_path / "data"), "parts": ("regions",)}
    train(smoke("narrative", changes), tmp_path / "model")
    scores = evaluate(tmp_path / "model")["parts"]["regions"]
    assert scores["recall@5_interval"][0] > scores["baselines"]["fixed boxes"]["recall@5"]


@pytest.mark.slow
def test_a_part_is_fine_tuned_from_a_trained_model(narrative_model, tmp_path):
    config = load_config(f"finetune:{narrative_model}")
    config.data.source, config.parts, config.mentions.train.epochs = "synthetic", ("mentions",), 0.1
    config.mentions.train.learning_rate = 1e-6
    before = ModelFolder(narrative_model).manifest["parts"]["mentions"]["result"]["valid"]
    after = train(config, tmp_path)["valid"]
    assert after["average_precision"] == pytest.approx(before["average_precision"], abs=2)
