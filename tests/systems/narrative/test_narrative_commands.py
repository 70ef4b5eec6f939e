import io
import json
import shutil

import jax
import pytest
from PIL import Image

from imagechat_jax import Profile
from imagechat_jax.cli import scores
from imagechat_jax.training.model_folder import ModelFolder


@pytest.fixture
def narrate(imagechat, narrative_model, photo):
    model = f"--model={narrative_model}"
    return lambda *flags, status=0: imagechat("narrate", photo, model, *flags, status=status)


def test_ask(imagechat, narrative_model, narrator, photo):
    found = imagechat("ask", photo, f"--model={narrative_model}", "--question=Is the picture dark?")
    assert found == vars(narrator.ask(photo, "Is the picture dark?"))
    assert found["answer"] in ("yes", "no")


def test_narrate_prints_sentences_and_draws_them(narrate, tmp_path):
    found = narrate(f"--figure={tmp_path / 'out' / 'figure.png'}")
    assert set(found["sentences"][0]) == {"text", "question", "answer", "box"}
    assert Image.open(tmp_path / "out" / "figure.png").height > 640


@pytest.mark.parametrize("typed", ["2", "a shiny circle"])
def test_an_interactive_answer_is_kept_and_used(
    narrate, narrator, photo, tmp_path, monkeypatch, typed
):
    question, path = narrator.question(photo), tmp_path / "me.json"
    answer = question.choices[1] if typed == "2" else typed
    for count in (1, 2):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed + "\n"))
        first = narrate("--interactive", f"--profile={path}")["sentences"][0]
        assert (first["question"], first["answer"]) == (question.text, answer)
        assert len(Profile.load(path)) == count
    assert narrate(f"--profile={path}")["focus"]
    assert len(Profile.load(path)) == 2


def test_no_answer_gives_the_automatic_narrative(narrate, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert narrate("--interactive") == narrate()


def test_mistakes_lose_nothing(narrate, photo, tmp_path):
    (other := tmp_path / "notes.json").write_text('{"mine": 1}')
    said = "--question=What is it?", "--answer=circle"
    assert "not an imagechat profile" in narrate(*said, f"--profile={other}", status=2)
    assert other.read_text() == '{"mine": 1}'
    assert "inputs" in narrate(f"--figure={photo}", "--overwrite", status=2)
    assert ".png" in narrate("--figure=notes.txt", status=2)
    assert "does not exist" in narrate(f"--profile={tmp_path / 'typo.json'}", status=2)
    assert "both" in narrate("--answer=circle", status=2)
    assert "its own question" in narrate("--interactive", *said, status=2)


def test_every_part_is_scored_beside_its_baselines(imagechat, narrative_model):
    found = imagechat("evaluate", f"--model={narrative_model}")
    parts = found["parts"]
    assert found["examples"] == 160
    for name, score, baseline in [
        ("attention", "iou", "centred box"),
        ("answers", "accuracy", "shuffled photos"),
        ("mentions", "average_precision", "word frequency"),
        ("preference", "accuracy", "no choice vector"),
        ("preference", "accuracy", "random match"),
    ]:
        assert parts[name][score] > parts[name]["baselines"][baseline][score], name
    assert parts["questions"]["ppl"] < parts["questions"]["baselines"]["shuffled photos"]["ppl"]
    assert parts["preference"]["users"] == "simulated" and "leaky_split" in parts["preference"]
    assert parts["narration"]["references"] == "joined captions"
    assert all(part["trained_on_images"] == 0 for part in parts.values())
    assert "no choice vector" in scores.report(found)


def test_trained_regions_find_more_shapes_than_untrained_ones(narrative_model):
    task, variables, *_ = ModelFolder(narrative_model).part("regions")
    examples = task.examples("test", task.config.data)
    untrained = task.initial_variables(jax.random.key(0))
    after, before = (task.validate(v, examples)["recall@5"] for v in (variables, untrained))
    assert after > before + 20


def test_questions_without_answers_give_a_file_for_the_server(
    imagechat, narrative_model, annotated, tmp_path
):
    shutil.copy(
        annotated / "test_questions.json", tmp_path / "OpenEnded_mscoco_test2015_questions.json"
    )
    flags = f"--source={tmp_path}", f"--images={annotated / 'images'}", f"--model={narrative_model}"
    found = imagechat("evaluate", *flags, f"--predictions={tmp_path / 'results.json'}")
    results = json.loads((tmp_path / "results.json").read_text())
    assert "accuracy" not in found["parts"]["answers"]
    assert [set(row) for row in results] == [{"question_id", "answer"}] * 160
    assert "present: test" in imagechat("evaluate", *flags, "--split=valid", status=2)


def test_another_systems_narratives_are_scored(imagechat, narrative_model, annotated, tmp_path):
    captions = json.loads((annotated / "captions_test.json").read_text())["annotations"]
    (path := tmp_path / "oracle.json").write_text(json.dumps(captions))
    alone = imagechat("evaluate", f"--narratives={path}", f"--source={annotated}")
    assert (alone["examples"], alone["bleu4"]) == (32, pytest.approx(100))
    flags = f"--narratives={path}", f"--model={narrative_model}", "--parts=narration", "--limit=3"
    with_columns = imagechat("evaluate", *flags)["parts"]["narration"]
    assert (
        with_columns["bleu4"]
        < with_columns["baselines"]["oracle.json"]["bleu4"]
        == pytest.approx(100)
    )
    assert "needs two" in imagechat("evaluate", *flags, "--split=valid", status=2)


@pytest.mark.parametrize(
    ("flag", "named"), [("--parts=faces", "Use regions"), ("--shuffle=photo", "takes no --shuffle")]
)
def test_evaluate_refuses(imagechat, narrative_model, flag, named):
    assert named in imagechat("evaluate", f"--model={narrative_model}", flag, status=2)


def test_repeating_the_training_command_reprints_its_result(imagechat, narrative_model):
    found = imagechat("train", "--config=narrative:smoke", f"--workdir={narrative_model}")
    assert found["resumed_from"] == found["step"] == sum(p["step"] for p in found["parts"].values())
