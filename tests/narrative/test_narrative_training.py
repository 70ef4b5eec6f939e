"""The parts and configs that `narrative:smoke` leaves out."""

import csv
import json
import shutil

import jax
import numpy as np
import pytest

from imagechat_jax import Narrator, UserError, evaluate, load_config, presets, tasks, train
from imagechat_jax.data.annotations import simulated_users
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.presets.common import changed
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
    assert evaluate(tmp_path)["parts"]["preference"]["gain_interval"][0] <= 0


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
def test_the_papers_networks_take_their_examples(name):
    changes = {"data.source": "synthetic", "backbone.name": "toy", "preference.simulated.users": 9}
    sizes = {f"{name}.image_sizes": (96, 128) if name == "regions" else (64,)}
    config = presets.parts(changed(presets.load("narrative:paper"), changes | sizes))[name]
    task = tasks.task_class(config.task).prepare(config, None)
    columns = task.examples("valid", config.data).columns
    batch = {key: column[np.arange(2)] for key, column in columns.items()}
    variables = jax.eval_shape(task.initial_variables, jax.random.key(0))
    batch["mask"] = task.blank_batch(2)["mask"]
    assert jax.eval_shape(task.loss, variables, batch, jax.random.key(0)).loss.shape == ()


@pytest.mark.slow
def test_a_part_is_fine_tuned_from_a_trained_model(narrative_model, tmp_path):
    config = load_config(f"finetune:{narrative_model}")
    config.data.source, config.parts, config.mentions.train.epochs = "synthetic", ("mentions",), 0.1
    config.mentions.train.learning_rate = 1e-6
    before = ModelFolder(narrative_model).manifest["parts"]["mentions"]["result"]["valid"]
    after = train(config, tmp_path)["valid"]
    assert after["average_precision"] == pytest.approx(before["average_precision"], abs=2)
