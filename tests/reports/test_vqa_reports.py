"""Situations that users of VQA, question-generation and captioning code reported."""

import json
import os
import random
import shutil
import subprocess
import sys

import pytest

from imagechat_jax import Narrator
from imagechat_jax.data import scenes as drawings
from imagechat_jax.data.annotations import synthetic
from imagechat_jax.metrics import vqa
from imagechat_jax.systems.narrative.tasks.answers import VqaTask
from imagechat_jax.training.model_folder import ModelFolder


@pytest.fixture(scope="module")
def photos():
    return [synthetic.folder() / "images" / f"{number}.png" for number in range(225, 231)]


@pytest.fixture(scope="module")
def narrator(narrative_model, tmp_path_factory):
    """A copy with the model's files alone, as someone who downloads it has."""
    copy = tmp_path_factory.mktemp("download")
    for path in [narrative_model / "model.json", *narrative_model.glob("*.safetensors")]:
        shutil.copy(path, copy)
    return Narrator(copy)


def test_answers_are_of_the_kind_asked_for_and_not_all_yes_or_no(narrator, photos):
    kinds = {
        "What color is the background?": drawings.COLOURS,
        "How many shapes are there?": ("1", "2", "3"),
        "Is the picture dark?": ("yes", "no"),
    }
    for question, answers in kinds.items():
        assert all(narrator.ask(photo, question).answer in answers for photo in photos)


def test_data_with_other_answers_does_not_shift_the_models_own(
    narrative_model, imagechat, tmp_path
):
    def predicted(source):
        file = tmp_path / "answers.json"
        imagechat(
            "evaluate",
            f"--model={narrative_model}",
            f"--source={source}",
            "--parts=answers",
            f"--predictions={file}",
        )
        return json.loads(file.read_text())

    other = shutil.copytree(synthetic.folder(), tmp_path / "other")
    for path in other.glob("*_annotations.json"):
        content = json.loads(path.read_text())
        for annotation in content["annotations"]:
            annotation["answers"] = [{"answer": f"zebra {annotation['question_id'] % 7}"}]
        path.write_text(json.dumps(content))
    assert predicted(other) == predicted(synthetic.folder())


def test_a_downloaded_model_writes_questions(narrator, photos):
    asked = narrator.question(photos[0])
    assert asked.text.startswith(("What ", "How ")) and asked.text.endswith("?")
    assert len(asked.choices) > 1


def test_similar_photos_get_their_own_narratives(narrator, photos):
    assert len({narrator.narrate(photo).text for photo in photos}) >= len(photos) - 1


def test_normalising_an_answer_again_changes_nothing():
    rng, pieces = random.Random(0), [*".,-' ?/15", "the", "a", "None", "two", "dont", "hed", "ve"]
    for _ in range(3000):
        once = vqa.normalise("".join(rng.choices(pieces, k=rng.randrange(8))))
        assert vqa.normalise(once) == once


def test_training_and_scoring_agree_on_which_answers_are_the_same(narrative_model):
    config = ModelFolder(narrative_model).part("answers").task.config
    answers = ["the dog", "Dog", "a dog.", "two", "2", "none", "none", "0", "t-shirt", "t shirt"]
    task = VqaTask(config, VqaTask(config, {}).build_labels(answers))
    assert sorted(task.labels) == ["none", "t-shirt", "the dog", "two"]
    for answer in answers:
        assert vqa.accuracy(task.labels[task.label_id(answer)], [answer] * 9 + ["other"]) == 1


def test_one_narrative_is_not_given_a_cider_of_zero(narrative_model, imagechat):
    found = imagechat(
        "evaluate", f"--model={narrative_model}", "--parts=narration", "--limit=1", status=2
    )
    assert "two or more" in found


def test_a_verb_is_conjugated_on_first_use_with_no_downloaded_data(tmp_path):
    code = (
        "from imagechat_jax import to_statement as s; print(s('What does the man hold?', 'a bat'))"
    )
    environment = {**os.environ, "HOME": str(tmp_path), "NLTK_DATA": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output == "The man holds a bat.\n"
